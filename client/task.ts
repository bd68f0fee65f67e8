import { localUser } from '../config/local-user.js';
import { unknownTask } from '../engine/queries/tasks.js';
import type { CountersignError } from '../protocol/errors.js';
import { hasEnded, type TaskStatus } from '../protocol/task.js';
import type { Http } from './http.js';
import type { Link } from './link.js';

/** Under the 30 s after which many proxies give up. */
const WAIT = '25s';

/** An ID with no tenant in it names no task, and neither does one that a URL would take for a step in its path. */
function aboutTask(http: Http, taskId: string): ReturnType<Http['about']> {
  if (!/^[^/]+\/(?!\.{0,2}$)/.test(taskId)) throw unknownTask(taskId);
  return http.about('tasks', taskId);
}

export async function taskStatus(link: Link, taskId: string): Promise<TaskStatus> {
  if (link.http) return link.http.send(aboutTask(link.http, taskId));
  return (await import('./temporal/status.js')).taskStatus(link, taskId);
}

/** Waits for a task's end. A failed or cancelled task is a result too, and not an exception. So is a lost one. */
export async function taskResult(link: Link, taskId: string): Promise<TaskStatus> {
  if (!link.http) return (await import('./temporal/status.js')).taskResult(link, taskId);
  for (let wait: string | undefined; ; ) {
    const task = aboutTask(link.http, taskId);
    // With more waits than the door keeps open, the rest go on trying for a place.
    const status = await link.http
      .send<TaskStatus>({ ...task, query: { ...task.query, wait } })
      .catch((error: CountersignError) => (error.code === 'rate_limited' ? undefined : Promise.reject(error)));
    if (!status) wait = undefined;
    else if (hasEnded(status) || status.waitingFor?.some(({ what }) => what === 'lost')) return status;
    else wait = WAIT;
  }
}

/**
 * Starts nothing new, and lets a send that has begun end. Of a task that has ended, it only stops the resends.
 * `by` goes on record as it is given. The HTTP door records the token's subject instead.
 */
export async function cancelTask(link: Link, taskId: string, by = localUser()): Promise<TaskStatus> {
  if (!link.http) return (await import('./temporal/cancel.js')).cancelTask(link, taskId, by);
  const task = aboutTask(link.http, taskId);
  return link.http.send({ ...task, path: `${task.path}/cancel`, body: {} });
}
