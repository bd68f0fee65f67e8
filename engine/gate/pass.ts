// Takes calls through the gate in one transaction: it locks, reads a snapshot, decides, and writes the verdicts.
import { isDeepStrictEqual } from 'node:util';
import { particularsOf } from '../../protocol/particulars.js';
import type { CallResult } from '../../protocol/task.js';
import { type CallRows, loadCalls } from '../../store/call-rows.js';
import { clearDelay, delayCall, describeCalls, finishCall, replayOf, wakeSharers } from '../../store/calls.js';
import type { Sql } from '../../store/database.js';
import { publishAbout } from '../../store/events.js';
import { takeProbe } from '../../store/holds.js';
import { type Attempt, claim } from '../../store/ledger.js';
import { recordAbsent, recordResend } from '../../store/outcomes.js';
import { openRequest, openRequests } from '../../store/requests.js';
import { finishAsApplied } from '../../store/settlement.js';
import { type Locked, lockTasks, mayAct } from '../../store/tasks.js';
import type { Dispatch } from '../calls/invoke.js';
import { stateOf } from '../calls/state.js';
import { labelOf } from '../label.js';
import type { Services } from '../services.js';
import { decide } from './decide.js';
import { type Candidate, loadSnapshot, type Wish } from './snapshot.js';
import type { Verdict } from './verdict.js';

/**
 * The end of a hold wakes the call. Its timer is for its signatures' deadline, and this only keeps that timer within
 * bounds.
 */
const LONGEST_SLEEP_MS = 30 * 24 * 3_600_000;

const placeOf = ({ call }: CallRows): number => call.heldAt?.getTime() ?? Number.MAX_SAFE_INTEGER;

const isAsking = ({ requests }: CallRows): boolean => requests.at(-1)?.outcome === null;

/** The wish was made before the lock. Since then a rejection, a stop or another attempt may have come. */
function stillStands(wish: Wish, then: Dispatch, rows: CallRows): boolean {
  // The worker has asked Temporal only about the workflow that served the task then.
  if (rows.task.run !== then.task.run) return false;
  switch (wish.to) {
    case 'send':
      return stateOf(rows, then.dispatchedAt).name === 'ready' && rows.requests.length === then.requests.length;
    case 'resend':
      return mayAct(rows.task) && rows.effect?.state === 'unknown' && rows.effect.fence === wish.effect.fence;
    case 'end':
      // A failover can reopen the request whose closing ends the call, and nothing would close it again.
      if (isAsking(rows) && !isAsking(then)) return false;
      return rows.call.status === null && (rows.effect?.state ?? 'not_applied') === 'not_applied';
  }
}

async function writeHold(
  sql: Sql,
  { call, now }: Candidate,
  verdict: Extract<Verdict, { next: 'hold' }>,
): Promise<void> {
  const { line, detail, until } = verdict.holding;
  const [hold] = line;
  const times = [until, verdict.wakeAt].flatMap((time) => (time ? time.getTime() - now.getTime() : []));
  const about = { hold, until: until?.toISOString() };
  const afterMs = Math.min(LONGEST_SLEEP_MS, ...times);
  await delayCall(sql, call.key, { status: 'held', detail, ...about }, afterMs, { line: JSON.stringify(line) });
  if (!call.line || call.delay?.status !== 'held' || call.delay.hold !== hold)
    await publishAbout(sql, call.key, { type: 'effect.held', reason: detail, ...about });
}

type Ask = Extract<Verdict, { next: 'ask' }>;

/** A call whose request is open waits for nothing else, unless its doubt is still looked up. */
async function awaitAnswer(sql: Sql, { call }: CallRows, { lookAgainInMs }: Ask): Promise<void> {
  if (lookAgainInMs !== undefined) await delayCall(sql, call.key, { status: 'recovering' }, lookAgainInMs);
  else if (call.delay || call.retryAt) await clearDelay(sql, call.key);
}

export async function writeAsk(locked: Locked, rows: CallRows, verdict: Ask): Promise<void> {
  await openRequest(locked, rows.call.key, verdict.asking);
  await awaitAnswer(locked.sql, rows, verdict);
}

/**
 * Writes one verdict. First claims and new requests are left to `passGate`, which writes those of a whole list
 * together.
 */
