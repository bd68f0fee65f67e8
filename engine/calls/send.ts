// A send: the claim, the handler and the record of how it ended.

import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../../protocol/bounded.js';
import { backoff, parseDuration } from '../../protocol/duration.js';
import { messageOf } from '../../protocol/errors.js';
import { batched, groupBy } from '../../protocol/groups.js';
import { CANCELLED, type CallResult, TERMINATED } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import type { Send } from '../../protocol/witness.js';
import { delayCall, finishCall } from '../../store/calls.js';
import { only, type Sql } from '../../store/database.js';
import { cancelCall, endTerminated } from '../../store/ending.js';
import { freezeForLoss } from '../../store/freezes.js';
import type { Attempt } from '../../store/ledger.js';
import { hasUnnoticedLoss, sendsOf, stillClaimed } from '../../store/losses.js';
import { recordAllApplied, recordApplied, recordFailure, type Success } from '../../store/outcomes.js';
import { storable } from '../../store/results.js';
import { findTasks, type Locked, stopTask, type Task, withTasks, workflowOf } from '../../store/tasks.js';
import { isOutcome, isSuccess, type MutationOutcome } from '../../tool-registry/outcome.js';
import { passGate } from '../gate/pass.js';
import type { Resending, Sending } from '../gate/snapshot.js';
import type { Services } from '../services.js';
import { keepReceipts } from './files.js';
import { type Invoked, invoke, type Job, waitedMs } from './invoke.js';
import { handleSetback, toolMessage } from './setbacks.js';

const RECORD_FOR_MS = 3_600_000;
/** How long the end of one send waits for the rest of its group, so that one transaction records them all. */
const LINGER_MS = 20;
const DEFINITE = ['ok', 'accepted', 'failed', 'rate_limited', 'auth_error'];

/** A success stays a success, whatever is wrong with its data. */
export function success(data: unknown): CallResult {
  const stored = storable(data);
  return 'data' in stored ? { status: 'ok', data: stored.data } : { status: 'ok', data: null, message: stored.problem };
}

/** Only this process knows how its sends ended, so it outwaits a database that is away. */
async function record(jobs: Job[], write: (all: Locked[], sql: Sql) => Promise<void>): Promise<void> {
  const { services, task, call } = only(jobs);
  const { database, log } = services;
  const taskIds = jobs.map((job) => job.task.id);
  for (const started = Date.now(); ; ) {
    try {
      return await withTasks(database, taskIds, write);
    } catch (error) {
      const triedMs = Date.now() - started;
      if (triedMs > RECORD_FOR_MS || database.closed) throw error;
      log.warn({ taskId: task.id, key: call.key, cause: messageOf(error) }, 'Cannot record an outcome yet.');
      await sleep(backoff(triedMs, 2000));
    }
  }
}

function outcomeOf(invoked: Invoked): MutationOutcome | { status: 'unknown'; message: string } {
  if ('error' in invoked) return { status: 'unknown', message: invoked.error };
  const { value } = invoked;
  if (isOutcome(value) && DEFINITE.includes(value.status)) return value as MutationOutcome;
  return {
    status: 'unknown',
    message: 'The tool returned none of outcome.ok, accepted, failed, rateLimited and authError.',
  };
}

/** How one send ended. `withheld` says why the handler was never called, in which case the claim is given back. */
type Ended = { job: Job; attempt: Send } & ({ invoked: Invoked } | { withheld: string });

/** No workflow comes back to a call whose send was turned away after its task had ended. */
async function cancelIfTaskEnded({ sql, task }: Locked, { key }: Attempt): Promise<void> {
  if (task.state !== 'running') await cancelCall(sql, key, task.stop ?? TERMINATED);
}

async function recordWithheld(locked: Locked, job: Job, attempt: Send, why: string): Promise<void> {
  // After a failover the same fence may be another worker's, whose send did go out.
  if ((await stillClaimed(locked.sql, [attempt])).length === 0) return;
  const detail = `Nothing was sent, because ${why}`;
  const state = await recordFailure(locked, attempt, 'withheld', detail);
  if (state) await delayCall(locked.sql, attempt.key, { status: 'recovering', detail }, backoff(waitedMs(job), 5000));
  if (state === 'not_applied') await cancelIfTaskEnded(locked, attempt);
}

async function recordSetback(locked: Locked, job: Job, attempt: Attempt, invoked: Invoked): Promise<void> {
  const outcome = outcomeOf(invoked);
  if (isSuccess(outcome)) return;
  const detail = excerpt('message' in outcome ? toolMessage(outcome.message) : 'The provider is limiting the rate.');
  const state = await recordFailure(locked, attempt, outcome.status, detail);
  if (state === 'not_applied' && outcome.status !== 'unknown') {
    const result = await handleSetback(locked, job, outcome);
    await (result
      ? finishCall(locked.sql, attempt.key, result, invoked.elapsedMs)
      : cancelIfTaskEnded(locked, attempt));
  }
  if (state === 'unknown' && job.tool.handlers.recovery) {
    const asked = outcome.status === 'rate_limited' ? parseDuration(outcome.retryAfter) : undefined;
    const inDoubtMs = locked.now.getTime() - (job.effect?.firstSentAt ?? locked.now).getTime();
    await delayCall(locked.sql, attempt.key, { status: 'recovering', detail }, asked ?? backoff(inDoubtMs));
  }
}

function successIn(ended: Ended, locked: Locked): Success[] {
  if (!('invoked' in ended)) return [];
  const { attempt, invoked } = ended;
  const outcome = outcomeOf(invoked);
  if (!isSuccess(outcome)) return [];
  const { key, fence } = attempt;
  const settled = outcome.status === 'ok';
  return [{ locked, key, fence, result: success(outcome.data), workingMs: invoked.elapsedMs, settled }];
}

