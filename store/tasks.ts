import { CountersignError } from '../protocol/errors.js';
import type { Identity } from '../protocol/identity.js';
import type { Json } from '../protocol/json.js';
import type { RequestBody } from '../protocol/request.js';
import type { Pause, Stop, TaskError, TaskState, Usage } from '../protocol/task.js';
import { reopenBatches } from './batches.js';
import { columnsOf, type Database, fromRow, json, only, type Sql } from './database.js';
import type { TaskFile } from './files.js';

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

interface Offer {
  query: string;
  tools: string[];
}

/** Set on a task that is the undo of an effect. */
export interface Undoing {
  undoes: string | null;
  askedBy: string | null;
  askerVerified: boolean;
  /** Why the undo takes a signature even if its tool asks for none. */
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
  createdAt: Date;
  /** The workflow of the run that serves the task. Null if the task has a workflow of its own. */
  run: string | null;
  files: TaskFile[] | null;
  /** The task that delegated this one. */
  parent: string | null;
  isParent: boolean;
}

/** The one workflow that serves a task. */
export const workflowOf = ({ id, run }: Pick<Task, 'id' | 'run'>): string => run ?? id;

export function usageOf({ steps, tokens, workingMs, inputTokens, outputTokens, cachedTokens }: Usage): Usage {
  return { steps, tokens, workingMs, ...(inputTokens ? { inputTokens, outputTokens, cachedTokens } : {}) };
}

export const mayAct = (task: Task): boolean => task.state === 'running' && !task.stop;

export function noSuchTask(id: string): CountersignError {
  return new CountersignError('not_found', `The database has no task ${id}.`);
}

type Stored = 'inserted' | 'exists' | 'revoked';

type Added = NewTask & Partial<Undoing> & Partial<Pick<Task, 'run'>>;

/**
 * The share lock orders its transaction with `revoke`: either the transaction sees the revocation, or the revocation
 * sees the transaction's tasks.
 */
async function lockSubjects(sql: Sql, callers: Identity[]): Promise<void> {
  const names = new Set(callers.map(({ tenant, subject }) => `subject ${tenant} ${subject}`));
  await sql`select pg_advisory_xact_lock_shared(hashtextextended(name, 0)) from unnest(${[...names]}::text[]) as name`;
}

/** Whether a grant is revoked. The answer stays true to the end of the transaction. */
export async function lockGrant(sql: Sql, grant: Identity & { grantedAt: Date }): Promise<'revoked' | 'valid'> {
  const [, revoked] = await Promise.all([
    lockSubjects(sql, [grant]),
    isRevoked(sql, grant.tenant, grant.subject, grant.grantedAt),
  ]);
  return revoked ? 'revoked' : 'valid';
}

/** Stores each task unless its ID is taken or its grant revoked. `sql` is that of a transaction. */
export async function addTasks(sql: Sql, tasks: Added[]): Promise<Stored[]> {
  const column = columnsOf(tasks);
  const locking = lockSubjects(sql, tasks);
  const adding = sql<{ stored: Stored }>`
    with given as (
      select *, exists (
        select from revocations where tenant = task.tenant and subject = task.subject and revoked_at >= granted_at
      ) as revoked
      from unnest(${column('id')}::text[], ${column('tenant')}::text[], ${column('subject')}::text[],
        ${column('scopes').map(json)}::json[], ${column('grantedAt')}::timestamptz[], ${column('agent')}::text[],
        ${column('goal').map(json)}::json[], ${column('input').map(json)}::json[], ${column('fingerprint')}::text[],
        ${column('batch')}::text[], ${column('scheduledAt')}::timestamptz[], ${column('undoes')}::text[],
        ${column('askedBy')}::text[], ${column('askerVerified').map(Boolean)}::boolean[], ${column('mustSign')}::text[],
        ${column('run')}::text[]
      ) with ordinality as task (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, batch,
        scheduled_at, undoes, asked_by, asker_verified, must_sign, run, place)
    ), inserted as (
      insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, batch, scheduled_at,
        undoes, asked_by, asker_verified, must_sign, run)
      select id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, batch, scheduled_at,
        undoes, asked_by, asker_verified, must_sign, run
      from given where not revoked on conflict do nothing returning id
    )
    select case when revoked then 'revoked' when id in (select id from inserted) then 'inserted' else 'exists' end as stored
    from given order by place`;
  const [, rows] = await Promise.all([locking, adding, reopenBatches(sql, tasks)]);
  return rows.map(({ stored }) => stored);
}

