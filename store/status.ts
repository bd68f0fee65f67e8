// What a task has done and what it waits for. Every reader gets it from here.

import type { Json } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import type { RequestBody } from '../protocol/request.js';
import { kindsWhere } from '../protocol/request-kinds.js';
import type { Effect, Pause, TaskStatus, Wait } from '../protocol/task.js';
import { type Call, effectOf, type Standing } from './calls.js';
import type { Sql } from './database.js';
import { type Task, usageOf } from './tasks.js';

export type MutatingCall = Call & Standing & { taskId: string; approvedAs: string | null };

/** Each task's newest mutating calls, oldest first. */
export function mutatingCalls(sql: Sql, taskIds: string[], count: number | null): Promise<MutatingCall[]> {
  return sql<MutatingCall>`
    select newest.* from (select unnest(${taskIds}::text[]) as wanted limit ${taskIds.length}) as list, lateral (
      select calls.task_id, calls.key, calls.tool, calls.business_key, calls.business_keys, amount, calls.payee, status,
        replayed, replays, state, settlement, mandate_id, step, position, settled_at,
        case when status is null then approved_as(calls) end as approved_as
      from calls left join effects on effects.key = coalesce(replays, calls.key)
      where calls.task_id = wanted and mutating order by step desc, position desc, settled_at desc limit ${count}
    ) as newest order by step, position, settled_at`;
}

export const effectIn = (call: MutatingCall): Effect => ({
  ...effectOf(call, call),
  ...(call.approvedAs && { approved: true }),
});

export async function effectsOfTask(sql: Sql, taskId: string, count: number | null): Promise<Effect[]> {
  return (await mutatingCalls(sql, [taskId], count)).map(effectIn);
}

interface WaitRow {
  taskId: string;
  what: Wait['what'];
  label: string;
  since: Date;
  delay: Pause | null;
  retryAt: Date | null;
  requestId: string | null;
  /** Set only for a request whose `detail` is an error. */
  body: RequestBody | null;
  notice: string | null;
  approvedAs: string | null;
}

/** What each of these tasks waits for, if it runs. */
export function waitRows(sql: Sql, taskIds: string[]): Promise<WaitRow[]> {
  return sql<WaitRow>`
    select tasks.id as task_id, what, label, since, wait.delay, wait.retry_at, request_id, notice,
      case when what = any(${kindsWhere('detailIsError')}) then body end as body,
      (select approved_as(calls) from calls where key = wait.key) as approved_as
    from tasks, waits_of(tasks) as wait left join requests on requests.id = request_id
    where tasks.id = any(${taskIds}) and state = 'running' order by number, since`;
}

const LOST = 'Temporal has no workflow for it. `countersign recover` starts it again from the database.';

export function waitIn({ what, label, since, delay, retryAt, requestId, body, notice, approvedAs }: WaitRow): Wait {
  const wait = { what, label, since: since.toISOString(), ...(approvedAs && { approvedAs }) };
  if (requestId) return { ...wait, requestId, lastError: body?.detail, detail: notice ?? undefined };
  if (!delay) return { ...wait, lastError: LOST };
  if (delay.status === 'held') return { ...wait, hold: delay.hold, until: delay.until, detail: delay.detail };
  if (delay.status === 'settlement' || delay.status === 'children') return { ...wait, detail: delay.detail };
  return { ...wait, nextAttempt: retryAt?.toISOString(), lastError: delay.detail };
}

export type Summary = Pick<Task, 'id' | 'state' | 'error' | keyof TaskStatus['usage']> &
  Partial<Pick<Task, 'output' | 'parent' | 'isParent'>>;

/** Pass one call more than a status lists, if the task has so many, so that the status can say that its list is cut. */
export function statusFrom(task: Summary, calls: MutatingCall[], waitingFor: Wait[] = []): TaskStatus {
  const cut = calls.length > limits.effectsListed;
  return {
    taskId: task.id,
    status: waitingFor.length > 0 ? 'waiting' : task.state,
    effects: calls.slice(-limits.effectsListed).map(effectIn),
    usage: usageOf(task),
    ...(task.state === 'completed' && task.output !== undefined && { output: task.output }),
    ...(task.parent && { parent: task.parent }),
    ...(task.error && { error: task.error }),
    ...(waitingFor.length > 0 && { waitingFor }),
    ...(cut && {
      incomplete: `These are the newest ${limits.effectsListed}. \`countersign effects --task\` lists all.`,
    }),
  };
}

/** A status that lists no waits, as for a task that has ended. */
export async function statusOf(sql: Sql, task: Task): Promise<TaskStatus> {
  return statusFrom(task, await mutatingCalls(sql, [task.id], limits.effectsListed + 1));
}

interface StepCall extends Pick<Call, 'key' | 'tool' | 'proposed' | 'args' | 'status'> {
  /** The result as the model read it. */
  result: Json;
}

export interface Step {
  step: number;
  at: Date;
  offered: string[];
  content: Json;
  /** What the model was told after this step's results. */
  note: string | null;
  calls: StepCall[];
}

/** Every turn of a task, those that the model no longer sees included. */
export async function stepsOfTask(sql: Sql, taskId: string): Promise<Step[]> {
  const rows = await sql<Omit<Step, 'calls'> & { calls: (Omit<StepCall, 'result'> & Pick<Call, 'shown'>)[] | null }>`
    select step, created_at as at, offered, content, note,
      (select json_agg(call) from (
        select key, tool, proposed, args, status, shown from calls
        where task_id = turns.task_id and step = turns.step order by position
      ) as call) as calls
    from turns where task_id = ${taskId} order by step`;
  return rows.map((row) => ({
    ...row,
    calls: (row.calls ?? []).map(({ shown, ...call }) => ({ ...call, result: shown ? JSON.parse(shown) : null })),
  }));
}
