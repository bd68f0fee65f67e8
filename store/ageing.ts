// For the test kit, which cannot move the database's clock, and so moves the rows that are measured against it.
import type { Sql } from './database.js';
import { ageSends } from './ledger.js';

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
