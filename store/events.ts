import type { CallFacts, EventDetails, TaskEvent } from '../protocol/events.js';
import { tenantOf } from '../protocol/ids.js';
import type { TaskError } from '../protocol/task.js';
import { oneCallOf } from '../protocol/work.js';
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

/** Publishes an event about a call, and adds the call's facts. No text in `details` may hold a NUL. */
export async function publishAbout(sql: Sql, key: string, details: WithoutFacts<EventDetails>): Promise<void> {
  await sql`
    insert into events (task_id, details, happens_at, due_at)
    select task_id, (call_facts(calls) || ${json(details)})::json, at, at from calls, clock_timestamp() as at where key = ${key}`;
}

/** Publishes an event that belongs to no task. */
export async function publishForTenant(sql: Sql, tenant: string, details: EventDetails): Promise<void> {
  await sql`
    insert into events (tenant, details, happens_at, due_at)
    values (${tenant}, ${json(details)}, clock_timestamp(), clock_timestamp())`;
}

/** Publishes `task.failed` for tasks that will never be admitted, and so have no row to give their tenant. */
export async function publishUnadmitted(sql: Sql, taskIds: string[], error: TaskError): Promise<void> {
  await sql`
    insert into events (task_id, tenant, details, happens_at, due_at)
    select *, ${json({ type: 'task.failed', error })}, clock_timestamp(), clock_timestamp()
    from unnest(${taskIds}::text[], ${taskIds.map(tenantOf)}::text[])`;
}

export async function hasDueEvents(sql: Sql): Promise<boolean> {
  return (await sql`select due_at from events where due_at <= now() order by due_at limit 1`).length > 0;
}

interface Due extends Pick<TaskEvent, 'id' | 'taskId' | 'tenant' | 'batch' | 'amount' | 'payee'> {
  details: EventDetails;
  happensAt: Date;
  agent: string | null;
}

/** The amount and the payee of an event. An event about a call has both in its details already. */
function paymentOf({ details, agent, amount, payee }: Due): Pick<TaskEvent, 'amount' | 'payee'> {
  if ('request' in details) return { amount: details.request.amount, payee: details.request.payee };
  return agent !== null && oneCallOf(agent) ? { amount, payee } : { amount: null, payee: null };
}

/**
 * Removes due events, oldest first. The facts of each event's task are looked up here and not at publishing, where a
 * payment would wait for them.
 */
export async function takeEvents(sql: Sql, count: number): Promise<TaskEvent[]> {
  const rows = await sql<Due>`-- replan
    with taken as (
      delete from events where ctid = any(array(
        select ctid from events where due_at <= now() order by due_at limit ${count} for update skip locked
      )) returning *
    )
    select id, coalesce(task_id, '') as task_id, coalesce(task.tenant, taken.tenant) as tenant, details, happens_at, agent,
      coalesce(task.batch, (select batch from submissions where task_id = taken.task_id)) as batch, amount, payee
    from taken
      left join lateral (select tenant, batch, agent from tasks where id = task_id offset 0) as task on true
      left join lateral (
        select amount, payee from calls where task_id = taken.task_id and status is distinct from 'edited' limit 1
      ) as call on true
    order by happens_at`;
  return rows.map((row) => {
    const { id, taskId, tenant, batch, details, happensAt } = row;
    return { id, at: happensAt.toISOString(), taskId, tenant, batch, ...paymentOf(row), ...details };
  });
}
