// The outbox of whatever stops money. The statement or transaction that makes a stop also writes its row.
import type { Mark, StopDetails, WitnessedStop } from '../protocol/witness.js';
import { json, type Sql } from './database.js';

export async function noteStop(sql: Sql, details: StopDetails, freezeId?: string): Promise<void> {
  await sql`insert into stops (details, freeze_id) values (${json(details)}, ${freezeId})`;
}

/** Notes a stop for each request that has just been rejected. */
export async function noteRejections(sql: Sql, requestIds: string[]): Promise<void> {
  await sql`
    insert into stops (details)
    select json_build_object('kind', 'rejection', 'of', kind, 'task', task_facts(tasks), 'requestId', requests.id,
      'reason', reason, 'at', clock_timestamp(),
      'name', coalesce((
        select name from decisions where request_id = requests.id and verdict = 'reject' order by id desc limit 1
      ), 'An approver'),
      'call', json_build_object('key', key, 'step', calls.step, 'tool', tool, 'label', label, 'argsHash', args_hash,
        'businessKey', business_key, 'businessKeys', business_keys, 'amount', amount, 'payee', payee,
        'payeeId', payee_id, 'account', account))
    from requests join tasks on tasks.id = requests.task_id join calls on key = topic where requests.id = any(${requestIds})`;
}

export async function anyUnwitnessed(sql: Sql): Promise<boolean> {
  return (await sql<Mark>`select key from stops where details is not null order by id limit 1`).length > 0;
}

/** Raising the fence is a fresh commit, so the witness's latest marks are the ledger's latest, however old the stops. */
export function takeUnwitnessed(sql: Sql, count: number): Promise<WitnessedStop[]> {
  return sql<WitnessedStop>`
    with taken as (
      update stops set fence = fence + 1
      where id in (select id from stops where details is not null order by id limit ${count} for update skip locked)
      returning id, key, fence, details
    )
    select key, fence, true as is_stop, details from taken order by id`;
}

export async function markWitnessed(sql: Sql, stops: Mark[]): Promise<void> {
  await sql`update stops set details = null where key = any(${stops.map(({ key }) => key)})`;
}

export async function hasStop(sql: Sql, { key }: Mark): Promise<boolean> {
  return (await sql<Mark>`select key from stops where key = ${key}`).length > 0;
}

/** Notes that the ledger has a forgotten stop again, or has done all that it can about the stop. */
export async function markEntered(sql: Sql, { key, fence }: Mark): Promise<void> {
  await sql`
    insert into stops (key, fence) values (${key}, ${fence})
    on conflict (key) do update set fence = greatest(stops.fence, excluded.fence)`;
}
