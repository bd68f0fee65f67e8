import { localUser } from '../config/local-user.js';
import type { TaskStatus } from '../protocol/task.js';
import type { Link } from './link.js';
import { aboutTask } from './status.js';

/**
 * Starts nothing new, and lets a send that has begun end. Of a task that has ended, it only stops the resends.
 * `by` goes on record as it is given. The HTTP door records the token's subject instead.
 */
export async function cancelTask(link: Link, taskId: string, by = localUser()): Promise<TaskStatus> {
  if (!link.http) return (await import('./temporal/cancel.js')).cancelTask(link, taskId, by);
  const task = aboutTask(link.http, taskId);
  return link.http.send({ ...task, path: `${task.path}/cancel`, body: {} });
}
