// What follows when a read, a preview or a first send does not succeed and certainly changed nothing.
import { backoff, formatDuration, parseDuration } from '../../protocol/duration.js';
import { redact } from '../../protocol/errors.js';
import type { CallResult } from '../../protocol/task.js';
import { clip, excerpt } from '../../protocol/text.js';
import type { CallRows } from '../../store/call-rows.js';
import { delayCall, settleCall } from '../../store/calls.js';
import type { Sql } from '../../store/database.js';
import { openRequest } from '../../store/requests.js';
import { type Locked, mayAct, withTask } from '../../store/tasks.js';
import type { Ok, Outcome } from '../../tool-registry/outcome.js';
import { RETRY_OR_ABORT } from '../requests/question.js';
import type { Services } from '../services.js';
import type { Job } from './invoke.js';

const TRIES_AFTER_THROW = 3;

type Setback = Exclude<Outcome, Ok<unknown>>;

export const waitedMs = ({ call, now }: Job): number => now.getTime() - (call.firstDelayedAt ?? now).getTime();

/** A tool's message, safe to store and to show the model. */
export const toolMessage = (message: unknown): string => redact(clip(String(message), 2000));

/** Under the task's lock, so that it cannot cross with another attempt's claim. */
export function refuse(
  { database }: Services,
  { task, call }: CallRows,
  result: CallResult,
  elapsedMs?: number,
): Promise<void> {
  return withTask(database, task.id, ({ sql }) => settleCall(sql, call.key, result, elapsedMs));
}

async function poll(
  sql: Sql,
  job: Job,
  setback: Extract<Setback, { status: 'rate_limited' | 'pending' }>,
): Promise<void> {
  const { call, tool } = job;
  const leftMs = tool.pollForMs - waitedMs(job);
  const afterMs = parseDuration(setback.retryAfter) ?? Math.min(backoff(waitedMs(job)), leftMs);
  if (leftMs > 0 && afterMs <= tool.pollForMs) return delayCall(sql, call.key, { status: setback.status }, afterMs);
  const message = `It stays ${setback.status.replace('_', ' ')} for longer than ${formatDuration(tool.pollForMs)}. Nothing was changed.`;
  await settleCall(sql, call.key, { status: 'expired', message });
}

export async function handleSetback(locked: Locked, job: Job, setback: Setback, elapsedMs: number): Promise<void> {
  const { sql } = locked;
  const { key, tool, args } = job.call;
  switch (setback.status) {
    case 'rate_limited':
    case 'pending':
      return poll(sql, job, setback);
    case 'auth_error': {
      const detail = `The tool's credentials were refused: ${excerpt(toolMessage(setback.message))}`;
      if (mayAct(locked.task))
        await openRequest(locked, key, { kind: 'auth_error', detail, tool, args, policy: RETRY_OR_ABORT });
      return;
    }
    case 'failed':
      return settleCall(sql, key, { status: 'failed', message: toolMessage(setback.message) }, elapsedMs);
    default:
      return settleCall(
        sql,
        key,
        { status: job.call.mutating ? 'failed' : 'empty', message: 'Nothing was found.' },
        elapsedMs,
      );
  }
}

/** A read or a preview threw. It is tried a few times, or for as long as `pollFor` if signatures would go to waste. */
export function handleThrow(job: Job, error: string, elapsedMs: number): Promise<void> {
  const { call, tool, requests, services } = job;
  const approved = requests.some(({ outcome }) => outcome === 'approve');
  const again = approved ? waitedMs(job) < tool.pollForMs : call.throws + 1 < TRIES_AFTER_THROW;
  if (!again) return refuse(services, job, { status: 'failed', message: error }, elapsedMs);
  const afterMs = Math.max(backoff(waitedMs(job)), 250 * 4 ** Math.min(call.throws, 1));
  return delayCall(services.database.sql, call.key, { status: 'recovering', detail: excerpt(error) }, afterMs, true);
}