async function write(locked: Locked, services: Services, candidate: Candidate, verdict: Verdict): Promise<Attempt[]> {
  const { sql, task } = locked;
  const { call, wish, requests } = candidate;
  if ('probe' in verdict && verdict.probe) await takeProbe(sql, task.tenant, call.tool);
  switch (verdict.next) {
    case 'claim':
      return wish.to === 'resend' ? [await recordResend(locked, wish.effect, wish.how, wish.terms)] : [];
    case 'ask':
      await awaitAnswer(sql, candidate, verdict);
      // Any call that waits behind this call's old signatures may go on.
      if (requests.length > 0) await wakeSharers(sql, call.key);
      return [];
    case 'hold':
      await writeHold(sql, candidate, verdict);
      return [];
    case 'wait':
      if (verdict.absent && wish.to === 'resend')
        await recordAbsent(locked, wish.effect, 'lookup', 'The provider confirms that this was not carried out.');
      await delayCall(sql, call.key, verdict.pause, verdict.afterMs);
      if (verdict.clash && call.delay?.detail !== verdict.pause.detail)
        await publishAbout(sql, call.key, { type: 'effect.conflicting', reason: verdict.clash });
      return [];
    case 'replay':
      await replayOf(sql, call.key, verdict.original.key);
      if (!verdict.original.terms?.settlement?.wait) await finishAsApplied(sql, call.key, verdict.original.key);
      return [];
    case 'refuse':
      if (wish.to === 'send' && verdict.result.status === 'forbidden')
        services.log.error({ taskId: task.id, tenant: task.tenant, tool: call.tool }, String(verdict.result.message));
      await finishCall(sql, call.key, verdict.result, wish.to === 'end' ? wish.elapsedMs : 0, verdict.overlap);
      return [];
  }
}

/** A call is listed with its keys and its amount even if it is refused. */
function describe(sql: Sql, candidates: Candidate[]): Promise<void> | undefined {
  const described = candidates.flatMap(({ task, call, particulars, wish }) => {
    const dueAt = wish.to === 'send' ? wish.facts.dueAt : call.dueAt;
    const known = isDeepStrictEqual(particularsOf(call), particulars) && dueAt?.getTime() === call.dueAt?.getTime();
    if (known) return [];
    const label = labelOf(call.tool, call.proposed, particulars.amount);
    return { ...particulars, key: call.key, tenant: task.tenant, label, dueAt };
  });
  return described.length > 0 ? describeCalls(sql, described) : undefined;
}

export interface Passing {
  dispatch: Dispatch;
  wish: Wish;
}

/**
 * Returns the attempts that were claimed. For each other call, the rows now say why not. `sql` must be a transaction.
 */
export async function passGate(sql: Sql, services: Services, list: Passing[]): Promise<Attempt[]> {
  const calls = list.map(({ dispatch: { task, call } }) => ({ taskId: task.id, key: call.key }));
  const [now, fresh] = await Promise.all([
    lockTasks(
      sql,
      calls.map(({ taskId }) => taskId),
    ),
    loadCalls(sql, calls),
  ]);
  const entries = list.flatMap(({ dispatch, wish }, index) => {
    const rows = fresh[index];
    return rows && stillStands(wish, dispatch, rows) ? { ...rows, now, wish } : [];
  });
  if (entries.length === 0) return [];
  // A verdict sees only the calls before it in the list, so those that have been held go first, in the order of their line.
  entries.sort((a, b) => placeOf(a) - placeOf(b));

  const snapshot = await loadSnapshot(sql, services, entries, { lock: true });
  const verdicts = decide(snapshot);

  const decided = snapshot.candidates.map((candidate, index) => ({
    locked: { sql, task: candidate.task, now: candidate.now },
    candidate,
    verdict: verdicts[index] as Verdict,
  }));
  const intents = verdicts.flatMap((verdict) => (verdict.next === 'claim' && verdict.intent) || []);
  const openings = decided.flatMap(({ locked, candidate, verdict }) =>
    verdict.next === 'ask' ? { locked, topic: candidate.call.key, asking: verdict.asking } : [],
  );
  const [, claimed] = await Promise.all([
    describe(sql, snapshot.candidates),
    intents.length > 0 ? claim(sql, intents) : [],
    openings.length > 0 && openRequests(sql, openings),
  ]);
  const resent = await Promise.all(
    decided.map(({ locked, candidate, verdict }) => write(locked, services, candidate, verdict)),
  );
  return [...claimed, ...resent.flat()];
}

/** Ends a call that sent nothing, unless another effect has its business key: then it waits for that, or repeats it. */
export async function endUnsent(dispatch: Dispatch, result: CallResult, elapsedMs?: number): Promise<void> {
  const { services, call } = dispatch;
  if (!call.mutating) return finishCall(services.database.sql, call.key, result, elapsedMs);
  await services.database.transaction((sql) =>
    passGate(sql, services, [{ dispatch, wish: { to: 'end', result, elapsedMs } }]),
  );
}
