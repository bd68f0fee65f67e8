import { CountersignError } from '../protocol/errors.js';
import type { Identity } from '../protocol/identity.js';
import type { Json } from '../protocol/json.js';
import type { RequestBody } from '../protocol/request.js';
import type { Pause, Stop, TaskError, TaskState, Usage } from '../protocol/task.js';
import { type Database, fromRow, json, only, type Sql } from './database.js';

export interface NewTask extends Identity {
  id: string;
  grantedAt: Date;
  agent: string;
  goal: string;
  input: Json;
  fingerprint: string;
  batch: string | null;
  scheduledAt: Date | null;
}

export interface Offer {
  query: string;
  tools: string[];
}

/** Set on a task that is the undo of an effect. */
export interface Undoing {
  undoes: string | null;
  askedBy: string | null;
  askerVerified: boolean;
  /** Why it takes a signature even if its tool asks for none. */
  mustSign: string | null;
}

export const undoOf = ({ undoes, askedBy, askerVerified }: Undoing): RequestBody['undo'] =>
  undoes ? { of: undoes, askedBy, ...(askedBy && !askerVerified && { unverified: true }) } : undefined;

export interface Task extends NewTask, Undoing, Required<Usage> {
  /** Replies that were billed and could not be used. */
  lostReplies: number;
  state: Exclude<TaskState, 'waiting'>;
  /** Set once, by a cancellation, an abort, a revocation or a failure. */
  stop: Stop | null;
  output: Json;
  error: TaskError | null;
  offer: Offer | null;
  offerStep: number;
  contextFrom: number;
  progressAt: Date;
  lostAt: Date | null;
}

export function usageOf({ steps, tokens, workingMs, inputTokens, outputTokens, cachedTokens }: Usage): Usage {
  return { steps, tokens, workingMs, ...(inputTokens ? { inputTokens, outputTokens, cachedTokens } : {}) };
}

export const mayAct = (task: Task): boolean => task.state === 'running' && !task.stop;

export function noSuchTask(id: string): CountersignError {
  return new CountersignError('not_found', `The database has no task ${id}.`);
}

type Stored = 'inserted' | 'exists' | 'revoked';

/** Stores a task unless its ID is taken or its grant revoked. `sql` is that of a transaction. */
export async function addTask(sql: Sql, task: NewTask & Partial<Undoing>): Promise<Stored> {
  // The share lock orders this with `revoke`: either the task sees the revocation, or the revocation sees the task.
  const locking = sql`select pg_advisory_xact_lock_shared(hashtextextended(${`subject ${task.tenant} ${task.subject}`}, 0))`;
  const adding = sql<{ inserted: boolean; revoked: boolean }>`
    with revoked as (
      select from revocations
      where tenant = ${task.tenant} and subject = ${task.subject} and revoked_at >= ${task.grantedAt}
    ), inserted as (
      insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, batch, scheduled_at,
        undoes, asked_by, asker_verified, must_sign)
      select ${task.id}, ${task.tenant}, ${task.subject}, ${json(task.scopes)}, ${task.grantedAt}, ${task.agent},
        ${json(task.goal)}, ${json(task.input)}, ${task.fingerprint}, ${task.batch}, ${task.scheduledAt},
        ${task.undoes}, ${task.askedBy}, ${task.askerVerified ?? false}, ${task.mustSign}
      where not exists (select from revoked)
      on conflict do nothing returning id
    )
    select exists (select from inserted) as inserted, exists (select from revoked) as revoked`;
  const [, [row]] = await Promise.all([locking, adding]);
  if (row?.revoked) return 'revoked';
  return row?.inserted ? 'inserted' : 'exists';
}

export const insertTask = (database: Database, task: NewTask): Promise<Stored> =>
  database.transaction((sql) => addTask(sql, task));

export async function isRevoked(sql: Sql, tenant: string, subject: string, grantedAt: Date): Promise<boolean> {
  const rows = await sql`
    select revoked_at from revocations where tenant = ${tenant} and subject = ${subject} and revoked_at >= ${grantedAt}`;
  return rows.length > 0;
}

export async function findTask(sql: Sql, id: string): Promise<Task | undefined> {
  const [row] = await sql<{ task: object }>`select to_json(tasks) as task from tasks where id = ${id}`;
  return row && fromRow<Task>(row.task);
}

/** A transaction that holds its task's lock. */
export interface Locked {
  sql: Sql;
  task: Task;
  /** The database's clock, once the lock was held. */
  now: Date;
}

/** Every change to several of a task's rows goes through here, so they happen one at a time and cannot deadlock. */
export function withTask<Result>(
  database: Database,
  id: string,
  work: (locked: Locked) => Promise<Result>,
): Promise<Result> {
  return database.transaction(async (sql) => {
    const [row] = await sql<{ task: object; now: Date }>`
      with locked as (select to_json(tasks) as task from tasks where id = ${id} for no key update)
      select task, clock_timestamp() as now from locked`;
    if (!row) throw noSuchTask(id);
    return work({ sql, task: fromRow<Task>(row.task), now: row.now });
  });
}

/** The same locks for several tasks, always in one order. Returns the database's clock once all are held. */
export async function lockTasks(sql: Sql, ids: string[]): Promise<Date> {
  const rows = await sql<{ now: Date }>`
    with locked as (select id from tasks where id = any(${ids}) order by id for no key update)
    select clock_timestamp() as now from (select count(*) from locked) as counted`;
  return only(rows).now;
}

/**
 * From here on the task starts nothing new and resends nothing, which matters after its end too.
 * The first reason stands, except that an abort also ends a wait, and that a cancellation may gain its name.
 */
export async function stopTask(sql: Sql, id: string, stop: Stop): Promise<void> {
  await sql`
    with stopped as (
      update tasks set stop = ${json(stop)}
      where id = ${id} and (stop is null or ${stop.code === 'aborted'}
        or stop ->> 'code' = ${stop.code} and stop ->> 'by' is null and ${stop.by !== undefined})
        and (state = 'running' or exists (
        select from effects where task_id = tasks.id and state in ('in_flight', 'unknown')
      )) returning id, task_facts(tasks) as facts
    ), noted as (
      insert into stops (details) select json_build_object('kind', 'task', 'task', facts, 'stop', ${json(stop)}::json) from stopped
    )
    update calls set retry_at = now() where task_id in (select id from stopped) and retry_at > now()`;
}

export async function noteProgress(sql: Sql, id: string): Promise<void> {
  await sql`update tasks set progress_at = now() where id = ${id}`;
}

/** Only for whoever reads the task's status. Its workflow has the timer. */
export async function delayTask(sql: Sql, id: string, delay: Pause, afterMs: number): Promise<void> {
  await sql`
    update tasks set delay = ${json(delay)}, delayed_at = clock_timestamp(), retry_at = now() + ${afterMs} * interval '1 ms'
    where id = ${id}`;
}

export async function saveOffer(sql: Sql, id: string, step: number, offer: Offer): Promise<void> {
  await sql`update tasks set offer = ${json(offer)}, offer_step = ${step} where id = ${id} and offer_step < ${step}`;
}
