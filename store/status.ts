import type { Json } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import type { Effect, TaskStatus } from '../protocol/task.js';
import { type Call, effectOf, type Standing } from './calls.js';
import type { Sql } from './database.js';
import { type Task, usageOf } from './tasks.js';

/** A task's newest mutating calls, oldest first. */
export async function effectsOfTask(sql: Sql, taskId: string, count: number | null): Promise<Effect[]> {
  const rows = await sql<Call & Standing>`
    select calls.key, calls.tool, calls.business_key, calls.business_keys, amount, status, replayed, replays, state, settlement
    from calls left join effects on effects.key = coalesce(replays, calls.key)
    where calls.task_id = ${taskId} and mutating order by step desc, position desc, settled_at desc limit ${count}`;
  return rows.reverse().map((row) => effectOf(row, row));
}

export async function statusOf(sql: Sql, task: Task): Promise<TaskStatus> {
  return {
    taskId: task.id,
    status: task.state,
    effects: await effectsOfTask(sql, task.id, limits.effectsListed),
    usage: usageOf(task),
    ...(task.state === 'completed' && { output: task.output }),
    ...(task.error && { error: task.error }),
  };
}

export interface StepCall extends Pick<Call, 'key' | 'tool' | 'proposed' | 'args' | 'status'> {
  /** As the model read it. */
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
