// A task as its rows show it, for readers that do not ask its workflow.
import { CountersignError } from '../../protocol/errors.js';
import { hasEnded, type TaskStatus, type Wait } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import type { Sql } from '../../store/database.js';
import { openRequestsOf } from '../../store/inbox.js';
import { statusOf } from '../../store/status.js';
import { type PendingCall, pendingCalls } from '../../store/task-list.js';
import type { Task } from '../../store/tasks.js';

/** A task that has shown no sign of life for this long may wait for something that leaves no row. */
const QUIET_MS = 5000;

export const unknownTask = (taskId: string): CountersignError =>
  new CountersignError(
    'not_found',
    `There is no task ${excerpt(taskId)} that you may read. \`countersign list\` shows IDs, which start with their tenant.`,
  );

export function lostWait({ id, lostAt }: Task): Wait {
  const lastError = 'Temporal has no workflow for it. `countersign recover` starts it again from the database.';
  return { what: 'lost', label: id, since: (lostAt ?? new Date()).toISOString(), lastError };
}

function pauseOf({ label, delay, retryAt, since, approvedAs }: PendingCall): Wait[] {
  if (!delay) return [];
  const { status, hold, until, worker, settlement, detail } = delay;
  const wait = { label, since: since.toISOString(), approvedAs: approvedAs ?? undefined };
  if (settlement) return [{ what: 'settlement', detail, ...wait }];
  // A timer that ran out long ago is no longer what its call waits for.
  if (!retryAt || retryAt.getTime() < Date.now() - QUIET_MS) return [];
  if (hold) return [{ what: 'held', hold, until, detail, ...wait }];
  return [{ what: worker ? 'worker' : status, ...wait, nextAttempt: retryAt.toISOString(), lastError: detail }];
}

async function waitsOf(sql: Sql, taskId: string): Promise<Wait[]> {
  const [open, calls] = await Promise.all([openRequestsOf(sql, taskId), pendingCalls(sql, taskId)]);
  // A release has a workflow of its own, and its task does not wait for it.
  const requests = open.filter(({ body }) => body.kind !== 'release');
  const people = requests.map(
    ({ topic, body: { id, kind, openedAt, detail }, notice }): Wait => ({
      what: kind,
      label: calls.find(({ key }) => key === topic)?.label ?? 'the model',
      since: openedAt,
      requestId: id,
      lastError: kind === 'unknown_outcome' || kind === 'auth_error' ? detail : undefined,
      detail: notice ?? undefined,
    }),
  );
  return [...people, ...calls.filter(({ key }) => !requests.some(({ topic }) => topic === key)).flatMap(pauseOf)];
}

/**
 * Undefined where only Temporal can say what the task waits for: a worker, the model, an activity that keeps failing,
 * or a workflow that was lost.
 */
export async function statusFromRows(sql: Sql, task: Task): Promise<TaskStatus | undefined> {
  if (task.state === 'running' && (task.lostAt || task.stop)) return undefined;
  // Read before the effects, which are then never behind the request that names them.
  const waitingFor = task.state === 'running' ? await waitsOf(sql, task.id) : [];
  const status = await statusOf(sql, task);
  if (waitingFor.length > 0) return { ...status, status: 'waiting', waitingFor };
  return hasEnded(status) || Date.now() - task.progressAt.getTime() < QUIET_MS ? status : undefined;
}
