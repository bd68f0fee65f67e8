import { settleCall } from '../../store/calls.js';
import { storable } from '../../store/results.js';
import { withTask } from '../../store/tasks.js';
import { isOutcome } from '../../tool-registry/outcome.js';
import { type Handler, invoke, type Job } from './invoke.js';
import { handleSetback, handleThrow } from './setbacks.js';

/** Calls a handler that changes nothing. Returns its data, or nothing once the setback has been dealt with. */
export async function consult(job: Job, handler: Handler): Promise<{ data: unknown; elapsedMs: number } | undefined> {
  const invoked = await invoke(job, handler);
  const { elapsedMs } = invoked;
  if ('error' in invoked) {
    await handleThrow(job, invoked.error, elapsedMs);
    return undefined;
  }
  const { value } = invoked;
  if (!isOutcome(value)) return { data: value, elapsedMs };
  if (value.status === 'ok') return { data: value.data, elapsedMs };
  await withTask(job.services.database, job.task.id, (locked) => handleSetback(locked, job, value, elapsedMs));
  return undefined;
}

export async function read(job: Job): Promise<void> {
  const answer = await consult(job, job.tool.handlers.run);
  if (!answer) return;
  const stored = storable(answer.data);
  const result =
    'data' in stored ? { status: 'ok' as const, ...stored } : { status: 'failed' as const, message: stored.problem };
  await settleCall(job.services.database.sql, job.call.key, result, answer.elapsedMs);
}
