// A signed list between its arrival and its receipts. Each entry is a delivery, so the gate waits for it as for a
// single decision.
import type { ListEntry } from '../protocol/decision.js';
import type { Receipt } from '../protocol/request.js';
import { type Database, json, only, type Sql } from './database.js';
import type { Unjudged } from './deliveries.js';

interface NewList {
  tenant: string;
  sentBy: string;
  jws: string;
  entries: ListEntry[];
}

/**
 * Delivers each entry that names a request of the tenant, and of `subject` if there is one. Undefined if none does.
 * The tasks' locks order each with a claim, and with any other decision.
 */
export function addList(database: Database, list: NewList, subject?: string): Promise<string | undefined> {
  const { tenant, sentBy, jws, entries } = list;
  return database.transaction(async (sql) => {
    // An entry is never overdue, since no signal is sent for it: workers look for lists themselves.
    const [added] = await sql<{ id: string }>`-- replan
      with locked as (
        select task_id, request_id, place
        from unnest(${entries.map(({ request }) => request)}::text[]) with ordinality as given (request_id, place)
          join requests on requests.id = request_id join tasks on tasks.id = task_id
        where tenant = ${tenant} and coalesce(subject = ${subject}, true) order by tasks.id for no key update of tasks
      ), list as (
        insert into decision_lists (tenant, sent_by, jws, count, entries)
        select ${tenant}, ${sentBy}, ${jws}, ${entries.length}, ${json(entries)} where exists (select from locked) returning id
      ), delivered as (
        insert into deliveries (task_id, request_id, list_id, place, touched_at)
        select task_id, request_id, id, place - 1, 'infinity' from locked, list order by place
      )
      select id from list`;
    return added?.id;
  });
}

/** The lists that are not wholly judged, oldest first. Also drops the old lists that no decision needs. */
export async function openLists(sql: Sql): Promise<string[]> {
  const rows = await sql<{ id: string }>`
    with dropped as (delete from decision_lists where not kept and entries is null and created_at < now() - interval '1 h')
    select id from decision_lists where not kept and entries is not null order by created_at`;
  return rows.map(({ id }) => id);
}

/** Undefined once the list is wholly judged. */
export async function readList(sql: Sql, id: string): Promise<Omit<NewList, 'sentBy'> | undefined> {
  const [list] = await sql<Omit<NewList, 'sentBy' | 'entries'> & { entries: string }>`
    select tenant, jws, entries from decision_lists where id = ${id} and entries is not null`;
  return list && { ...list, entries: JSON.parse(list.entries) };
}

export function unjudgedIn(sql: Sql, id: string): Promise<Unjudged[]> {
  return sql`-- replan
    select id, task_id, request_id, jws, list_id, place from deliveries where list_id = ${id} and receipt is null order by id`;
}

/**
 * Marks a list as judged if all of it is, and then has the workflows of the requests that it closed woken. Waking them
 * any sooner would have their payments compete with the judging, for which the signer waits. `evenIfOpen` is for a list
 * of which a part cannot be judged yet. Only a task's own workflow waits for an approval, so that needs no call's key.
 */
export async function concludeList(sql: Sql, id: string, evenIfOpen: boolean): Promise<void> {
  // After an hour some deliveries may be gone, and cannot show whether a decision needs the list, so such a list is
  // kept.
  await sql`-- replan
    with open as (
      select from deliveries where list_id = ${id} and receipt is null limit 1
    ), concluded as (
      update decision_lists set entries = null, kept = exists (
        select from deliveries where list_id = ${id}
          and exists (select from decisions where task_id = deliveries.task_id and list_id = ${id} offset 0)
      ) or created_at < now() - interval '1 h'
      where id = ${id} and entries is not null and not exists (select from open) returning id
    )
    insert into nudges (task_id, what, call_key)
    select task_id, 'recheck', (select topic from requests where id = request_id and kind <> 'approval') from deliveries
    where list_id = ${id} and receipt ->> 'counted' = 'true' and receipt ->> 'closed' = 'true'
      and (exists (select from concluded) or ${evenIfOpen} and exists (select from open))
    order by id`;
}

export async function judgedAmong(sql: Sql, ids: string[]): Promise<string[]> {
  const rows = await sql<{ id: string }>`select id from decision_lists where id = any(${ids}) and entries is null`;
  return rows.map(({ id }) => id);
}

/** Finds a list only for the hour in which all its receipts are kept. */
export async function findList(
  sql: Sql,
  id: string,
): Promise<(Pick<NewList, 'tenant' | 'sentBy'> & { count: number }) | undefined> {
  const [list] = await sql<Pick<NewList, 'tenant' | 'sentBy'> & { count: number }>`
    select tenant, sent_by, count from decision_lists where id = ${id} and created_at > now() - interval '1 h'`;
  return list;
}

/**
 * Each receipt once, with the places of the entries that got it. The entries that are not judged yet have a null
 * receipt.
 */
export async function receiptsIn(sql: Sql, id: string): Promise<{ receipt: Receipt | null; places: number[] }[]> {
  const rows = await sql<{ groups: { receipt: Receipt | null; places: number[] }[] | null }>`-- replan
    select json_agg(alike) as groups from (
      select receipt::text::json, json_agg(place order by place) as places from deliveries where list_id = ${id}
      group by receipt::text order by min(place)
    ) as alike`;
  return only(rows).groups ?? [];
}
