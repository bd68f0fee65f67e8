import type { Json } from '../protocol/json.js';
import { isInDoubt, type LedgerState, type ResultStatus, type Stop, TERMINATED } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import { type Call, finishCall } from './calls.js';
import { columnsOf, type Database, json, only, type Sql } from './database.js';
import { type Happening, publish, publishAbout, publishAll } from './events.js';
import { nudge } from './nudges.js';
import { voidRequests } from './requests.js';
import { finishAsApplied } from './settlement.js';
import { noteStop } from './stops.js';
import { stopSubmission } from './submissions.js';
import { findTask, type Locked, stopTask, type Task, withTask, workflowOf } from './tasks.js';

export type OpenCall = Pick<Call, 'key' | 'step' | 'tool' | 'label'> & {
  state: LedgerState | null;
  replays?: string | null;
  delegating?: boolean;
};

/** The calls that have no result, each with its effect's state. */
export function openCalls(sql: Sql, taskId: string): Promise<OpenCall[]> {
  return sql<OpenCall>`
    select key, step, calls.tool, label, state, replays, delegating from calls left join effects using (key)
    where calls.task_id = ${taskId} and status is null order by step, position`;
}

/**
 * A call that was refused on sight never came to the gate. The model often mends such a call, so people hear of it only
 * when the task ends.
 */
async function reportRefusedOnSight(sql: Sql, taskIds: string[]): Promise<void> {
  const refused = await sql<{ key: string; status: ResultStatus; shown: string; madeLater: boolean }>`
    select key, status, shown, exists (
      select from calls as later where later.task_id = calls.task_id and later.step > calls.step and tool = calls.tool and status = 'ok'
    ) as made_later
    from calls where task_id = any(${taskIds}) and mutating and not dispatched order by step, position`;
  for (const { key, status, shown, madeLater } of refused) {
    const later = madeLater ? 'A later call of this tool was made.' : 'No later call of this tool was made.';
    const reason = `${excerpt(JSON.parse(shown).message ?? status, 500)} ${later}`;
    await publishAbout(sql, key, { type: 'effect.not_done', status, reason, approved: false, madeLater });
  }
}

async function saveEnds(sql: Sql, tasks: Task[]): Promise<Task[]> {
  const column = columnsOf(tasks);
  const saving = sql`
    with served as (delete from run_lines where task_id = any(${column('id')}))
    update tasks set (state, output, error, ended_at) = (given.state, given.output, given.error, now())
    from unnest(${column('id')}::text[], ${column('state')}::text[], ${column('output').map(json)}::json[],
      ${column('error').map(json)}::json[]) as given (id, state, output, error)
    where tasks.id = any(${column('id')}) and tasks.id = given.id`;
  await Promise.all([saving, reportRefusedOnSight(sql, column('id'))]);
  return tasks;
}

/** Each task must be locked, have its `output` set, and have a result for every call. */
export async function completeTasks(sql: Sql, tasks: Task[]): Promise<Task[]> {
  const events = tasks.map(({ id }): Happening => ({ taskId: id, details: { type: 'task.completed' } }));
  const completed = tasks.map((task): Task => ({ ...task, state: 'completed' }));
  await Promise.all([publishAll(sql, events), saveEnds(sql, completed)]);
  return completed;
}

export const completeTask = async ({ sql, task }: Locked, output: Json): Promise<Task> =>
  only(await completeTasks(sql, [{ ...task, output }]));

/** Ends a call that its task has left undone, which tells people so. A call that has a result or is in doubt stays as it is. */
export const cancelCall = (sql: Sql, key: string, stop: Stop): Promise<void> =>
  finishCall(sql, key, { status: 'cancelled', message: `The task ended before this call was done. ${stop.message}` });

