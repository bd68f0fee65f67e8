import type { CallFacts, EventDetails, TaskEvent } from '../protocol/events.js';
import { tenantOf } from '../protocol/ids.js';
import type { TaskError } from '../protocol/task.js';
import { columnsOf, json, type Sql } from './database.js';

export interface Happening {
  taskId: string;
  details: EventDetails;
  /** An event dated in the future is delivered then, unless its request closes first. */
  at?: Date;
}

export async function publishAll(sql: Sql, events: Happening[]): Promise<void> {
  const column = columnsOf(events);
  const requestIds = events.map(({ details }) => ('request' in details ? details.request.id : null));
  await sql`
    with dated as (
      select task_id, request_id, details, coalesce(at, clock_timestamp()) as at
      from unnest(${column('taskId')}::text[], ${requestIds}::text[], ${column('details').map(json)}::json[],
        ${column('at')}::timestamptz[]) as event (task_id, request_id, details, at)
    )
    insert into events (task_id, request_id, details, happens_at, due_at) select *, at from dated`;
}

export const publish = (sql: Sql, taskId: string, details: EventDetails): Promise<void> =>
  publishAll(sql, [{ taskId, details }]);

type WithoutFacts<Details> = Details extends CallFacts ? Omit<Details, keyof CallFacts> : never;

/** For an event about a call, which gets that call's facts. No text in it may hold a NUL. */
export async function publishAbout(sql: Sql, key: string, details: WithoutFacts<EventDetails>): Promise<void> {
  await sql`
    insert into events (task_id, details, happens_at, due_at)
    select task_id, (call_facts(calls) || ${json(details)})::json, at, at from calls, clock_timestamp() as at where key = ${key}`;
}

/** For what belongs to no task. */
export async function publishForTenant(sql: Sql, tenant: string, details: EventDetails): Promise<void> {
  await sql`
    insert into events (tenant, details, happens_at, due_at)
    values (${tenant}, ${json(details)}, clock_timestamp(), clock_timestamp())`;
}

/** For tasks that will never be admitted, and so have no row to give their tenant. */
export async function publishUnadmitted(sql: Sql, taskIds: string[], error: TaskError): Promise<void> {
  await sql`
    insert into events (task_id, tenant, details, happens_at, due_at)
    select *, ${json({ type: 'task.failed', error })}, clock_timestamp(), clock_timestamp()
    from unnest(${taskIds}::text[], ${taskIds.map(tenantOf)}::text[])`;
}

export interface Delivery {
  event: TaskEvent;
  tries: number;
}

/** Takes due events for a while, so that each has one sender at a time and a crashed sender's come back. */
export async function leaseEvents(sql: Sql, count: number, leaseMs: number): Promise<Delivery[]> {
  type Row = { id: string; taskId: string; tenant: string; details: EventDetails; happensAt: Date; tries: number };
  const rows = await sql<Row>`
    with leased as (
      update events set due_at = now() + ${leaseMs} * interval '1 ms', tries = tries + 1
      where id in (select id from events where due_at <= now() order by due_at limit ${count} for update skip locked)
      returning id, task_id, tenant, details, happens_at, tries
    )
    select leased.id, coalesce(task_id, '') as task_id, coalesce(tasks.tenant, leased.tenant) as tenant, details,
      happens_at, tries
    from leased left join tasks on tasks.id = task_id order by happens_at`;
  return rows.map(({ id, taskId, tenant, details, happensAt, tries }) => ({
    event: { id, at: happensAt.toISOString(), taskId, tenant, ...details },
    tries,
  }));
}

export async function postponeEvent(sql: Sql, id: string, afterMs: number): Promise<void> {
  await sql`update events set due_at = now() + ${afterMs} * interval '1 ms' where id = ${id}`;
}

export async function deleteEvents(sql: Sql, ids: string[]): Promise<void> {
  await sql`delete from events where id = any(${ids})`;
}
