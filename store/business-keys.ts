// What a tenant's business key has been through. Keys are compared as the database folds them.
import { fromRow, only } from './database.js';
import type { LedgerRow } from './ledger.js';
import type { Locked } from './tasks.js';

export type Holder = Pick<LedgerRow, 'key' | 'taskId' | 'tool' | 'args' | 'argsHash' | 'state' | 'terms'> & {
  /** Its task's effects are being undone. */
  undoing: boolean;
};

export interface KeyHistory {
  /** The effect that holds it. Where release 1 left several, one in doubt comes first. */
  holder?: Holder;
  /** The latest of each. */
  rejection?: { requestId: string; name: string; reason: string | null };
  release?: { taskId: string; releasedAt: Date; returned: boolean; contradicted: boolean; reason: string | null };
}

/** The key's lock lasts to the end of the transaction, so a claim can follow. */
export async function lockBusinessKey({ sql, task }: Locked, businessKey: string | null): Promise<KeyHistory> {
  if (businessKey === null) return {};
  const locking = sql`select pg_advisory_xact_lock(hashtextextended(${`key ${task.tenant} `} || folded(${businessKey}), 0))`;
  const reading = sql<Record<keyof KeyHistory, object | null>>`
    select (
      select to_json(holder) from (
        select key, task_id, tool, args, args_hash, state, terms,
          exists (select from undos where task_id = effects.task_id and ended_at is null) as undoing
        from effects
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
          bool_or(event <> 'released') over () as returned, bool_or(contradicted) over () as contradicted
        from effects join attempts using (key)
        where tenant = ${task.tenant} and folded_key = folded(${businessKey}) and state = 'released'
          and event in ('released', 'returned', 'undone')
        order by attempts.id desc limit 1
      ) as release
    ) as release`;
  const [, rows] = await Promise.all([locking, reading]);
  return Object.fromEntries(Object.entries(only(rows)).flatMap(([part, row]) => (row ? [[part, fromRow(row)]] : [])));
}

/** A repeatable call has no key, so its arguments stand for one: from a return until the same is sent again. */
export async function historyOfRepeat({ sql, task }: Locked, tool: string, argsHash: string): Promise<KeyHistory> {
  const [release] = await sql<NonNullable<KeyHistory['release']>>`
    select task_id, created_at as released_at, detail as reason, true as returned, contradicted
    from effects join attempts using (key)
    where tenant = ${task.tenant} and args_hash = ${argsHash} and state = 'released' and tool = ${tool}
      and event in ('returned', 'undone') and not exists (
        select from effects as later
        where later.tool = ${tool} and later.first_sent_at > created_at and later.tenant = ${task.tenant}
          and later.args_hash = ${argsHash} and later.state = 'applied')
    order by attempts.id desc limit 1`;
  return { release };
}
