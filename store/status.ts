import { limits } from '../protocol/limits.js';
import type { Effect, LedgerState, TaskStatus } from '../protocol/task.js';
import { type Call, effectOf } from './calls.js';
import type { Sql } from './database.js';
import { type Task, usageOf } from './tasks.js';

/** A task's newest mutating calls, oldest first. */
async function effectsOfTask(sql: Sql, taskId: string, count: number | null): Promise<Effect[]> {
  const rows = await sql<Call & { state: LedgerState | null }>`
    select key, calls.tool, calls.business_key, amount, status, replayed, state
    from calls left join effects using (key)
    where calls.task_id = ${taskId} and mutating order by step desc, position desc, settled_at desc limit ${count}`;
  return rows.reverse().map((row) => effectOf(row, row.state));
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
