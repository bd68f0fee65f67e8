// Which calls share a business key, and what has become of each.
import type { JsonObject } from '../protocol/json.js';
import { caselessKey, normalKey } from '../protocol/names.js';
import { type AsRow, type Keyed, keysOf, type Particulars } from '../protocol/particulars.js';
import type { LedgerState } from '../protocol/task.js';
import { fromRow, json, type Sql } from './database.js';
import type { Terms } from './ledger.js';

export interface Rejection {
  requestId: string;
  name: string;
  reason: string | null;
  at: Date;
}

export interface Release {
  taskId: string;
  /** True if the bank sent the payment back, or it was undone. Otherwise a person released it. */
  returned: boolean;
  contradicted: boolean;
  reason: string | null;
  at: Date;
}

export interface Memory {
  rejection: Rejection | null;
  release: Release | null;
}

/** A call that has a wanted key, in any letter case. */
export interface Sharer extends AsRow<Particulars>, Memory {
  key: string;
  taskId: string;
  tenant: string;
  tool: string;
  args: JsonObject | null;
  argsHash: string;
  /** The state and the terms of the call's effect. */
  state: LedgerState | null;
  terms: Terms | null;
  /** Whether the effects of the call's task are being undone. */
  undoing: boolean;
  /** When the call was approved, if it may yet be sent under that approval. */
  signedAt: Date | null;
  /** When the call's latest approved request was opened. */
  askedAt: Date | null;
}

type Owner = AsRow<Keyed> & { tenant: string };

type Asker = Owner & { key?: string };

/** The askers' business keys, as the rows that `json_to_recordset` takes. */
const wantedBy = (askers: Asker[]): string | null =>
  json(
    askers.flatMap((asker) =>
      keysOf(asker).map((each) => ({ tenant: asker.tenant, caseless: caselessKey(each), asker: asker.key })),
    ),
  );

/**
 * Locks business keys to the end of the transaction. Every caller takes its locks in one order, so overlapping lists
 * cannot deadlock.
 */
export async function lockKeys(sql: Sql, owners: Owner[]): Promise<void> {
  await sql`
    insert into key_locks
    select distinct * from json_to_recordset(${wantedBy(owners)}) as wanted (tenant text, caseless text) order by 1, 2
    on conflict (tenant, caseless) do update set caseless = excluded.caseless where false`;
}

export async function lockKeysOf(sql: Sql, effectKeys: string[]): Promise<void> {
  await sql`
    insert into key_locks select distinct tenant, caseless from effect_keys where effect_key = any(${effectKeys}) order by 1, 2
    on conflict (tenant, caseless) do update set caseless = excluded.caseless where false`;
}

/** Gives each call these keys, in the place of any that it had. */
export async function saveKeys(sql: Sql, calls: (Owner & { key: string })[]): Promise<void> {
  const rows = calls.flatMap((call) =>
    keysOf(call).map((key) => ({
      effect_key: call.key,
      tenant: call.tenant,
      business_key: normalKey(key),
      caseless: caselessKey(key),
    })),
  );
  await Promise.all([
    sql`delete from effect_keys where effect_key = any(${calls.map(({ key }) => key)})`,
    sql`insert into effect_keys select * from json_populate_recordset(null::effect_keys, ${json(rows)})`,
  ]);
}

/** For each effect, the tasks of the other applied effects that have one of its business keys. */
export async function otherAppliedOnKeys(sql: Sql, effectKeys: string[]): Promise<string[][]> {
  const rows = await sql<{ taskIds: string[] }>`
    select array(
      select distinct task_id from effect_keys as own, lateral (
        select effect_key from effect_keys
        where caseless = own.caseless and tenant = own.tenant and business_key = own.business_key and effect_key <> wanted.key
        offset 0
      ) as shared, lateral (select task_id, state from effects where key = shared.effect_key offset 0) as effect
      where own.effect_key = wanted.key and state = 'applied' order by 1
    ) as task_ids
    from unnest(${effectKeys}::text[]) with ordinality as wanted (key, place) order by place`;
  return rows.map(({ taskIds }) => taskIds);
}

type Stored<Row> = Omit<Row, keyof Memory> & Record<keyof Memory, object | null>;

function withMemory<Row extends Memory>({ rejection, release, ...row }: Stored<Row>): Row {
  const dated = (part: object | null): object | null => {
    if (!part) return null;
    const { happenedAt, ...rest } = fromRow<{ happenedAt: Date }>(part);
    return { ...rest, at: happenedAt };
  };
  return { ...row, rejection: dated(rejection), release: dated(release) } as Row;
}

