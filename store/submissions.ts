// Tasks that are queued, or were refused. Admission turns a submission into a task.

import { limits } from '../protocol/limits.js';
import type { Stop, TaskError } from '../protocol/task.js';
import { columnsOf, type Database, json, type Sql } from './database.js';
import { publishUnadmitted } from './events.js';

export interface NewSubmission {
  id: string;
  tenant: string;
  /** Null unless the HTTP door has verified the token. */
  subject: string | null;
  agent: string;
  batch: string | null;
  taskQueue: string;
  fingerprint: string;
  /** Null for a line of a run, whose parts hold the envelopes. */
  envelope: string | null;
  run?: string | null;
  /** Set only for a child that was refused. */
  parent?: string | null;
  /** Default: now. */
  createdAt?: Date;
}

/** A submission's `envelope` is null once the submission is refused. */
export interface Submission extends NewSubmission {
  stop: Stop | null;
  error: TaskError | null;
  createdAt: Date;
}

/**
 * Returns the IDs that were free, and are now queued. A refusal does not use up an ID, but a cancellation that came
 * before the refusal still holds for the same work. `sql` is that of a transaction.
 */
export async function addSubmissions(sql: Sql, submissions: NewSubmission[]): Promise<Set<string>> {
  const column = columnsOf(submissions);
  const adding = sql<{ taskId: string }>`
    insert into submissions as old (task_id, tenant, subject, agent, batch, task_queue, fingerprint, envelope, run, created_at)
    select id, tenant, subject, agent, batch, task_queue, fingerprint, envelope, run, coalesce(created_at, now())
    from unnest(${column('id')}::text[], ${column('tenant')}::text[], ${column('subject')}::text[], ${column('agent')}::text[],
      ${column('batch')}::text[], ${column('taskQueue')}::text[], ${column('fingerprint')}::text[],
      ${column('envelope')}::text[], ${column('run')}::text[], ${column('createdAt')}::timestamptz[]
    ) as given (id, tenant, subject, agent, batch, task_queue, fingerprint, envelope, run, created_at)
    on conflict (task_id) do update
    set (subject, agent, batch, task_queue, fingerprint, envelope, run, stop, error, created_at, checked_at) = (
      excluded.subject, excluded.agent, excluded.batch, excluded.task_queue, excluded.fingerprint, excluded.envelope,
      excluded.run, case when old.fingerprint = excluded.fingerprint then old.stop end, null, excluded.created_at, now())
    where old.error is not null returning task_id`;
  // The check is a statement of its own, so that it sees a task whose admission the insert has waited for.
  const undoing = sql<{ taskId: string }>`
    delete from submissions where task_id = any(array(select id from tasks where id = any(${column('id')}))) returning task_id`;
  const [added, undone] = await Promise.all([adding, undoing]);
  const ids = new Set(added.map(({ taskId }) => taskId));
  for (const { taskId } of undone) ids.delete(taskId);
  return ids;
}

/**
 * Adds a direct call under a new ID, unless it repeats a task of its caller's, whose ID is then returned. Such a task
 * may still act, is in doubt, or was paid or rejected lately. A payment that the bank sent back is owed again, and the
 * gate asks people about it. One that people have undone still counts, or a late retry could make it again unsigned.
 * A parent counts by its children's calls, since a new parent would make them again. `alike` has the fingerprints of
 * every spelling of the call.
 */
export function addUnlessRepeat(
  database: Database,
  submission: NewSubmission,
  alike: string[],
): Promise<string | undefined> {
  const { tenant, subject } = submission;
  const [lowest] = alike.toSorted();
  return database.transaction(async (sql) => {
    const locking = sql`select pg_advisory_xact_lock(hashtextextended(${`repeat ${tenant} ${subject} ${lowest}`}, 0))`;
    // One statement reads both tables, so that a task is not missed while admission moves it.
    const finding = sql<{ id: string }>`
      select task_id as id, created_at from submissions
      where fingerprint = any(${alike}) and tenant = ${tenant} and subject = ${subject} and error is null and stop is null
      union all
      select id, created_at from tasks
      where fingerprint = any(${alike}) and tenant = ${tenant} and subject = ${subject} and agent like 'call:%'
        and (state = 'running' and stop is null or exists (
          select from calls left join effects on effects.key = coalesce(replays, calls.key)
          where calls.task_id = any(tasks.id || array(select id from tasks as child where parent = tasks.id)) and (effects.state in ('in_flight', 'unknown')
            or coalesce(settled_at, ended_at, now()) > now() - ${limits.repeatWithinMs} * interval '1 ms' and (status = 'rejected'
              or effects.state = 'applied' or effects.state = 'released' and settlement is distinct from 'returned'))))
      order by created_at desc limit 1`;
    const [, [earlier]] = await Promise.all([locking, finding]);
    if (!earlier) await addSubmissions(sql, [submission]);
    return earlier?.id;
  });
}

export const addSubmission = (database: Database, submission: NewSubmission): Promise<boolean> =>
  database.transaction(async (sql) => (await addSubmissions(sql, [submission])).size > 0);

