// The part of a migration that SQL cannot do, because only TypeScript normalises. Each runs in its migration's transaction.
import { normalName } from '../protocol/names.js';
import { saveKeys } from './business-keys.js';
import type { Sql } from './database.js';
import { fillNormalPayees } from './ledger.js';

const PAGE_SIZE = 10_000;

async function fillKeysAndPayees(sql: Sql): Promise<void> {
  type Row = { key: string; tenant: string; businessKey: string | null; payee: string | null };
  await sql`
    declare old_calls no scroll cursor for
    select key, tenant, business_key, payee
    from calls join tasks on tasks.id = task_id where mutating`;
  for (let more = true; more; ) {
    const rows = await sql<Row>`fetch 10000 from old_calls`;
    await saveKeys(sql, rows);
    await fillNormalPayees(
      sql,
      rows.flatMap(({ key, payee }) => (payee === null ? [] : { key, name: normalName(payee) })),
    );
    more = rows.length === PAGE_SIZE;
  }
  await sql`close old_calls`;
}

/** By the name of the migration that each follows. */
export const FILLS: Record<string, (sql: Sql) => Promise<void>> = { '011_one_gate': fillKeysAndPayees };
