import { messageOf } from '../protocol/errors.js';
import type { TaskState } from '../protocol/task.js';
import type { Sql } from '../store/database.js';
import { type TaskListing, taskRows, taskStates } from '../store/task-list.js';
import type { Link } from './link.js';

export type { TaskListing };

export interface TaskFilter {
  tenant?: string;
  agent?: string;
  batch?: string;
  status?: TaskState;
  /** Default 100. */
  limit?: number;
}

const isOpen = ({ status }: TaskListing): boolean => status === 'running' || status === 'waiting';

function inOrder(tasks: TaskListing[], limit: number): TaskListing[] {
  return [...new Map(tasks.map((task) => [task.taskId, task])).values()]
    .sort((a, b) => Number(isOpen(b)) - Number(isOpen(a)) || b.startedAt.localeCompare(a.startedAt))
    .slice(0, limit);
}

/** The open ones are read first, so that a task which ends in between is not missed. */
async function openFirst(
  limit: number,
  read: (ended: boolean, count: number) => Promise<TaskListing[]>,
): Promise<TaskListing[]> {
  const open = await read(false, limit);
  return open.length < limit ? [...open, ...(await read(true, limit))] : open;
}

/** Only Temporal knows a task that is queued or was refused, and that one waits for its model or was terminated. */
async function newsIn(sql: Sql, indexed: TaskListing[], stored: TaskListing[]): Promise<TaskListing[]> {
  const states = await taskStates(
    sql,
    indexed.map(({ taskId }) => taskId),
  );
  const waiting = new Set(stored.flatMap(({ taskId, status }) => (status === 'waiting' ? taskId : [])));
  return indexed.filter(
    (task) => (states.get(task.taskId) ?? 'running') === 'running' && !(isOpen(task) && waiting.has(task.taskId)),
  );
}

/** Open tasks first, and the newest first. If one of two stores cannot be read, `onGap` hears what is left out. */
export async function listTasks(
  link: Link,
  { tenant, agent, batch, status, limit = 100 }: TaskFilter = {},
  onGap: (message: string) => void = () => {},
): Promise<TaskListing[]> {
  const { http, database } = link;
  const filter = { tenant, agent, batch, status };
  if (http)
    return inOrder(await openFirst(limit, (ended, count) => http.list('tasks', { ...filter, ended }, count)), limit);

  const indexing = import('./temporal/list.js').then((temporal) => temporal.listTasks(link, { ...filter, limit }));
  if (!database) return indexing;
  const reading = openFirst(limit, async (ended, count) =>
    (await taskRows(database.sql, { ...filter, ended }, { count })).map(({ item }) => item),
  );
  const [indexed, stored] = await Promise.allSettled([indexing, reading]);
  if (stored.status === 'rejected') {
    if (indexed.status === 'rejected') throw indexed.reason;
    onGap(`The database could not be read, so tasks that Temporal has lost are left out. ${messageOf(stored.reason)}`);
    return indexed.value;
  }
  if (indexed.status === 'fulfilled')
    return inOrder([...stored.value, ...(await newsIn(database.sql, indexed.value, stored.value))], limit);
  onGap(`Tasks that no worker has admitted are left out. ${messageOf(indexed.reason)}`);
  return inOrder(stored.value, limit);
}
