// The part of a migration that SQL cannot do, such as to normalise. Each fill runs in its migration's transaction.

import { normalName } from '../protocol/names.js';
import type { RequestBody } from '../protocol/request.js';
import { saveKeys } from './business-keys.js';
import { json, type Sql } from './database.js';
import { fillNormalPayees } from './ledger.js';

const PAGE_SIZE = 10_000;

async function fillKeysAndPayees(sql: Sql): Promise<void> {
  type Row = {
    key: string;
    tenant: string;
    businessKey: string | null;
    payee: string | null;
    asked: RequestBody | null;
  };
  await sql`
    declare old_calls no scroll cursor for
    select key, tenant, business_key, payee, case when status is null then (
      select body from requests where task_id = tasks.id and topic = key and kind = 'approval'
        and not exists (select from effects where effects.key = calls.key and effects.state <> 'not_applied')
      order by number desc limit 1
    ) end as asked
    from calls join tasks on tasks.id = task_id where mutating`;
  for (let more = true; more; ) {
    const rows = await sql<Row>`fetch 10000 from old_calls`;
    await saveKeys(sql, rows);
    await fillNormalPayees(
      sql,
      rows.flatMap(({ key, payee }) => (payee === null ? [] : { key, name: normalName(payee) })),
    );
    // An unsent call had its payee only in its request, and SQL reads no field of JSON that holds a NUL.
    const unsent = rows.flatMap(({ key, asked }) => (asked?.payee ? { key, name: asked.payee } : []));
    await sql`
      update calls set payee = name
      from json_to_recordset(${json(unsent)}) as unsent (key text, name text) where calls.key = unsent.key`;
    more = rows.length === PAGE_SIZE;
  }
  await sql`close old_calls`;
}

/** PostgreSQL reads no field of JSON that holds a NUL anywhere, as arguments may. */
async function fillDueDates(sql: Sql): Promise<void> {
  const open = await sql<{ topic: string; body: RequestBody }>`select topic, body from requests where outcome is null`;
  const dated = open.flatMap(({ topic, body: { dueAt } }) => (dueAt ? { topic, due: dueAt } : []));
  await sql`update calls set due_at = due from json_to_recordset(${json(dated)}) as dated (topic text, due timestamptz) where key = topic`;
}

/** Each fill, by the name of the migration that it follows. */
export const FILLS: Record<string, (sql: Sql) => Promise<void>> = {
  '011_one_gate': fillKeysAndPayees,
  '012_rows_only': fillDueDates,
};