/** Records why a task that is never queued, such as a schedule's firing or a child, did not run. */
export async function addRefusal(
  sql: Sql,
  refused: Pick<NewSubmission, 'id' | 'tenant'> & Partial<NewSubmission>,
  error: TaskError,
): Promise<void> {
  const { id, tenant, subject, agent = '', batch, parent } = refused;
  await sql`
    insert into submissions (task_id, tenant, subject, agent, batch, parent, fingerprint, error)
    select ${id}, ${tenant}, ${subject}, ${agent}, ${batch}, ${parent}, '', ${json(error)}
    where not exists (select from tasks where id = ${id})
    on conflict (task_id) do update set error = excluded.error, parent = excluded.parent`;
}

export const findSubmissions = (sql: Sql, ids: string[]): Promise<Submission[]> =>
  sql`select task_id as id, * from submissions where task_id = any(${ids})`;

export const findSubmission = async (sql: Sql, id: string): Promise<Submission | undefined> =>
  (await findSubmissions(sql, [id]))[0];

/**
 * Must run in the transaction that adds the task. The `stop` that is returned is a cancellation that came while it was
 * queued.
 */
export async function removeSubmission(sql: Sql, id: string): Promise<Submission | undefined> {
  return (await sql<Submission>`delete from submissions where task_id = ${id} returning task_id as id, *`)[0];
}

/** Like `removeSubmission`, for a run's lines. Leaves out the lines that the run no longer has queued. */
export function removeQueuedLines(sql: Sql, run: string, ids: string[]): Promise<Pick<Submission, 'id' | 'stop'>[]> {
  return sql`
    delete from submissions where task_id = any(${ids}) and run = ${run} and error is null returning task_id as id, stop`;
}

export async function refuseLines(sql: Sql, run: string, lines: { id: string; error: TaskError }[]): Promise<void> {
  const column = columnsOf(lines);
  await sql`
    update submissions set error = (${column('error').map(json)}::json[])[array_position(${column('id')}::text[], task_id)]
    where task_id = any(${column('id')}) and run = ${run} and error is null`;
}

export function refusedInBatch(
  sql: Sql,
  tenant: string,
  batch: string,
  subject?: string,
): Promise<{ taskId: string; error: TaskError }[]> {
  return sql`
    select task_id, error from submissions
    where batch = ${batch} and tenant = ${tenant} and error is not null and (${subject}::text is null or subject = ${subject})
    order by task_id`;
}

/** False if the task was admitted meanwhile, or another submission has taken its place. */
export async function refuseSubmission(
  sql: Sql,
  { id, envelope }: Pick<Submission, 'id' | 'envelope'>,
  error: TaskError,
): Promise<boolean> {
  const rows = await sql`
    update submissions set error = ${json(error)}, envelope = null where task_id = ${id} and envelope = ${envelope} returning task_id`;
  return rows.length > 0;
}

/**
 * Refuses a submission whose workflow has ended without admitting it. The caller was told that the task is queued, so
 * an event is raised.
 */
export function abandonSubmission(database: Database, submission: Submission, error: TaskError): Promise<void> {
  return database.transaction(async (sql) => {
    if (await refuseSubmission(sql, submission, error)) await publishUnadmitted(sql, [submission.id], error);
  });
}

/** The stop goes to the witness now, since a line of a long run may stay queued until after a failover. */
export async function stopSubmission(sql: Sql, id: string, stop: Stop): Promise<void> {
  await sql`
    with stopped as (
      update submissions set stop = ${json(stop)} where task_id = ${id} and stop is null and error is null returning *
    )
    insert into stops (details)
    select json_build_object('kind', 'submission', 'stop', stop, 'task', json_build_object('taskId', task_id,
      'tenant', tenant, 'agent', agent, 'fingerprint', fingerprint))
    from stopped`;
}

/** The queued submissions whose workflow is due a check, the longest unchecked first. */
export function takeSubmissionsToCheck(sql: Sql, count: number): Promise<Submission[]> {
  return sql<Submission>`
    update submissions set checked_at = now() where task_id in (
      select task_id from submissions where error is null and run is null and checked_at < now() - interval '5 s'
      order by checked_at limit ${count} for no key update skip locked
    ) returning task_id as id, *`;
}

export function queuedSubmissions(sql: Sql): Promise<Omit<Submission, 'envelope'>[]> {
  return sql`select task_id as id, tenant, agent, batch, task_queue from submissions where error is null and run is null`;
}

/** The tasks in `ids` that are no longer queued. */
export async function notQueued(sql: Sql, ids: string[]): Promise<string[]> {
  const rows = await sql<{ id: string }>`
    select id from unnest(${ids}::text[]) as id where not exists (select from submissions where task_id = id and error is null)`;
  return rows.map(({ id }) => id);
}

/** The tasks in `ids` that are neither queued nor running, or whose workflow is lost. */
export async function atAnEnd(sql: Sql, ids: string[]): Promise<string[]> {
  const rows = await sql<{ wanted: string }>`
    select wanted from unnest(${ids}::text[]) as wanted
    where not exists (select from submissions where task_id = wanted and error is null)
      and not exists (select from tasks where id = wanted and state = 'running' and lost_at is null)`;
  return rows.map(({ wanted }) => wanted);
}
