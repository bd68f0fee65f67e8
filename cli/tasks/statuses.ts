import pMap from 'p-map';
import type { Link } from '../../client/link.js';
import type { TaskListing } from '../../client/list.js';
import { taskStatus } from '../../client/task.js';
import { statusFromRows } from '../../engine/queries/tasks.js';
import { messageOf } from '../../protocol/errors.js';
import { hasEnded, NO_USAGE, type TaskStatus } from '../../protocol/task.js';
import { findTask } from '../../store/tasks.js';

export const AT_ONCE = 8;

/** A query would have a worker replay each parked workflow. */
async function inRows({ database }: Link, taskId: string): Promise<TaskStatus | undefined> {
  const task = database && (await findTask(database.sql, taskId));
  return task && statusFromRows(database.sql, task);
}

/** With no worker each open task takes seconds to read, so after the first such the others are marked `incomplete`. */
export function statusesOf(link: Link, tasks: TaskListing[]): Promise<TaskStatus[]> {
  let unanswered = false;
  const read = async ({ taskId, status }: TaskListing): Promise<TaskStatus> => {
    const open = !hasEnded({ status });
    const unread = (incomplete: string): TaskStatus => ({ taskId, status, effects: [], usage: NO_USAGE, incomplete });
    const stored = await inRows(link, taskId).catch(() => undefined);
    if (stored) return stored;
    if (open && unanswered) return unread('No worker answered.');
    const task = await taskStatus(link, taskId).catch((error: unknown) => messageOf(error));
    if (typeof task === 'string') return unread(task);
    const loopIsAway = task.waitingFor?.some(
      ({ what, label }) => what === 'worker' && label === link.settings.taskQueue,
    );
    if (open && (loopIsAway || (task.incomplete && task.effects.length === 0))) unanswered = true;
    return task;
  };
  return pMap(tasks, read, { concurrency: AT_ONCE });
}
