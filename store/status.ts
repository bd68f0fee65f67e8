import { limits } from '../protocol/limits.js';
import type { Effect, TaskStatus } from '../protocol/task.js';
import { type Call, effectOf, type Standing } from './calls.js';
import type { Sql } from './database.js';
import { type Task, usageOf } from './tasks.js';

/** A task's newest mutating calls, oldest first. */
export async function effectsOfTask(sql: Sql, taskId: string, count: number | null): Promise<Effect[]> {
  const rows = await sql<Call & Standing>`
    select calls.key, calls.tool, calls.business_key, amount, status, replayed, replays, state, settlement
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
