// The outbox of starts and signals. A nudge commits with the change that needs it, so no crash can lose one.

import { columnsOf, type Sql } from './database.js';

export interface Nudge {
  id: string;
  taskId: string;
  /** `start` may name a run. `leave`: a line of a run is to get a workflow of its own. */
  what: 'start' | 'recheck' | 'leave';
  /** The workflow that may be looking after this call's effect is woken too. */
  callKey: string | null;
}

export async function nudgeAll(
  sql: Sql,
  calls: { taskId: string; key?: string }[],
  what: Nudge['what'],
): Promise<void> {
  const column = columnsOf(calls);
  await sql`
    insert into nudges (task_id, call_key, what)
    select *, ${what} from unnest(${column('taskId')}::text[], ${column('key')}::text[])`;
}

export const nudge = (sql: Sql, taskId: string, what: Nudge['what'], key?: string): Promise<void> =>
  nudgeAll(sql, [{ taskId, key }], what);

/** Leaves the nudges that wake a run's line to `gatherNudges`. */
export const dueNudges = (sql: Sql, count: number): Promise<Nudge[]> =>
  sql`
    select * from nudges where what <> 'recheck' or (select true from run_lines where task_id = nudges.task_id) is null
    order by id limit ${count}`;

export async function hasStarted(sql: Sql, taskId: string): Promise<boolean> {
  return (await sql<Nudge>`select id from nudges where task_id = ${taskId} and what = 'start'`).length === 0;
}

export async function markNudged(sql: Sql, id: string): Promise<void> {
  await sql`delete from nudges where id = ${id}`;
}
