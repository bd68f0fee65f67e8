// A task as every front shows it.

import { CountersignError } from '../protocol/errors.js';
import { groupBy } from '../protocol/groups.js';
import { limits } from '../protocol/limits.js';
import { NO_USAGE, type TaskStatus, type Wait } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import { childrenOf, countsOf } from '../store/children.js';
import { isServed } from '../store/configs.js';
import type { Sql } from '../store/database.js';
import { type MutatingCall, mutatingCalls, type Summary, statusFrom, waitIn, waitRows } from '../store/status.js';
import { findSubmissions, type Submission } from '../store/submissions.js';
import { findTasks, type Task } from '../store/tasks.js';
import { type Asker, reaches, sees, wholeId } from './caller.js';
import type { Context } from './operation.js';

export interface Found {
  id: string;
  /** Null for a task that is not admitted, and whose token nobody has verified. */
  owner: string | null;
  admitted: boolean;
  task?: Task;
  agent: string;
  row: Summary & { fingerprint: string };
}

export const unknownTask = (taskId: string): CountersignError =>
  new CountersignError(
    'not_found',
    `There is no task ${excerpt(taskId)} that you may read. \`countersign list\` shows IDs, which start with their tenant.`,
  );

function foundQueued({ id, subject, agent, error, fingerprint, parent }: Submission): Found {
  const usage = { ...NO_USAGE, inputTokens: 0, outputTokens: 0, cachedTokens: 0 };
  const row = { id, error, fingerprint, parent, state: error ? 'failed' : 'running', ...usage } as const;
  return { id, owner: subject, agent, admitted: false, row };
}

/** Each task that exists, admitted or not, by its ID. */
export async function findTasksOrSubmissions(sql: Sql, ids: string[]): Promise<Map<string, Found>> {
  const known = await findTasks(sql, ids);
  const knownIds = new Set(known.map(({ id }) => id));
  const rest = ids.filter((id) => !knownIds.has(id));
  // Submissions are read before the tasks are read again, so that a task which is admitted in between is not missed.
  const queued = rest.length > 0 ? (await findSubmissions(sql, rest)).map(foundQueued) : [];
  const meanwhile = rest.length > 0 ? await findTasks(sql, rest) : [];
  const admitted = [...known, ...meanwhile].map((task) => {
    return { id: task.id, owner: task.subject, agent: task.agent, admitted: true, task, row: task };
  });
  return new Map([...queued, ...admitted].map((found) => [found.id, found]));
}

export const findTaskOrSubmission = async (sql: Sql, id: string): Promise<Found | undefined> =>
  (await findTasksOrSubmissions(sql, [id])).get(id);

/** `id` has no tenant in it. */
export async function findFor(
  { database }: Context,
  caller: Asker,
  { id, tenant }: { id: string; tenant?: string },
): Promise<Found> {
  const taskId = wholeId(caller, tenant, id);
  const found = reaches(caller, tenant) ? await findTaskOrSubmission(database.sql, taskId) : undefined;
  if (found && sees(caller, found.owner)) return found;
  throw unknownTask(taskId);
}

export function noWorker(taskQueue: string): Wait & { lastError: string } {
  const lastError = `No worker is answering on the task queue "${taskQueue}". Start one with \`countersign worker\` or \`countersign dev\`.`;
  return { what: 'worker', label: taskQueue, since: new Date().toISOString(), lastError };
}

const byTask = <Row extends { taskId: string }>(rows: Row[]): Map<string, Row[]> =>
  groupBy(rows, ({ taskId }) => taskId);

/** Each task's status, with the calls that it was made from. `served` says whether any worker runs the loop. */
export async function readStatuses(
  { database: { sql }, link }: Context,
  tasks: Summary[],
  served: boolean,
): Promise<{ status: TaskStatus; calls: MutatingCall[] }[]> {
  const open = tasks.flatMap(({ id, state }) => (state === 'running' ? id : []));
  // The waits are read before the calls, so that the calls are never older than a request that names them.
  const waits = byTask(open.length > 0 ? await waitRows(sql, open) : []);
  const ids = tasks.map(({ id }) => id);
  const callsOf = byTask(await mutatingCalls(sql, ids, limits.effectsListed + 1));
  const parents = tasks.flatMap(({ id, isParent }) => (isParent ? id : []));
  const children = groupBy(parents.length > 0 ? await childrenOf(sql, parents) : [], ({ parent }) => parent);
  return tasks.map((task) => {
    const calls = callsOf.get(task.id) ?? [];
    const absent = task.state === 'running' && !served ? [noWorker(link.settings.taskQueue)] : [];
    const status = statusFrom(task, calls, [...(waits.get(task.id) ?? []).map(waitIn), ...absent]);
    return { status: task.isParent ? { ...status, children: countsOf(children.get(task.id) ?? []) } : status, calls };
  });
}

export async function readStatus(context: Context, task: Summary): Promise<TaskStatus> {
  const served = task.state !== 'running' || (await isServed(context.database.sql, context.link.settings.taskQueue));
  const [read] = await readStatuses(context, [task], served);
  return read?.status as TaskStatus;
}
