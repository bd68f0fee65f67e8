// For the test kit, which cannot move the database's clock, and so moves the rows that are measured against it.

import { only, type Sql } from './database.js';
import { ageSends } from './ledger.js';
import type { Watch } from './watches.js';

/** Brings due dates and the ends of mandates forward, moves payments back through their windows, and wakes held calls. */
export async function ageControls(sql: Sql, byMs: number): Promise<void> {
  await ageSends(sql, byMs);
  await sql`
    update mandates set until_at = until_at - span, warn_at = warn_at - span
    from (select ${byMs} * interval '1 ms' as span) as passed where ended_at is null`;
  await sql`
    with skipped as (
      update calls set skipped_ms = skipped_ms + ${byMs} where mutating and status is null returning task_id, line
    )
    insert into nudges (task_id, what) select distinct task_id, 'recheck' from skipped where line is not null`;
}

/** Moves every watch as if its effect had been sent `byMs` earlier. Returns the database's time. */
export async function ageWatches(sql: Sql, byMs: number): Promise<Date> {
  const rows = await sql<{ now: Date }>`
    with aged as (
      update watches set (accepted_at, until_at, due_at, failing_at) = (
        select accepted_at - span, until_at - span, greatest(due_at - span, date_trunc('ms', now())), failing_at - span
        from (select ${byMs} * interval '1 ms' as span) as passed)
    )
    select now()`;
  return only(rows).now;
}

export async function anyDueBy(sql: Sql, time: Date): Promise<boolean> {
  return (await sql<Watch>`select due_at from watches where due_at <= ${time} limit 1`).length > 0;
}
