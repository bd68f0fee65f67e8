// Tasks that are queued, or were refused. Admission turns a submission into a task.

import { limits } from '../protocol/limits.js';
import type { Stop, TaskError } from '../protocol/task.js';
import { type Database, json, type Sql } from './database.js';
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
  envelope: string;
  /** Default: now. */
  createdAt?: Date;
}

export interface Submission extends Omit<NewSubmission, 'envelope'> {
  /** Null once it is refused. */
  envelope: string | null;
  stop: Stop | null;
  error: TaskError | null;
  createdAt: Date;
}

/** `sql` is that of a transaction. */
async function insertSubmission(sql: Sql, submission: NewSubmission): Promise<boolean> {
  const { id, tenant, subject, agent, batch, taskQueue, fingerprint, envelope, createdAt } = submission;
  const adding = sql`
    insert into submissions as old (task_id, tenant, subject, agent, batch, task_queue, fingerprint, envelope, created_at)
    values (${id}, ${tenant}, ${subject}, ${agent}, ${batch}, ${taskQueue}, ${fingerprint}, ${envelope}, coalesce(${createdAt}, now()))
    on conflict (task_id) do update
    set (subject, agent, batch, task_queue, fingerprint, envelope, stop, error, created_at, checked_at) = (excluded.subject,
      excluded.agent, excluded.batch, excluded.task_queue, excluded.fingerprint, excluded.envelope, null, null, excluded.created_at, now())
    where old.error is not null returning task_id`;
  // A statement of its own, so that it sees a task whose admission the insert has waited for.
  const undoing = sql`
    delete from submissions where task_id = ${id} and exists (select from tasks where id = ${id}) returning task_id`;
  const [added, undone] = await Promise.all([adding, undoing]);
  return added.length > undone.length;
}

/** False if its ID is taken. A refusal does not use up an ID. */
export const addSubmission = (database: Database, submission: NewSubmission): Promise<boolean> =>
  database.transaction((sql) => insertSubmission(sql, submission));

/**
 * Adds a direct call under a new ID, unless it repeats a task of its caller's, whose ID is then returned. Such a task
 * may still act, is in doubt, or was paid or rejected lately. A payment that the bank sent back is owed again, and the
 * gate asks people about it. One that people have undone still counts, or a late retry could make it again unsigned.
 */
export function addUnlessRepeat(database: Database, submission: NewSubmission): Promise<string | undefined> {
  const { tenant, subject, fingerprint } = submission;
  return database.transaction(async (sql) => {
    const locking = sql`select pg_advisory_xact_lock(hashtextextended(${`repeat ${tenant} ${subject} ${fingerprint}`}, 0))`;
    // One statement reads both tables, so that a task is not missed while admission moves it.
    const finding = sql<{ id: string }>`
      select task_id as id, created_at from submissions
      where fingerprint = ${fingerprint} and tenant = ${tenant} and subject = ${subject} and error is null and stop is null
      union all
      select id, created_at from tasks
      where fingerprint = ${fingerprint} and tenant = ${tenant} and subject = ${subject} and agent like 'call:%'
        and (state = 'running' and stop is null or exists (
          select from calls left join effects on effects.key = coalesce(replays, calls.key)
          where calls.task_id = tasks.id and (effects.state in ('in_flight', 'unknown')
            or coalesce(settled_at, ended_at, now()) > now() - ${limits.repeatWithinMs} * interval '1 ms' and (status = 'rejected'
              or effects.state = 'applied' or effects.state = 'released' and settlement is distinct from 'returned'))))
      order by created_at desc limit 1`;
    const [, [earlier]] = await Promise.all([locking, finding]);
    if (!earlier) await insertSubmission(sql, submission);
    return earlier?.id;
  });
}

/** For what is never queued, such as a schedule's firing. It gets a row only to say why it did not run. */
export async function addRefusal(
  sql: Sql,
  refused: Pick<NewSubmission, 'id' | 'tenant'> & Partial<NewSubmission>,
  error: TaskError,
): Promise<void> {
  const { id, tenant, subject, agent = '', batch } = refused;
  await sql`
    insert into submissions (task_id, tenant, subject, agent, batch, fingerprint, error)
    select ${id}, ${tenant}, ${subject}, ${agent}, ${batch}, '', ${json(error)} where not exists (select from tasks where id = ${id})
    on conflict (task_id) do update set error = excluded.error`;
}

export async function findSubmission(sql: Sql, id: string): Promise<Submission | undefined> {
  return (await sql<Submission>`select task_id as id, * from submissions where task_id = ${id}`)[0];
}

/** In the transaction that adds its task. Its `stop` is a cancellation that came while it was queued. */
export async function removeSubmission(sql: Sql, id: string): Promise<Submission | undefined> {
  return (await sql<Submission>`delete from submissions where task_id = ${id} returning task_id as id, *`)[0];
}

/** False if it was admitted meanwhile, or another submission has taken its place. */
export async function refuseSubmission(
  sql: Sql,
  { id, envelope }: Pick<Submission, 'id' | 'envelope'>,
  error: TaskError,
): Promise<boolean> {
  const rows = await sql`
    update submissions set error = ${json(error)}, envelope = null where task_id = ${id} and envelope = ${envelope} returning task_id`;
  return rows.length > 0;
}

/** For one whose workflow has ended without admitting it. Its caller was told that it is queued, so people hear of it. */
export function abandonSubmission(database: Database, submission: Submission, error: TaskError): Promise<void> {
  return database.transaction(async (sql) => {
    if (await refuseSubmission(sql, submission, error)) await publishUnadmitted(sql, submission.id, error);
  });
}

export async function stopSubmission(sql: Sql, id: string, stop: Stop): Promise<void> {
  await sql`update submissions set stop = ${json(stop)} where task_id = ${id} and stop is null`;
}

/** Queued ones whose workflow is due a check, the longest unchecked first. */
export function takeSubmissionsToCheck(sql: Sql, count: number): Promise<Submission[]> {
  return sql<Submission>`
    update submissions set checked_at = now() where task_id in (
      select task_id from submissions where error is null and checked_at < now() - interval '5 s'
      order by checked_at limit ${count} for no key update skip locked
    ) returning task_id as id, *`;
}

export function queuedSubmissions(sql: Sql): Promise<Omit<Submission, 'envelope'>[]> {
  return sql`select task_id as id, tenant, agent, batch, task_queue from submissions where error is null`;
}

/** Of these IDs, those that are no longer queued. */
export async function notQueued(sql: Sql, ids: string[]): Promise<string[]> {
  const rows = await sql<{ id: string }>`
    select id from unnest(${ids}::text[]) as id where not exists (select from submissions where task_id = id and error is null)`;
  return rows.map(({ id }) => id);
}

/** Of these IDs, those that are neither queued nor running, or whose workflow is lost. */
export async function atAnEnd(sql: Sql, ids: string[]): Promise<string[]> {
  const rows = await sql<{ wanted: string }>`
    select wanted from unnest(${ids}::text[]) as wanted
    where not exists (select from submissions where task_id = wanted and error is null)
      and not exists (select from tasks where id = wanted and state = 'running' and lost_at is null)`;
  return rows.map(({ wanted }) => wanted);
}
