// Breakers, and the lines that held calls stand in.

import type { RequestKind } from '../protocol/request.js';
import type { Hold } from '../protocol/task.js';
import { fromRow, only, type Sql } from './database.js';
import type { Freeze } from './freezes.js';

interface Breaker {
  /** First sends in a row that ended unknown. */
  unknowns: number;
  /** When the next call is let through. */
  probeAt: Date;
}

export interface Obstacles {
  freeze?: Freeze;
  breaker?: Breaker;
  now: Date;
}

/** In a transaction, no freeze can be set and no probe taken from here to its end. */
export async function obstaclesTo(sql: Sql, tenant: string, tool: string): Promise<Obstacles> {
  const { freeze, breaker, now } = only(
    await sql<{ freeze: object | null; breaker: object | null; now: Date }>`
      select (select to_json(found) from freeze_over(${tenant}, ${tool}) as found) as "freeze",
        (select to_json(breakers) from breakers where tenant = ${tenant} and tool = ${tool} for no key update) as breaker,
        clock_timestamp() as now`,
  );
  return { now, ...(freeze && { freeze: fromRow(freeze) }), ...(breaker && { breaker: fromRow(breaker) }) };
}

/** Any definite answer of a provider shows that it is back. */
export async function clearBreakers(sql: Sql, effectKeys: string[]): Promise<void> {
  await sql`delete from breakers where (tenant, tool) in (select tenant, tool from effects where key = any(${effectKeys}))`;
}

/**
 * Counts towards the tool's breaker. Must run before the attempt is logged, since only an effect's first unknown
 * counts.
 */
export async function countUnknown(sql: Sql, key: string): Promise<void> {
  await sql`
    insert into breakers as breaker (tenant, tool, probe_at)
    select tenant, tool, next_probe(clock_timestamp()) from effects
    where key = ${key} and state = 'in_flight'
      and not exists (select from attempts where key = ${key} and event = 'unknown')
    on conflict (tenant, tool) do update set unknowns = breaker.unknowns + 1, probe_at = next_probe(breaker.since)`;
}

export async function takeProbe(sql: Sql, tenant: string, tool: string): Promise<void> {
  await sql`update breakers set probe_at = next_probe(since) where tenant = ${tenant} and tool = ${tool}`;
}

/** So many of a line are always summed, so that a call in a short line is told all that is ahead of it. */
const SUMMED_IN_FULL = 100;

/**
 * The sum of the calls that stand in a line before the call `key`, or of all for a call that has no place yet. A long line
 * is summed only until that exceeds `room`, since a run would otherwise read all of it for each of its groups.
 */
export async function amountAhead(
  sql: Sql,
  line: string,
  { key = '', except = [], room }: { key?: string; except?: string[]; room?: string } = {},
): Promise<string> {
  const rows = await sql<{ value: string }>`-- replan
    with own as (select coalesce((select held_at from calls where key = ${key}), 'infinity') as place),
    ahead as not materialized (
      select row_number() over front as place, sum((amount ->> 'value')::numeric) over front as total from calls
      where line = ${line} and status is null and key <> all(${except}) and held_at <= (select place from own)
        and (held_at, key) < ((select place from own), ${key})
      window front as (order by held_at rows unbounded preceding)
    )
    select coalesce(
      (select total from ahead where place >= ${SUMMED_IN_FULL} and total > ${room}::numeric limit 1),
      (select max(total) from ahead), 0
    ) as value`;
  return only(rows).value;
}

/** Some of the lines in which a call sleeps. A due date needs no waking, since it has a timer. */
export async function linesToCheck(sql: Sql, count: number): Promise<string[]> {
  const rows = await sql<{ line: string }>`
    select line from calls
    where line is not null and status is null and line not like '["not_before"%'
      and (woken_at is null or woken_at < now() - interval '5 min')
    group by line order by random() limit ${count}`;
  return rows.map(({ line }) => line);
}

export interface Waking {
  /** How many calls from the front of the line, including those woken already. */
  first?: number;
  /** Calls from the front of the line, for as long as their sum stays within this decimal. */
  upTo?: string;
  /** Only the calls that have slept at least this long. */
  asleepMs?: number;
}

/** Takes calls to wake. One that is still in line five minutes later comes up again, since its signal may be lost. */
export function takeFromLine(
  sql: Sql,
  line: string,
  { first, upTo, asleepMs = 0 }: Waking,
  count: number,
): Promise<{ taskId: string; key: string }[]> {
  return sql`-- replan
    with sleepers as (
      select key, held_at from calls
      where line = ${line} and status is null and (woken_at is null or woken_at < now() - interval '5 min')
        and delayed_at <= now() - ${asleepMs} * interval '1 ms'
      order by held_at limit ${count}
    ), standing as (
      select key, row_number() over front as place, sum((amount ->> 'value')::numeric) over front as total
      from calls where line = ${line} and status is null and held_at <= (select max(held_at) from sleepers)
      window front as (order by held_at, key)
    )
    update calls set woken_at = now() where key in (
      select key from calls
      where (woken_at is null or woken_at < now() - interval '5 min') and line = ${line} and key = any(array(
        select key from standing where coalesce(place <= ${first}::int, true) and coalesce(total <= ${upTo}::numeric, true)
        intersect select key from sleepers
      ))
      order by held_at for no key update skip locked
    ) returning task_id, key`;
}

/** A page of the calls that are held, or wait behind another. */
export function heldCalls(sql: Sql, afterKey: string, count: number): Promise<{ taskId: string; key: string }[]> {
  return sql`
    select task_id, key from calls where status is null and delay ->> 'status' in ('held', 'blocked') and key > ${afterKey}
    order by key limit ${count}`;
}

export interface HeldLine {
  line: string;
  hold: Hold;
  count: number;
  /** Why the call at the front of the line is held. */
  detail: string;
  oldestSeconds: number;
}

export function heldLines(sql: Sql): Promise<HeldLine[]> {
  return sql<HeldLine>`
    select line, line::json ->> 0 as hold, count(*)::int, (array_agg(delay ->> 'detail' order by held_at))[1] as detail,
      extract(epoch from now() - min(held_at))::int as oldest_seconds
    from calls where line is not null and status is null group by line order by line`;
}

export interface Backlog {
  /** A request's kind, an effect's state, or a hold. */
  name: RequestKind | 'in_flight' | 'unknown' | Hold;
  count: number;
  oldestSeconds: number;
}

/** Open requests, effects in doubt and held calls, across the deployment. */
export function loadBacklog(sql: Sql): Promise<Backlog[]> {
  return sql<Backlog>`
    select name, count(*)::int, extract(epoch from now() - min(since))::int as oldest_seconds from (
      select kind as name, opened_at as since from requests where outcome is null
      union all
      select state, first_sent_at from effects where state in ('in_flight', 'unknown')
      union all
      select line::json ->> 0, held_at from calls where line is not null and status is null
    ) as backlog group by name`;
}
