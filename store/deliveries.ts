// Decisions between their arrival and their receipts.
import type { Receipt } from '../protocol/request.js';
import { columnsOf, json, only, type Sql } from './database.js';

export interface Delivery {
  id: string;
  taskId: string;
  requestId: string;
  /** The key of the call that the request is about. */
  topic: string;
  /** The request is waited for by an effect's own workflow, and not by its task's. */
  apart: boolean;
  /** The run that serves the request's task. */
  run: string | null;
}

/**
 * The task's lock orders the delivery with a claim: either the gate sees the decision, or the decision comes too late.
 */
export async function addDelivery(sql: Sql, requestId: string, jws: string): Promise<Delivery> {
  const rows = await sql<Delivery>`
    with locked as (
      select task_id, run, topic, kind = 'release' or kind = 'unknown_outcome' and state <> 'running' as apart
      from requests join tasks on tasks.id = task_id where requests.id = ${requestId} for no key update of tasks
    ), added as (
      insert into deliveries (task_id, request_id, jws) select task_id, ${requestId}, ${jws} from locked returning id, request_id
    )
    select * from locked, added`;
  return only(rows);
}

export interface Unjudged extends Pick<Delivery, 'id' | 'taskId' | 'requestId'> {
  /** Null for an entry of a list, which has `listId` and `place` instead. */
  jws: string | null;
  listId: string | null;
  place: number | null;
}

/** Oldest first. */
export function unjudgedOf(sql: Sql, taskId: string): Promise<Unjudged[]> {
  return sql`
    select id, task_id, request_id, jws, list_id, place from deliveries
    where task_id = ${taskId} and receipt is null order by id limit 1000`;
}

/** The tasks' unjudged decisions, up to the delivery `upTo` and oldest first. The caller holds the tasks' locks. */
export function queuesOf(sql: Sql, taskIds: string[], upTo: string): Promise<Unjudged[]> {
  return sql`
    select id, task_id, request_id, jws, list_id, place from unnest(${taskIds}::text[]) as wanted, lateral (
      select * from deliveries where task_id = wanted and id <= ${upTo} and receipt is null offset 0
    ) as delivery
    order by id`;
}

/** The keys of these tasks' calls on whose requests a decision has yet to be judged. */
export async function topicsUnjudged(sql: Sql, taskIds: string[]): Promise<string[]> {
  const rows = await sql<{ topic: string }>`
    select distinct (select topic from requests where id = request_id) from deliveries
    where task_id = any(${taskIds}) and receipt is null`;
  return rows.map(({ topic }) => topic);
}

export async function receiptsOf(sql: Sql, ids: string[]): Promise<Map<string, Receipt>> {
  const rows = await sql<{ id: string; receipt: Receipt }>`
    select id, receipt from deliveries where id = any(${ids}) and receipt is not null`;
  return new Map(rows.map(({ id, receipt }) => [id, receipt]));
}

export async function saveReceipts(sql: Sql, judged: { id: string; receipt: Receipt }[]): Promise<void> {
  const column = columnsOf(judged);
  await sql`
    update deliveries set receipt = given.receipt, touched_at = now()
    from unnest(${column('id')}::bigint[], ${column('receipt').map(json)}::json[]) as given (id, receipt)
    where deliveries.id = any(${column('id')}) and deliveries.id = given.id`;
}

/**
 * The deliveries that are still unjudged seconds after their signal, which may have been lost. Also drops old receipts.
 */
export function takeOverdueDeliveries(sql: Sql, count: number): Promise<Delivery[]> {
  return sql<Delivery>`
    with dropped as (
      delete from deliveries where receipt is not null and touched_at < now() - interval '1 h'
    ), due as (
      update deliveries set touched_at = now() where id in (
        select id from deliveries where receipt is null and list_id is null and touched_at < now() - interval '2 s'
        order by touched_at limit ${count} for no key update skip locked
      ) returning id, task_id, request_id
    )
    select distinct on (request_id) due.*, run, topic, kind = 'release' or kind = 'unknown_outcome' and state <> 'running' as apart
    from due join requests on requests.id = request_id join tasks on tasks.id = due.task_id`;
}
