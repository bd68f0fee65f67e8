import type { Sql } from './database.js';

/** From now on the task's own workflow serves it. */
export async function leaveRun(sql: Sql, taskId: string): Promise<void> {
  await sql`
    with gone as (update tasks set run = null where id = ${taskId} and state = 'running' returning id)
    delete from run_lines where task_id in (select id from gone)`;
}