export const addTask = async (sql: Sql, task: Added): Promise<Stored> => only(await addTasks(sql, [task]));

export async function isRevoked(sql: Sql, tenant: string, subject: string, grantedAt: Date): Promise<boolean> {
  const rows = await sql`
    select revoked_at from revocations where tenant = ${tenant} and subject = ${subject} and revoked_at >= ${grantedAt}`;
  return rows.length > 0;
}

export async function findTasks(sql: Sql, ids: string[]): Promise<Task[]> {
  const rows = await sql<{ task: object }>`select to_json(tasks) as task from tasks where id = any(${ids})`;
  return rows.map(({ task }) => fromRow<Task>(task));
}

export const findTask = async (sql: Sql, id: string): Promise<Task | undefined> => (await findTasks(sql, [id]))[0];

/** A transaction that holds its task's lock. */
export interface Locked {
  sql: Sql;
  task: Task;
  /** The database's clock, once the lock was held. */
  now: Date;
}

/**
 * Every change to several of a task's rows goes through here, so they happen one at a time. The locks are taken in one
 * order, so they cannot deadlock. `work` gets the tasks in the order of `ids`.
 */
export function withTasks<Result>(
  database: Database,
  ids: string[],
  work: (all: Locked[], sql: Sql) => Promise<Result>,
): Promise<Result> {
  return database.transaction(async (sql) => {
    const rows = await sql<{ tasks: object[] | null; now: Date }>`
      with locked as (select to_json(tasks) as task from tasks where id = any(${ids}) order by id for no key update)
      select tasks, clock_timestamp() as now from (select json_agg(task) as tasks from locked) as held`;
    const { tasks, now } = only(rows);
    const byId = new Map(tasks?.map(fromRow<Task>).map((task) => [task.id, task]));
    const all = ids.map((id) => {
      const task = byId.get(id);
      if (!task) throw noSuchTask(id);
      return { sql, task, now };
    });
    return work(all, sql);
  });
}

export function withTask<Result>(
  database: Database,
  id: string,
  work: (locked: Locked) => Promise<Result>,
): Promise<Result> {
  return withTasks(database, [id], (all) => work(only(all)));
}

/**
 * Takes the locks of `withTasks`, for a caller that reads the tasks in another way. Returns the database's clock once
 * all are held.
 */
export async function lockTasks(sql: Sql, ids: string[]): Promise<Date> {
  const rows = await sql<{ now: Date }>`
    with locked as (select id from tasks where id = any(${ids}) order by id for no key update)
    select clock_timestamp() as now from (select count(*) from locked) as counted`;
  return only(rows).now;
}

/**
 * Stops a task, so that it starts nothing new and resends nothing. An ended task can be stopped too, if it has an effect
 * in doubt, or has expired and so may be taken up again. A trigger stops its children. The first reason stands, except
 * that an abort also ends a wait, and that a cancellation may gain its name.
 */
export async function stopTask(sql: Sql, id: string, stop: Stop): Promise<void> {
  await sql`
    with stopped as (
      update tasks set stop = ${json(stop)}
      where id = ${id} and (stop is null or ${stop.code === 'aborted'}
        or stop ->> 'code' = ${stop.code} and stop ->> 'by' is null and ${stop.by !== undefined})
        and (state = 'running' or error ->> 'code' = 'expired' or exists (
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

/** Records a wait only so that the task's status can show it. The timer is the workflow's. */
export async function delayTask(sql: Sql, id: string, delay: Pause, afterMs: number): Promise<void> {
  await sql`
    update tasks set delay = ${json(delay)}, delayed_at = clock_timestamp(), retry_at = now() + ${afterMs} * interval '1 ms'
    where id = ${id}`;
}

export async function saveOffer(sql: Sql, id: string, step: number, offer: Offer): Promise<void> {
  await sql`update tasks set offer = ${json(offer)}, offer_step = ${step} where id = ${id} and offer_step < ${step}`;
}
