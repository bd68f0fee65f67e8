// Notices that a ledger has gone back in time. `forgotten.ts` enters again what it lost.

import { CountersignError } from '../protocol/errors.js';
import type { Mark, Send } from '../protocol/witness.js';
import { json, only, type Sql } from './database.js';

/** The claims and stops that the ledger does not have. */
export async function missingFrom<Each extends Mark>(sql: Sql, marks: Each[]): Promise<Each[]> {
  if (marks.length === 0) return [];
  const listed = marks.map(({ key, fence, isStop }, place) => ({ place, key, fence, stop: isStop }));
  const rows = await sql<{ place: number }>`
    select place
    from json_to_recordset(${json(listed)}) as mark (place int, key text, fence int, stop boolean)
    where fence > coalesce(case when stop then (select fence from stops where key = mark.key)
      else (select fence from effects where key = mark.key) end, 0)
    order by place`;
  return rows.flatMap(({ place }) => marks[place] ?? []);
}

/**
 * What has become of a worker's claim. `reissued`: the ledger lost it and has given its fence to another claim, so that
 * the witness's marks show no loss.
 */
export type Fate = 'latest' | 'superseded' | 'lost' | 'reissued';

type Claim = Mark & { sentAt: Date; stub: boolean };

function fateOf({ fence, sentAt }: Send, latest: Claim | undefined): Fate {
  if (!latest || latest.fence < fence) return 'lost';
  if (latest.fence > fence) return 'superseded';
  if (latest.sentAt.toISOString() !== sentAt) return 'reissued';
  return latest.stub ? 'lost' : 'latest';
}

export async function fatesOf(sql: Sql, sends: Send[]): Promise<Map<Send, Fate>> {
  const rows = await sql<Claim>`
    select key, fence, sent_at, stub from effects where key = any(${sends.map(({ key }) => key)})`;
  const latest = new Map(rows.map((row) => [row.key, row]));
  return new Map(sends.map((send) => [send, fateOf(send, latest.get(send.key))]));
}

/** The ID of the freeze that was set for a loss, until `recover` has run. */
export async function unrecoveredLoss(sql: Sql): Promise<string | undefined> {
  return (await sql<{ id: string }>`select id from freezes where loss and recovered_at is null`)[0]?.id;
}

/**
 * The database's incarnation, unless it has been compared with the witness. It changes whenever the ledger may have gone
 * back in time: with another server or a restart, when a standby is promoted, and when a restore makes the tables anew.
 */
export async function newIncarnation(sql: Sql): Promise<string | undefined> {
  const rows = await sql<{ incarnation: string }>`
    select incarnation
    from deployment, concat_ws(' ', extract(epoch from pg_postmaster_start_time()), pg_is_in_recovery(),
      (select oid from pg_database where datname = current_database()), 'effects'::regclass::oid) as incarnation
    where incarnation is distinct from compared_incarnation`;
  return rows[0]?.incarnation;
}

export async function markCompared(sql: Sql, incarnation: string): Promise<void> {
  await sql`update deployment set compared_incarnation = ${incarnation}`;
}

/** Must run in the transaction that makes the next mark, so that no failover comes between the check and the mark. */
export async function hasUnnoticedLoss(sql: Sql, witnessed: Mark[]): Promise<boolean> {
  return (await missingFrom(sql, witnessed)).length > 0 && !(await unrecoveredLoss(sql));
}

/**
 * Throws if the ledger has gone back in time. Whatever would vouch for the ledger, such as an export, calls this first.
 */
export async function checkWhole(sql: Sql, witnessed: Mark[] = []): Promise<void> {
  if ((await missingFrom(sql, witnessed)).length === 0 && !(await unrecoveredLoss(sql))) return;
  throw new CountersignError(
    'refused',
    'The database has gone back in time, and lacks sends or stops that were made. Run `countersign recover`.',
  );
}

/** The ledger is compared once more, since a failover during `recover` may have taken what that had entered. */
export async function markRecovered(sql: Sql): Promise<void> {
  await sql`
    with recovered as (update freezes set recovered_at = now() where loss and recovered_at is null)
    update deployment set compared_incarnation = null`;
}

/** When the ledger was last recovered from a loss. */
export async function lastRecovery(sql: Sql): Promise<Date> {
  return only(await sql<{ at: Date }>`select coalesce(max(recovered_at), 'epoch') as at from freezes`).at;
}

export async function runningTasks(sql: Sql): Promise<string[]> {
  return (await sql<{ id: string }>`select id from tasks where state = 'running'`).map(({ id }) => id);
}

export async function tasksWithOwnWorkflow(sql: Sql): Promise<string[]> {
  return (
    await sql<{ id: string }>`select id from tasks where state = 'running' and run is null and not unstarted`
  ).map(({ id }) => id);
}

export async function lostTasks(sql: Sql): Promise<number> {
  return only(
    await sql<{ count: number }>`select count(*)::int from tasks where state = 'running' and lost_at is not null`,
  ).count;
}

/** What each claim leaves with the witness, as the rows have it, and how long ago it was made. */
export async function sendsOf(sql: Sql, keys: string[]): Promise<(Send & { ageMs: number })[]> {
  const rows = await sql<Omit<Send, 'sentAt' | 'quietAt'> & { sentAt: Date; quietAt: Date; ageMs: number }>`
    select effects.key, fence, tasks.id as task_id, tasks.tenant, subject, agent, fingerprint, parent, step, calls.tool, label,
      calls.args_hash, effects.business_key, effects.business_keys, amount, effects.payee, effects.payee_id,
      effects.account, effects.undoes, mandate_id, sent_at, quiet_at,
      case when terms ->> 'settlement' is not null then json_build_object('settlement', terms -> 'settlement',
        'definition', definition, 'proposed', proposed, 'args', effects.args, 'preview', preview, 'input', input,
        'scopes', scopes, 'scheduledAt', scheduled_at) end as watched,
      greatest(extract(epoch from clock_timestamp() - sent_at) * 1000, 0)::float8 as age_ms
    from effects, lateral (select * from calls where key = effects.key offset 0) as calls,
      lateral (select * from tasks where id = effects.task_id offset 0) as tasks
    where effects.key = any(${keys}) order by array_position(${keys}, effects.key)`;
  return rows.map((send) => ({ ...send, sentAt: send.sentAt.toISOString(), quietAt: send.quietAt.toISOString() }));
}
