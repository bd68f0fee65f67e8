// Records how each send ended.

import { setTimeout as sleep } from 'node:timers/promises';
import { backoff, parseDuration } from '../../protocol/duration.js';
import { messageOf } from '../../protocol/errors.js';
import { type CallResult, TERMINATED } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import type { Send } from '../../protocol/witness.js';
import { delayCall, finishCall } from '../../store/calls.js';
import { only, type Sql } from '../../store/database.js';
import { cancelCall } from '../../store/ending.js';
import { freezeForLoss } from '../../store/freezes.js';
import type { Attempt } from '../../store/ledger.js';
import { type Fate, fatesOf } from '../../store/losses.js';
import { recordAllApplied, recordApplied, recordFailure, type Success } from '../../store/outcomes.js';
import { storable } from '../../store/results.js';
import { type Locked, withTasks } from '../../store/tasks.js';
import { isOutcome, isSuccess, type MutationOutcome } from '../../tool-registry/outcome.js';
import { type Invoked, type Job, waitedMs } from './invoke.js';
import { handleSetback, toolMessage } from './setbacks.js';

const RECORD_FOR_MS = 3_600_000;
const DEFINITE = ['ok', 'accepted', 'failed', 'rate_limited', 'auth_error'];

/** A success stays a success, whatever is wrong with its data. */
export function success(data: unknown): CallResult {
  const stored = storable(data);
  return 'data' in stored ? { status: 'ok', data: stored.data } : { status: 'ok', data: null, message: stored.problem };
}

/** Only this process knows how its sends ended, so it outwaits a database that is away. */
async function outwaiting<Result>({ services, task, call }: Job, write: () => Promise<Result>): Promise<Result> {
  const { database, log } = services;
  for (const started = Date.now(); ; ) {
    try {
      return await write();
    } catch (error) {
      const triedMs = Date.now() - started;
      if (triedMs > RECORD_FOR_MS || database.closed) throw error;
      log.warn({ taskId: task.id, key: call.key, cause: messageOf(error) }, 'Cannot record an outcome yet.');
      await sleep(backoff(triedMs, 2000));
    }
  }
}

function record<Result>(jobs: Job[], write: (all: Locked[], sql: Sql) => Promise<Result>): Promise<Result> {
  const first = only(jobs);
  const taskIds = jobs.map((job) => job.task.id);
  return outwaiting(first, () => withTasks(first.services.database, taskIds, write));
}

export function outcomeOf(invoked: Invoked): MutationOutcome | { status: 'unknown'; message: string } {
  if ('error' in invoked) return { status: 'unknown', message: invoked.error };
  const { value } = invoked;
  if (isOutcome(value) && DEFINITE.includes(value.status)) return value as MutationOutcome;
  return {
    status: 'unknown',
    message: 'The tool returned none of outcome.ok, accepted, failed, rateLimited and authError.',
  };
}

/** How one send ended. `withheld` says why the handler was never called, in which case the claim is given back. */
export type Ended = { job: Job; attempt: Send } & ({ invoked: Invoked } | { withheld: string });

/** No workflow comes back to a call whose send was turned away after its task had ended. */
async function cancelIfTaskEnded({ sql, task }: Locked, { key }: Attempt): Promise<void> {
  if (task.state !== 'running') await cancelCall(sql, key, task.stop ?? TERMINATED);
}

async function recordWithheld(locked: Locked, job: Job, attempt: Attempt, why: string): Promise<void> {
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

/**
 * A reissued fence is another worker's to give back. A lost claim that was sent is recorded on the doubt that `recover`
 * enters for it, but one that was withheld may never get such a doubt.
 */
const isDisowned = (ended: Ended, fate: Fate | undefined): boolean =>
  fate === 'reissued' || (fate === 'lost' && 'withheld' in ended);

/** The witness may never show this loss, so the worker that has seen it freezes the deployment. */
async function reportLoss({ job, attempt, ...how }: Ended, fate: Fate | undefined): Promise<void> {
  const { database, log } = job.services;
  const about = { taskId: job.task.id, key: attempt.key, sent: 'invoked' in how };
  log.error(about, 'The database has lost the claim for a send.');
  await outwaiting(job, () => freezeForLoss(database, fate === 'lost' ? [attempt] : undefined, 'a worker'));
}

export async function recordEnds(ends: Ended[]): Promise<void> {
  const jobs = ends.map(({ job }) => job);
  const attempts = ends.map(({ attempt }) => attempt);
  const fates = await record(jobs, async (all, sql) => {
    const successes = ends.flatMap((ended, index) => successIn(ended, all[index] as Locked));
    const [fates] = await Promise.all([
      fatesOf(sql, attempts),
      successes.length > 0 && recordAllApplied(sql, successes, 'send'),
    ]);
    for (const [index, ended] of ends.entries()) {
      const { job, attempt } = ended;
      const locked = all[index] as Locked;
      if (isDisowned(ended, fates.get(attempt))) continue;
      if ('withheld' in ended) await recordWithheld(locked, job, attempt, ended.withheld);
      else await recordSetback(locked, job, attempt, ended.invoked);
    }
    return fates;
  });
  for (const ended of ends) {
    const fate = fates.get(ended.attempt);
    if (isDisowned(ended, fate)) await reportLoss(ended, fate);
  }
}

export async function recordLateSuccess(job: Job, attempt: Attempt, value: unknown): Promise<void> {
  if (!isSuccess(value)) return;
  await record([job], (all) => recordApplied(only(all), attempt, 'send', success(value.data))).catch((error: unknown) =>
    job.services.log.error(
      { taskId: job.task.id, key: attempt.key, cause: messageOf(error) },
      'A late success was not recorded.',
    ),
  );
}
