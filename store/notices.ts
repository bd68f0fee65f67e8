// What each hook has yet to be told. Every hook has its own rows, so none repeats or waits because of another.
import type { TaskEvent } from '../protocol/events.js';
import { columnsOf, json, type Sql } from './database.js';

export interface Notice {
  hook: string;
  event: TaskEvent;
  topic?: string;
  /** The shortest time until the notice is due. */
  afterMs: number;
  /** The longest time until the notice is due, however recently its topic was posted. */
  withinMs: number;
}

const requestToSee = (event: TaskEvent): string | null =>
  'request' in event && event.type !== 'request.closed' ? event.request.id : null;

export async function addNotices(sql: Sql, notices: Notice[]): Promise<void> {
  if (notices.length === 0) return;
  const column = columnsOf(notices);
  const events = column('event');
  await sql`
    insert into notices (hook, event_id, event, topic, request_id, due_at)
    select hook, event_id, event, topic, request_id,
      least(greatest(now() + after_ms * interval '1 ms', next_at), now() + within_ms * interval '1 ms')
    from unnest(${column('hook')}::text[], ${events.map(({ id }) => id)}::uuid[], ${events.map(json)}::json[],
      ${column('topic')}::text[], ${events.map(requestToSee)}::text[], ${column('afterMs')}::float8[],
      ${column('withinMs')}::float8[]) as given (hook, event_id, event, topic, request_id, after_ms, within_ms)
      left join topics using (hook, topic)
    on conflict do nothing`;
}

/** Takes due notices for a while, so that each has one sender at a time and a crashed sender's come back. */
export async function leaseNotices(sql: Sql, hook: string, count: number, leaseMs: number): Promise<TaskEvent[]> {
  const rows = await sql<{ event: TaskEvent }>`-- replan
    update notices set due_at = now() + ${leaseMs} * interval '1 ms'
    where ctid = any(array(
      select ctid from notices where hook = ${hook} and due_at <= now() order by due_at limit ${count} for update skip locked
    )) returning event`;
  return inOrder(rows).map(({ event }) => event);
}

const inOrder = <Row extends { event: TaskEvent }>(rows: Row[]): Row[] =>
  rows.sort((a, b) => Date.parse(a.event.at) - Date.parse(b.event.at));

export async function deleteNotices(sql: Sql, hook: string, events: TaskEvent[]): Promise<void> {
  if (events.length === 0) return;
  await sql`-- replan
    delete from notices where hook = ${hook} and event_id = any(${events.map(({ id }) => id)})`;
}

/** The waits double from a second to an hour. Returns the IDs of the events that have now failed `most` times. */
export async function postponeNotices(sql: Sql, hook: string, events: TaskEvent[], most: number): Promise<string[]> {
  const rows = await sql<{ eventId: string }>`-- replan
    with postponed as (
      update notices set failures = failures + 1, due_at = now() + least(2 ^ failures, 3600) * interval '1 s'
      where hook = ${hook} and event_id = any(${events.map(({ id }) => id)}) returning event_id, failures
    )
    select event_id from postponed where failures >= ${most}`;
  return rows.map(({ eventId }) => eventId);
}

/**
 * If a topic is due and the hook is free, this keeps other workers from the hook for `leaseMs`, and gives the topic.
 * What comes up on that topic from now on waits as long as the topic has been going: from 1 to 15 minutes.
 */
export async function takeTopic(sql: Sql, hook: string, leaseMs: number): Promise<string | undefined> {
  const [taken] = await sql<{ topic: string }>`
    with due as (
      select topic from notices where hook = ${hook} and due_at <= now() order by due_at limit 1
    ), leased as (
      update hooks set free_at = now() + ${leaseMs} * interval '1 ms' from due
      where name = ${hook} and free_at <= now() returning topic
    )
    insert into topics select ${hook}, topic, now(), now() + interval '1 min' from leased
    on conflict (hook, topic) do update set next_at = greatest(excluded.next_at, now() + least(now() - topics.began_at, '15 min'))
    returning topic`;
  return taken?.topic;
}

export async function freeHook(sql: Sql, hook: string, afterMs: number): Promise<void> {
  await sql`update hooks set free_at = now() + ${afterMs} * interval '1 ms' where name = ${hook}`;
}

interface OnTopic {
  event: TaskEvent;
  due: boolean;
  /** The event asks people to look at a request that has closed since. */
  moot: boolean;
}

/** A topic's notices, oldest first, including those that are not due yet. */
export async function noticesOn(sql: Sql, hook: string, topic: string, count: number): Promise<OnTopic[]> {
  const rows = await sql<OnTopic>`-- replan
    select event, due_at <= now() as due, exists (select from requests where id = request_id and outcome is not null offset 0) as moot
    from notices where hook = ${hook} and topic = ${topic} order by due_at limit ${count}`;
  return inOrder(rows);
}

interface GoneHook {
  name: string;
  listedWith: string[];
  /** No worker has had the hook for three days. */
  forGood: boolean;
}

/** Notes that a worker has these hooks, and forgets quiet topics. Returns the hooks that no worker has had for a minute. */
export function seeHooks(sql: Sql, names: string[]): Promise<GoneHook[]> {
  return sql<GoneHook>`
    with seen as (
      insert into hooks (name, listed_with, seen_at) select name, ${names}, now() from unnest(${names}::text[]) as name order by 1
      on conflict (name) do update set (listed_with, seen_at) = (excluded.listed_with, now())
    ), quiet as (
      delete from topics where next_at < now() - interval '15 min'
    )
    select name, listed_with, seen_at < now() - interval '3 days' as for_good from hooks
    where name <> all(${names}) and seen_at < now() - interval '1 min'`;
}

/** Removes some of what a hook is owed, and forgets the hook once it is owed nothing. */
export async function takeOwed(sql: Sql, hook: string, count: number): Promise<TaskEvent[]> {
  const rows = await sql<{ event: TaskEvent }>`
    with forgotten as (delete from hooks where name = ${hook} and not exists (select from notices where hook = name))
    delete from notices where ctid = any(array(select ctid from notices where hook = ${hook} limit ${count} for update skip locked))
    returning event`;
  return rows.map(({ event }) => event);
}

export interface Backlog {
  hook: string;
  count: number;
  failures: number;
}

/** By hook, the notices that have failed, or that nobody has tried for minutes after they came due. */
export function backlogs(sql: Sql): Promise<Backlog[]> {
  return sql<Backlog>`
    select hook, count(*)::int, max(failures) as failures
    from notices where failures > 0 or due_at < now() - interval '5 min' group by hook order by hook`;
}