function recordEnds(ends: Ended[]): Promise<void> {
  const jobs = ends.map(({ job }) => job);
  return record(jobs, async (all, sql) => {
    const successes = ends.flatMap((ended, index) => successIn(ended, all[index] as Locked));
    if (successes.length > 0) await recordAllApplied(sql, successes, 'send');
    for (const [index, { job, attempt, ...how }] of ends.entries()) {
      const locked = all[index] as Locked;
      if ('withheld' in how) await recordWithheld(locked, job, attempt, how.withheld);
      else await recordSetback(locked, job, attempt, how.invoked);
    }
  });
}

/** Two clocks, because the monotonic one stops with a suspended machine, and the other can be set back. */
function stopwatch(): () => number {
  const monotonic = performance.now();
  const wall = Date.now();
  return () => Math.max(performance.now() - monotonic, Date.now() - wall);
}

/**
 * An operator can cancel or terminate in the Temporal UI, and a queued call can run before the rows have heard. So each
 * claim asks first, about a child's parent too. If Temporal does not answer, this throws.
 */
async function catchUp({ database, host }: Services, tasks: Task[]): Promise<void> {
  const parentIds = tasks.flatMap(({ parent }) => parent ?? []);
  const parents = parentIds.length > 0 ? await findTasks(database.sql, parentIds) : [];
  for (const [workflowId, served] of groupBy([...parents, ...tasks], workflowOf)) {
    const news = await host.newsOf(workflowId);
    for (const { id } of served) {
      if (news === 'cancelled') await stopTask(database.sql, id, CANCELLED);
      if (news === 'closed') await endTerminated(database, id, TERMINATED, workflowId);
    }
  }
}

/** A call, and the send that its worker wants to make. */
export interface Outgoing {
  dispatch: Job;
  wish: Sending | Resending;
}

/** The claim is read again once the witness has it, because nothing would reveal a failover between the two in time. */
async function deliver(
  { dispatch: job, wish }: Outgoing,
  attempt: Send,
  sinceClaim: () => number,
  confirm: (attempt: Send) => Promise<Send[]>,
): Promise<Ended> {
  const unheard = await job.services.host.witness(attempt).then(() => undefined, messageOf);
  if (unheard) return { job, attempt, withheld: `Temporal could not witness it: ${excerpt(unheard)}` };
  const confirmed = await confirm(attempt).catch((): Send[] => []);
  if (!confirmed.includes(attempt)) return { job, attempt, withheld: 'the database did not confirm its claim.' };
  const leftMs = job.tool.timeoutMs - sinceClaim();
  if (leftMs <= 0) return { job, attempt, withheld: 'the worker stalled past the deadline.' };
  const { preview } = wish.to === 'send' ? wish.facts : wish.effect;
  return { job, attempt, invoked: await invoke(job, job.tool.handlers.run, preview, leftMs) };
}

/**
 * Claims attempts in one transaction, leaves them with the witness in one signal, and runs their handlers at once.
 * Each end is recorded without waiting for a slow one. Returns the tasks whose calls it claimed.
 */
export async function claimAndSend(
  services: Services,
  group: Outgoing[],
  onAllSucceeded?: () => void,
): Promise<string[]> {
  const { database, host } = services;
  const tasks = group.map(({ dispatch }) => dispatch.task);
  const [marks] = await Promise.all([host.witnessed(), catchUp(services, tasks)]);
  const claimed = await database.transaction(async (sql) => {
    if (await hasUnnoticedLoss(sql, marks)) return 'behind';
    const keys = (await passGate(sql, services, group)).map(({ key }) => key);
    // The wait for the gate's locks is not the handler's time. The stopwatch starts before the database reads the
    // claim's age, so this worker's deadline is never later than the ledger's.
    return { sinceRead: stopwatch(), sends: keys.length > 0 ? await sendsOf(sql, keys) : [] };
  });
  if (claimed === 'behind') {
    await freezeForLoss(database, marks);
    return [];
  }

  const confirm = batched((sends: Send[]) => stillClaimed(database.sql, sends));
  const deliveries = claimed.sends.map(({ ageMs, ...send }) => {
    const outgoing = only(group.filter(({ dispatch }) => dispatch.call.key === send.key));
    return deliver(outgoing, send, () => ageMs + claimed.sinceRead(), confirm);
  });
  const allEnded = Promise.all(deliveries).then((ends) => {
    if (ends.every((ended) => 'invoked' in ended && isSuccess(outcomeOf(ended.invoked)))) onAllSucceeded?.();
  });
  const recordEnd = batched(recordEnds);
  let lingering: Promise<void> | undefined;
  const sending = deliveries.map(async (delivery) => {
    const ended = await delivery;
    lingering ??= within(LINGER_MS, () => allEnded).catch(() => {
      lingering = undefined;
    });
    await lingering;
    await recordEnd(ended);
    if ('invoked' in ended) await keepReceipts(ended.job, ended.invoked);
    if ('invoked' in ended && 'error' in ended.invoked)
      void ended.invoked.late?.then((value) => recordLateSuccess(ended.job, ended.attempt, value));
  });
  await Promise.all([allEnded, ...sending]);
  return claimed.sends.map(({ taskId }) => taskId);
}

async function recordLateSuccess(job: Job, attempt: Attempt, value: unknown): Promise<void> {
  if (!isSuccess(value)) return;
  await record([job], (all) => recordApplied(only(all), attempt, 'send', success(value.data))).catch((error: unknown) =>
    job.services.log.error(
      { taskId: job.task.id, key: attempt.key, cause: messageOf(error) },
      'A late success was not recorded.',
    ),
  );
}