/** Ends a task early. An effect in doubt stays as it is, for a workflow of its own to resolve. */
export async function endTask(locked: Locked, stop: Stop, calls: OpenCall[]): Promise<Task> {
  const { sql, task } = locked;
  for (const { key, state, replays } of calls) {
    if (replays || state === 'applied' || state === 'released') await finishAsApplied(sql, key, replays);
    else if (!isInDoubt(state)) await cancelCall(sql, key, stop);
  }
  await voidRequests(locked);
  if (stop.code === 'cancelled') return only(await saveEnds(sql, [{ ...task, state: 'cancelled' }]));
  const error = { code: stop.code, message: stop.message };
  await publish(sql, task.id, { type: 'task.failed', error });
  return only(await saveEnds(sql, [{ ...task, state: 'failed', error }]));
}

/** Stops a task under its lock, withdraws its requests, and has its workflow told. */
export async function interrupt(locked: Locked, stop: Stop): Promise<void> {
  const { sql, task } = locked;
  await stopTask(sql, task.id, stop);
  if (task.state !== 'running') return;
  await voidRequests(locked);
  await nudge(sql, task.id, 'recheck');
}

/**
 * Submissions come before tasks, as in admission, so that a task is not missed while it moves from one table to the
 * other.
 */
export async function cancel(database: Database, taskId: string, stop: Stop): Promise<void> {
  await stopSubmission(database.sql, taskId, stop);
  if (await findTask(database.sql, taskId)) await withTask(database, taskId, (locked) => interrupt(locked, stop));
}

/**
 * Ends a task whose workflow has closed without doing so. False if the task had ended after all, or has another
 * workflow by now.
 */
export function endTerminated(
  database: Database,
  taskId: string,
  how: Stop = TERMINATED,
  workflowId = taskId,
): Promise<boolean> {
  return withTask(database, taskId, async (locked) => {
    const { sql, task } = locked;
    if (task.state !== 'running' || workflowOf(task) !== workflowId) return false;
    await stopTask(sql, taskId, how);
    await endTask(locked, task.stop ?? how, await openCalls(sql, taskId));
    return true;
  });
}

/**
 * Revokes all that a subject has been granted so far, or up to `at` for a revocation that the ledger had forgotten.
 * Returns the tasks that could still have acted.
 */
export async function revoke(
  database: Database,
  tenant: string,
  subject: string,
  by?: string,
  at?: string,
): Promise<string[]> {
  const stop: Stop = { code: 'revoked', message: `The grant of ${subject} was revoked.`, by };
  const ids = await database.transaction(async (sql) => {
    await sql`select pg_advisory_xact_lock(hashtextextended(${`subject ${tenant} ${subject}`}, 0))`;
    const revoked = await sql<{ upTo: string }>`
      insert into revocations (tenant, subject, revoked_at, revoked_by)
      values (${tenant}, ${subject}, least(${at}, clock_timestamp()), ${by})
      on conflict (tenant, subject) do update
      set revoked_at = greatest(revocations.revoked_at, excluded.revoked_at), revoked_by = excluded.revoked_by
      returning to_json(revoked_at) as up_to`;
    await noteStop(sql, { kind: 'revocation', tenant, subject, by: by ?? null, at: only(revoked).upTo });
    const running = await sql<{ id: string }>`
      select id from tasks where tenant = ${tenant} and subject = ${subject} and id in (
        select id from tasks where tenant = ${tenant} and subject = ${subject} and state = 'running'
        union select task_id from effects where tenant = ${tenant} and state in ('in_flight', 'unknown')
      ) and coalesce(least(granted_at, created_at) <= ${at}, true) order by id for no key update`;
    for (const { id } of running) {
      await stopTask(sql, id, stop);
      // A held call has no open request to withdraw, and would sleep until its hold ends.
      await nudge(sql, id, 'recheck');
    }
    return running.map(({ id }) => id);
  });
  // A task parked on a request ends now, and not when somebody answers.
  for (const id of ids) await withTask(database, id, (locked) => voidRequests(locked, true));
  return ids;
}
