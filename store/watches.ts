// When each watched effect is next checked. A watch is a row, so it costs nothing between checks.
import type { Json } from '../protocol/json.js';
import type { CheckInput } from '../protocol/messages.js';
import { type Database, json, type Sql } from './database.js';
import { publishAbout } from './events.js';

export interface Watch {
  input: Json;
  acceptedAt: Date;
  /** For a pending effect, when it becomes overdue. For a settled effect, when the watch ends. */
  untilAt: Date;
  dueAt: Date;
  hints: number;
  /** Since when the effect's checks have failed, or a hint has waited for one. */
  failingAt: Date | null;
  lastError: string | null;
  overdue: boolean;
}

export const FIRST_CHECK_MS = 1000;

export async function beginWatch(sql: Sql, key: string, input: Json, expectWithinMs: number): Promise<void> {
  await sql`
    insert into watches (key, tool, input, until_at, due_at)
    select key, tool, ${json(input)}, now + ${expectWithinMs} * interval '1 ms', now + ${FIRST_CHECK_MS} * interval '1 ms'
    from effects, clock_timestamp() as now where key = ${key}`;
}

export async function watchSettled(sql: Sql, key: string, watchForMs: number): Promise<void> {
  await sql`
    update watches set until_at = clock_timestamp() + ${watchForMs} * interval '1 ms', overdue = false where key = ${key}`;
  if (watchForMs === 0) await sql`delete from watches where key = ${key} and hints = 0`;
}

export async function endWatch(sql: Sql, key: string): Promise<void> {
  await sql`delete from watches where key = ${key}`;
}

export async function findWatch(sql: Sql, key: string): Promise<Watch | undefined> {
  return (await sql<Watch>`select * from watches where key = ${key}`)[0];
}

/** Has an effect checked before all others, by making it due at `epoch`. A watch that has ended is started again. */
export async function hint(sql: Sql, key: string): Promise<void> {
  await sql`
    insert into watches (key, tool, input, accepted_at, until_at, due_at, hints, failing_at)
    select key, tool, input, first_sent_at, now(), 'epoch', 1, now()
    from effects join tasks on tasks.id = task_id where key = ${key}
    on conflict (key) do update
    set due_at = excluded.due_at, hints = watches.hints + 1, failing_at = coalesce(watches.failing_at, now())`;
}

/**
 * Sets the next check, no later than the end of the present wait. After that, a settled effect's watch ends with a
 * check that confirms it, or with failures that have been reported. If a hint has come since `seen` was read, the watch
 * stays due. Once checks work again, the effect can be reported as overdue again.
 */
export async function scheduleCheck(
  sql: Sql,
  key: string,
  seen: Watch,
  { afterMs, settled, error }: { afterMs: number; settled: boolean; error: string | null },
): Promise<void> {
  await sql`
    with ended as (
      delete from watches using effects
      where watches.key = ${key} and effects.key = ${key} and hints = ${seen.hints} and settlement = 'settled'
        and until_at <= clock_timestamp() and (${settled} or ${error !== null} and overdue and due_at > 'epoch')
      returning watches.key
    )
    update watches
    set due_at = case when hints <> ${seen.hints} then due_at else least(
        clock_timestamp() + ${afterMs} * interval '1 ms', case when until_at > clock_timestamp() then until_at end
      ) end,
      failing_at = case when ${error !== null} then coalesce(failing_at, clock_timestamp()) end, last_error = ${error},
      overdue = overdue and (${error !== null} or until_at <= clock_timestamp())
    where key = ${key} and not exists (select from ended)`;
}

/** The due watches, the longest due first. `ofThese` picks those of `tools`, or else those of all other tools. */
export function dueWatches(sql: Sql, tools: string[], ofThese: boolean, count: number): Promise<CheckInput['watches']> {
  return sql`
    select task_id, key, label from (
      select key from watches where due_at <= now() and (tool = any(${tools})) = ${ofThese} order by due_at limit ${count}
    ) as due join calls using (key)`;
}

/**
 * Raises `effect.overdue` once for an effect that is pending for too long, whose checks keep failing, or whose checks
 * no worker takes. A check that is about to run is waited for.
 */
export function reportOverdue(database: Database, stalledAfterMs: number, count: number): Promise<void> {
  return database.transaction(async (sql) => {
    const overdue = await sql<{ key: string; reason: string }>`
      with found as (
        select key, case
            when watches.last_error is not null then 'Its settlement cannot be checked: ' || watches.last_error
            when settlement = 'pending' and until_at < now() then 'It is still pending, later than its tool expects.'
            else 'Its check is due, and no worker has taken it.'
          end as reason
        from watches join effects using (key)
        where key = any(array(
            select key from watches where not overdue and until_at < now()
            union select key from watches where not overdue and failing_at is not null
            union select key from watches where due_at < now() - ${stalledAfterMs} * interval '1 ms' and due_at > 'epoch'
          )) and not overdue and (
            state = 'applied' and settlement = 'pending' and until_at < now()
              and (due_at > until_at or until_at < now() - interval '5 s')
            or failing_at < now() - least(${stalledAfterMs}, case when watches.last_error is not null
              then (terms -> 'settlement' ->> 'expectWithinMs')::float8 end) * interval '1 ms'
            or due_at < now() - ${stalledAfterMs} * interval '1 ms' and due_at > 'epoch')
        limit ${count} for no key update of watches skip locked
      ), marked as (
        update watches set overdue = true where key in (select key from found)
      )
      select key, reason from found`;
    for (const { key, reason } of overdue) await publishAbout(sql, key, { type: 'effect.overdue', reason });
  });
}
