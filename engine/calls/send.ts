// A send: the claim, the handler and the record of how it ended.
import { setTimeout as sleep } from 'node:timers/promises';
import { backoff, parseDuration } from '../../protocol/duration.js';
import { messageOf } from '../../protocol/errors.js';
import type { Json } from '../../protocol/json.js';
import { CANCELLED, type CallResult } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { delayCall, finishCall } from '../../store/calls.js';
import { endTerminated } from '../../store/ending.js';
import { type Attempt, recordApplied, recordFailure } from '../../store/ledger.js';
import { storable } from '../../store/results.js';
import { type Locked, stopTask, withTask } from '../../store/tasks.js';
import { isOutcome, type MutationOutcome } from '../../tool-registry/outcome.js';
import { type Invoked, invoke, type Job, waitedMs } from './invoke.js';
import { handleSetback, toolMessage } from './setbacks.js';
import { unusedApproval } from './state.js';

const RECORD_FOR_MS = 3_600_000;
const AWAIT_DECISIONS_MS = 2000;
const DEFINITE = ['ok', 'failed', 'rate_limited', 'auth_error'];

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
  return { status: 'unknown', message: 'The tool returned none of outcome.ok, failed, rateLimited and authError.' };
}

async function recordOutcome(locked: Locked, job: Job, attempt: Attempt, invoked: Invoked): Promise<void> {
  const outcome = outcomeOf(invoked);
  if (outcome.status === 'ok') return recordApplied(locked, attempt, 'send', success(outcome.data), invoked.elapsedMs);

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
 * Someone who can reach only Temporal cancels, terminates or rejects there, and a queued call can run before the rows
 * have heard. So each claim asks first. False if it must not go on. If Temporal does not answer, this throws.
 */
async function catchUp(job: Job): Promise<boolean> {
  const { services, task, call, effect } = job;
  const { database, host } = services;
  for (const started = Date.now(); ; await sleep(50)) {
    const news = await host.newsOf(task.id);
    if (news === 'cancelled') await stopTask(database.sql, task.id, CANCELLED);
    if (news === 'closed' && effect?.state !== 'unknown') await endTerminated(database, task.id);
    if (news !== 'unread' || !unusedApproval(job)) return true;
    // Not for long: judging the decisions may need this activity's slot.
    if (Date.now() - started > AWAIT_DECISIONS_MS) break;
  }
  const detail = 'Signals have arrived that may be rejections, and they are read first.';
  await delayCall(database.sql, call.key, { status: 'pending', detail }, backoff(waitedMs(job), 5000), {
    line: call.line,
  });
  return false;
}

/** Claims an attempt and, if it gets one, runs the handler and records how that ended. */
export async function claimAndSend(
  job: Job,
  preview: Json,
  claim: (locked: Locked) => Promise<Attempt | undefined>,
): Promise<void> {
  if (!(await catchUp(job))) return;
  let sinceClaim = stopwatch();
  const attempt = await withTask(job.services.database, job.task.id, (locked) => {
    // Started before the database stamps the claim, so this worker's deadline is never later than the ledger's.
    sinceClaim = stopwatch();
    return claim(locked);
  });
  if (!attempt) return;

  const leftMs = job.tool.timeoutMs - sinceClaim();
  const invoked: Invoked =
    leftMs > 0
      ? await invoke(job, job.tool.handlers.run, preview, leftMs)
      : { error: 'The worker stalled past the deadline, and sent nothing.', elapsedMs: 0 };
  await record(job, (locked) => recordOutcome(locked, job, attempt, invoked));

  if ('error' in invoked) void invoked.late?.then((value) => recordLateSuccess(job, attempt, value));
}

async function recordLateSuccess(job: Job, attempt: Attempt, value: unknown): Promise<void> {
  if (!isOutcome(value) || value.status !== 'ok') return;
  await record(job, (locked) => recordApplied(locked, attempt, 'send', success(value.data))).catch((error: unknown) =>
    job.services.log.error(
      { taskId: job.task.id, key: attempt.key, cause: messageOf(error) },
      'A late success was not recorded.',
    ),
  );
}
