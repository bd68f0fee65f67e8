// A send: the claim, the handler and the record of how it ended.

import { setTimeout as sleep } from 'node:timers/promises';
import { backoff, parseDuration } from '../../protocol/duration.js';
import { messageOf } from '../../protocol/errors.js';
import { CANCELLED, type CallResult } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { delayCall, finishCall } from '../../store/calls.js';
import { endTerminated } from '../../store/ending.js';
import { freezeForLoss } from '../../store/freezes.js';
import type { Attempt } from '../../store/ledger.js';
import { hasUnnoticedLoss, sendOf } from '../../store/losses.js';
import { recordApplied, recordFailure } from '../../store/outcomes.js';
import { storable } from '../../store/results.js';
import { type Locked, stopTask, withTask } from '../../store/tasks.js';
import { isOutcome, isSuccess, type MutationOutcome } from '../../tool-registry/outcome.js';
import { passGate } from '../gate/pass.js';
import type { Resending, Sending } from '../gate/snapshot.js';
import { type Invoked, invoke, type Job, waitedMs } from './invoke.js';
import { handleSetback, toolMessage } from './setbacks.js';

const RECORD_FOR_MS = 3_600_000;
const DEFINITE = ['ok', 'accepted', 'failed', 'rate_limited', 'auth_error'];

/** A success stays a success, whatever is wrong with its data. */
export function success(data: unknown): CallResult {
  const stored = storable(data);
  return 'data' in stored ? { status: 'ok', data: stored.data } : { status: 'ok', data: null, message: stored.problem };
}

/** Only this process knows how the send ended, so it outwaits a database that is away. */
async function record(job: Job, write: (locked: Locked) => Promise<void>): Promise<void> {
  const { database, log } = job.services;
  for (const started = Date.now(); ; ) {
    try {
      return await withTask(database, job.task.id, write);
    } catch (error) {
      const triedMs = Date.now() - started;
      if (triedMs > RECORD_FOR_MS || database.closed) throw error;
      log.warn({ taskId: job.task.id, key: job.call.key, cause: messageOf(error) }, 'Cannot record an outcome yet.');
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

async function recordOutcome(locked: Locked, job: Job, attempt: Attempt, invoked: Invoked): Promise<void> {
  const outcome = outcomeOf(invoked);
  if (outcome.status === 'ok' || outcome.status === 'accepted') {
    const how = { workingMs: invoked.elapsedMs, settled: outcome.status === 'ok' };
    return recordApplied(locked, attempt, 'send', success(outcome.data), how);
  }

  const detail = excerpt('message' in outcome ? toolMessage(outcome.message) : 'The provider is limiting the rate.');
  const state = await recordFailure(locked, attempt, outcome.status, detail);
  if (state === 'not_applied' && outcome.status !== 'unknown') {
    const result = await handleSetback(locked, job, outcome);
    if (result) await finishCall(locked.sql, attempt.key, result, invoked.elapsedMs);
  }
  if (state === 'unknown' && job.tool.handlers.recovery) {
    const asked = outcome.status === 'rate_limited' ? parseDuration(outcome.retryAfter) : undefined;
    const inDoubtMs = locked.now.getTime() - (job.effect?.firstSentAt ?? locked.now).getTime();
    await delayCall(locked.sql, attempt.key, { status: 'recovering', detail }, asked ?? backoff(inDoubtMs));
  }
}

/** Two clocks, because the monotonic one stops with a suspended machine, and the other can be set back. */
function stopwatch(): () => number {
  const [monotonic, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - monotonic, Date.now() - wall);
}

/**
 * An operator can cancel or terminate in the Temporal UI, and a queued call can run before the rows have heard. So each
 * claim asks first. If Temporal does not answer, this throws.
 */
async function catchUp({ services: { database, host }, task }: Job): Promise<void> {
  const news = await host.newsOf(task.id);
  if (news === 'cancelled') await stopTask(database.sql, task.id, CANCELLED);
  if (news === 'closed') await endTerminated(database, task.id);
}

/** The claim is given back, since its handler was never called. */
function withhold(job: Job, attempt: Attempt, why: string): Promise<void> {
  return record(job, async (locked) => {
    const detail = `Nothing was sent, because ${why}`;
    if (await recordFailure(locked, attempt, 'withheld', detail))
      await delayCall(locked.sql, attempt.key, { status: 'recovering', detail }, backoff(waitedMs(job), 5000));
  });
}

/** Claims an attempt and, if it gets one, leaves that with the witness, runs the handler and records how that ended. */
export async function claimAndSend(job: Job, wish: Sending | Resending): Promise<void> {
  const { preview } = wish.to === 'send' ? wish.facts : wish.effect;
  const { database, host } = job.services;
  const [marks] = await Promise.all([host.witnessed(), catchUp(job)]);
  const claimed = await database.transaction(async (sql) => {
    if (await hasUnnoticedLoss(sql, marks)) return 'behind';
    const [attempt] = await passGate(sql, job.services, [{ dispatch: job, wish }]);
    if (!attempt) return undefined;
    // The wait for the gate's locks is not the handler's time. The stopwatch starts before the database reads the
    // claim's age, so this worker's deadline is never later than the ledger's.
    const sinceRead = stopwatch();
    const { ageMs, ...send } = await sendOf(sql, attempt.key);
    return { send, sinceClaim: () => ageMs + sinceRead() };
  });
  if (claimed === 'behind') return freezeForLoss(database, marks);
  if (!claimed) return;
  const { send, sinceClaim } = claimed;

  const unheard = await host.witness(send).then(() => undefined, messageOf);
  if (unheard) return withhold(job, send, `Temporal could not witness it: ${excerpt(unheard)}`);
  const leftMs = job.tool.timeoutMs - sinceClaim();
  if (leftMs <= 0) return withhold(job, send, 'the worker stalled past the deadline.');
  const invoked = await invoke(job, job.tool.handlers.run, preview, leftMs);
  await record(job, (locked) => recordOutcome(locked, job, send, invoked));

  if ('error' in invoked) void invoked.late?.then((value) => recordLateSuccess(job, send, value));
}

async function recordLateSuccess(job: Job, attempt: Attempt, value: unknown): Promise<void> {
  if (!isSuccess(value)) return;
  await record(job, (locked) => recordApplied(locked, attempt, 'send', success(value.data))).catch((error: unknown) =>
    job.services.log.error(
      { taskId: job.task.id, key: attempt.key, cause: messageOf(error) },
      'A late success was not recorded.',
    ),
  );
}