/**
 * The calls that share a business key with an asker. Leaves out each asker itself, and the calls that were never sent,
 * signed or rejected, since those bear on no other.
 */
export async function sharersOf(sql: Sql, askers: Asker[]): Promise<Sharer[]> {
  const rows = await sql<Stored<Sharer>>`
    select key, calls.task_id, tasks.tenant, calls.tool, calls.args, calls.args_hash, calls.business_key,
      calls.business_keys, amount, calls.payee, calls.payee_id, calls.account, effects.state, terms,
      exists (select from undos where task_id = calls.task_id and ended_at is null) as undoing,
      case when approvals.outcomes[1] = 'approve' and status is null and replays is null and tasks.state = 'running'
        and stop is null and coalesce(effects.state = 'not_applied', true) then approvals.closed_at end as signed_at,
      approvals.asked_at, coalesce(recovered_rejection, case when status = 'rejected' then (
        select to_json(rejection) from (
          select request_id, name, reason, decisions.created_at as happened_at
          from requests join decisions on decisions.task_id = calls.task_id and request_id = requests.id and verdict = 'reject'
          where requests.task_id = calls.task_id and topic = key and kind = 'approval' and outcome = 'reject'
          order by decisions.id desc limit 1
        ) as rejection
      ) end) as rejection, case when effects.state = 'released' then (
        select to_json(release) from (
          select calls.task_id, created_at as happened_at, detail as reason, contradicted,
            bool_or(event <> 'released') over () as returned
          from attempts where attempts.key = calls.key and event in ('released', 'returned', 'undone') order by id desc limit 1
        ) as release
      ) end as release
    from calls join tasks on tasks.id = task_id left join effects using (key), lateral (
      select array_agg(outcome order by number desc) as outcomes, max(closed_at) as closed_at,
        max(opened_at) filter (where outcome = 'approve') as asked_at
      from requests where task_id = calls.task_id and topic = key and kind = 'approval'
    ) as approvals
    where key = any(array(
        select effect_key from json_to_recordset(${wantedBy(askers)}) as wanted (tenant text, caseless text, asker text), lateral (
          select effect_key from effect_keys
          where tenant = wanted.tenant and caseless = wanted.caseless and effect_key is distinct from asker offset 0
        ) as found
      )) and (effects.state is not null or outcomes && array['approve', 'reject'] or recovered_rejection is not null)
    order by key`;
  return rows.map(withMemory<Sharer>);
}

/**
 * A repeatable call has no key, so its arguments stand for one. A rejection or a return of those arguments is
 * remembered until a call with them is applied.
 */
export async function memoryOfRepeat(sql: Sql, tenant: string, tool: string, argsHash: string): Promise<Memory> {
  const [row] = await sql<Stored<Memory>>`
    with rejection as (
      select request_id, name, reason, decisions.created_at as happened_at
      from calls join tasks on tasks.id = calls.task_id
        join requests on requests.task_id = tasks.id and topic = key and kind = 'approval' and outcome = 'reject'
        join decisions on decisions.task_id = tasks.id and request_id = requests.id and verdict = 'reject'
      where status = 'rejected' and business_key is null and args_hash = ${argsHash} and tool = ${tool} and tenant = ${tenant}
      order by decisions.id desc limit 1
    ), release as (
      select task_id, created_at as happened_at, detail as reason, true as returned, contradicted
      from effects join attempts using (key)
      where tenant = ${tenant} and args_hash = ${argsHash} and state = 'released' and tool = ${tool}
        and event in ('returned', 'undone')
      order by attempts.id desc limit 1
    )
    select (array_agg(memory order by happened_at desc) filter (where part = 'rejection'))[1] as rejection,
      (array_agg(memory) filter (where part = 'release'))[1] as release
    from (
      select 'rejection' as part, to_json(rejection) as memory, happened_at from rejection
      union all select 'rejection', recovered_rejection, (recovered_rejection ->> 'happened_at')::timestamptz
      from calls join tasks on tasks.id = task_id
      where recovered_rejection is not null and business_key is null and args_hash = ${argsHash} and tool = ${tool}
        and tenant = ${tenant}
      union all select 'release', to_json(release), happened_at from release
    ) as parts
    where not exists (
      select from effects where tool = ${tool} and first_sent_at > happened_at and tenant = ${tenant}
        and args_hash = ${argsHash} and state = 'applied')`;
  return withMemory<Memory>(row ?? { rejection: null, release: null });
}
