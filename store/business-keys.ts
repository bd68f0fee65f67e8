// What a tenant's business key has been through. Keys are compared as the database folds them.
import type { CallResult } from '../protocol/task.js';
import { fromRow, only, type Sql } from './database.js';
import type { LedgerRow } from './ledger.js';
import type { Locked } from './tasks.js';

export type Holder = Pick<LedgerRow, 'key' | 'taskId' | 'tool' | 'args' | 'argsHash' | 'state'>;

export interface KeyHistory {
  /** The effect that holds it. Where release 1 left several, one in doubt comes first. */
  holder?: Holder;
  /** The latest of each. */
  rejection?: { requestId: string; name: string; reason: string | null };
  release?: { taskId: string; releasedAt: Date; returned: boolean; reason: string | null };
}

/** The key's lock lasts to the end of the transaction, so a claim can follow. */
export async function lockBusinessKey({ sql, task }: Locked, businessKey: string | null): Promise<KeyHistory> {
  if (businessKey === null) return {};
  await sql`select pg_advisory_xact_lock(hashtextextended(${`key ${task.tenant} `} || folded(${businessKey}), 0))`;
  const rows = await sql<Record<keyof KeyHistory, object | null>>`
    select (
      select to_json(holder) from (
        select key, task_id, tool, args, args_hash, state from effects
        where tenant = ${task.tenant} and folded_key = folded(${businessKey})
          and state in ('in_flight', 'unknown', 'applied')
        order by state = 'applied', business_key <> ${businessKey}, contradicted limit 1
      ) as holder
    ) as holder, (
      select to_json(rejection) from (
        select request_id, name, reason
        from calls join tasks on tasks.id = calls.task_id
          join requests on requests.task_id = tasks.id and topic = key and kind = 'approval' and outcome = 'reject'
          join decisions on request_id = requests.id and verdict = 'reject'
        where status = 'rejected' and folded(business_key) = folded(${businessKey}) and tenant = ${task.tenant}
        order by decisions.id desc limit 1
      ) as rejection
    ) as rejection, (
      select to_json(release) from (
        select task_id, created_at as released_at, detail as reason,
          bool_or(event <> 'released') over () as returned
        from effects join attempts using (key)
        where tenant = ${task.tenant} and folded_key = folded(${businessKey}) and state = 'released'
          and event in ('released', 'returned', 'undone')
        order by attempts.id desc limit 1
      ) as release
    ) as release`;
  return Object.fromEntries(Object.entries(only(rows)).flatMap(([part, row]) => (row ? [[part, fromRow(row)]] : [])));
}

export async function resultOf(sql: Sql, key: string): Promise<CallResult> {
  const rows = await sql<{ detail: CallResult }>`
    select detail from attempts where key = ${key} and event = 'applied' order by id limit 1`;
  return only(rows).detail;
}
