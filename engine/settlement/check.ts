// Asking the provider what became of an effect that it took. A check sends nothing, so no hold stops it.
import { parseDuration } from '../../protocol/duration.js';
import { CountersignError } from '../../protocol/errors.js';
import type { Json } from '../../protocol/json.js';
import type { Activities, CheckInput } from '../../protocol/messages.js';
import { excerpt } from '../../protocol/text.js';
import { loadCallRows } from '../../store/call-rows.js';
import type { Database } from '../../store/database.js';
import { listEffects } from '../../store/effect-list.js';
import { recordReturned, recordSettled } from '../../store/settlement.js';
import { withTask } from '../../store/tasks.js';
import { dueWatches, FIRST_CHECK_MS, findWatch, hint, scheduleCheck } from '../../store/watches.js';
import { isOutcome, isSuccess, type Outcome } from '../../tool-registry/outcome.js';
import { success } from '../calls/ends.js';
import { type Dispatch, type Handler, invokeAfter, type Job, stillParses } from '../calls/invoke.js';
import { queueOf } from '../calls/placement.js';
import { toolMessage } from '../calls/setbacks.js';
import type { Services } from '../services.js';

type Finding =
  | { status: 'settled'; data: unknown }
  | { status: 'pending'; retryAfter?: string }
  | { status: 'returned' | 'failed'; message: string };

const LONGEST_PAUSE_MS = 24 * 3_600_000;

/**
 * The pause before the next check is half the effect's age, within bounds. Up to a tenth is taken off at random, so
 * that the checks of one run drift apart.
 */
const pauseAt = (ageMs: number): number =>
  Math.max(Math.min(ageMs / 2, LONGEST_PAUSE_MS) * (1 - Math.random() / 10), FIRST_CHECK_MS);

/** The provider's answer to a forgotten send is lost. Unless a person gave it, the tool's lookup fetches it again. */
function withLookedUpResult({ tool }: Job, check: Handler<{ result: Json }>): Handler<{ result: Json }> {
  return async (args, ctx) => {
    const found = ctx.result === null ? await tool.handlers.recovery?.lookup?.(structuredClone(args), ctx) : undefined;
    return check(args, isSuccess(found) ? { ...ctx, result: success(found.data).data ?? null } : ctx);
  };
}

async function ask(dispatch: Dispatch): Promise<Finding> {
  const failed = (message: string): Finding => ({ status: 'failed', message: excerpt(message) });
  const tool = dispatch.services.catalog.get(dispatch.call.tool);
  const check = tool?.handlers.settlement?.check;
  if (!tool || !check) return failed(`the config has no tool ${dispatch.call.tool} with \`settlement\`.`);
  const job = { ...dispatch, tool };
  if (!(await stillParses(job))) return failed('its tool has changed, and reads its arguments differently.');
  const invoked = await invokeAfter(job, job.effect?.stub ? withLookedUpResult(job, check) : check);
  if ('error' in invoked) return failed(invoked.error);
  const { value } = invoked;
  return isOutcome(value) ? findingOf(value) : failed('the check returned none of outcome.ok, pending and returned.');
}

/** Only `returned` frees a business key. A refusal to answer, or "no such payment", says nothing about the money. */
function findingOf(value: Outcome): Finding {
  switch (value.status) {
    case 'ok':
      return { status: 'settled', data: value.data };
    case 'accepted':
      return { status: 'pending' };
    case 'pending':
    case 'rate_limited':
      return { status: 'pending', retryAfter: value.retryAfter };
    case 'returned':
      return { status: 'returned', message: excerpt(toolMessage(value.message), 500) };
    case 'failed':
    case 'auth_error':
      return { status: 'failed', message: excerpt(toolMessage(value.message)) };
    case 'empty':
    case 'not_applied':
    case 'ask':
    case 'delegate':
      return { status: 'failed', message: `the check answered ${value.status}, and not ok, pending or returned.` };
  }
}

/** Runs a check if it is due, and sets the next. */
export const checkSettlement =
  (services: Services): Activities['checkSettlement'] =>
  async ({ taskId, key }) => {
    const { database, catalog, host } = services;
    const watch = await findWatch(database.sql, key);
    const rows = await loadCallRows(database.sql, taskId, key);
    const { effect, now } = rows;
    const tool = catalog.get(rows.call.tool);
    if (!watch || !effect || watch.dueAt > now || (tool?.settlement && queueOf(services, tool) !== host.queue()))
      return { status: 'skipped' };

    const finding = await ask({ ...rows, task: { ...rows.task, input: watch.input }, services, dispatchedAt: now });
    await withTask(database, taskId, async (locked) => {
      if (finding.status === 'returned') return recordReturned(locked, effect, finding.message);
      if (finding.status === 'settled') await recordSettled(locked, effect, success(finding.data));
      const error = finding.status === 'failed' ? finding.message : null;
      const askedMs = finding.status === 'pending' ? parseDuration(finding.retryAfter) : undefined;
      const since = error === null ? watch.acceptedAt : (watch.failingAt ?? now);
      const afterMs = askedMs ?? pauseAt(now.getTime() - since.getTime());
      await scheduleCheck(locked.sql, key, watch, { afterMs, settled: finding.status === 'settled', error });
    });
    return { status: finding.status };
  };

/**
 * The checks that are due, for each task queue. A check whose tool is gone goes to the loop's queue, where it fails and
 * says why.
 */
export async function dueChecks(services: Services, count: number): Promise<CheckInput[]> {
  const { catalog, database, taskQueue } = services;
  const queued = [...catalog.values()].filter(({ queue, settlement }) => queue && settlement);
  const due: CheckInput[] = [];
  for (const queue of new Set([taskQueue, ...queued.map((tool) => queueOf(services, tool))])) {
    const own = queue !== taskQueue;
    const names = queued.filter((tool) => !own || queueOf(services, tool) === queue).map(({ name }) => name);
    const watches = await dueWatches(database.sql, names, own, count);
    if (watches.length > 0) due.push({ queue, watches });
  }
  return due;
}

/** Has an effect checked now, also after `watchFor`. A bank's webhook should lead here, and be believed no further. */
export async function requestCheck({ sql }: Database, key: string): Promise<void> {
  const [effect] = await listEffects(sql, { key, limit: 1 });
  if (effect?.key !== key) throw new CountersignError('not_found', `The ledger has no effect ${excerpt(key)}.`);
  if (effect.settlement === 'returned') return;
  if (effect.settlement) return hint(sql, key);
  const refuse = (why: string): Error => new CountersignError('refused', `There is nothing to check, because ${why}.`);
  if (effect.status !== 'applied' && effect.status !== 'released')
    throw refuse(`it is ${effect.status.replace('_', ' ')}`);
  const rows = await loadCallRows(sql, effect.taskId, key);
  throw refuse(
    rows.effect?.stub
      ? '`recover` entered it from a record with no `settlement`. Reconcile the statement instead'
      : 'its tool had no `settlement` when it was sent',
  );
}
