import type { Json } from '../protocol/json.js';
import type { LedgerState, Stop } from '../protocol/task.js';
import { type Call, settleCall } from './calls.js';
import { type Database, json, type Sql } from './database.js';
import { publish } from './events.js';
import { voidRequests } from './requests.js';
import { type Locked, stopTask, type Task, withTask } from './tasks.js';

export type OpenCall = Pick<Call, 'key' | 'step' | 'tool' | 'label'> & { state: LedgerState | null };

/** The calls that have no result, each with its effect's state. */
export function openCalls(sql: Sql, taskId: string): Promise<OpenCall[]> {
  return sql<OpenCall>`
    select key, step, calls.tool, label, state from calls left join effects using (key)
    where calls.task_id = ${taskId} and status is null order by step, position`;
}

async function saveEnd(sql: Sql, task: Task): Promise<Task> {
  await sql`
    update tasks set state = ${task.state}, output = ${json(task.output)}, error = ${json(task.error)}, ended_at = now()
    where id = ${task.id}`;
  return task;
}

/** Only for a task whose calls all have their results. */
export function completeTask({ sql, task }: Locked, output: Json): Promise<Task> {
  return saveEnd(sql, { ...task, state: 'completed', output });
}

/** Ends a task early. An unsettled effect stays as it is, for a workflow of its own to settle. */
export async function endTask(locked: Locked, stop: Stop, calls: OpenCall[]): Promise<Task> {
  const { sql, task } = locked;
  for (const { key, state } of calls) {
    if (state === null || state === 'not_applied') {
      await settleCall(sql, key, { status: 'cancelled', message: 'The task ended before this call was done.' });
    }
  }
  await voidRequests(locked);
  if (stop.code === 'cancelled') return saveEnd(sql, { ...task, state: 'cancelled' });
  await publish(sql, task.id, { type: 'task.failed', error: stop });
  return saveEnd(sql, { ...task, state: 'failed', error: stop });
}

/** Revokes all that a subject has been granted so far. Returns the tasks that could still have acted. */
export async function revoke(database: Database, tenant: string, subject: string): Promise<string[]> {
  const stop: Stop = { code: 'revoked', message: `The grant of ${subject} was revoked.` };
  const ids = await database.transaction(async (sql) => {
    await sql`select pg_advisory_xact_lock(hashtextextended(${`subject ${tenant} ${subject}`}, 0))`;
    await sql`
      insert into revocations (tenant, subject, revoked_at) values (${tenant}, ${subject}, clock_timestamp())
      on conflict (tenant, subject) do update set revoked_at = excluded.revoked_at`;
    const running = await sql<{ id: string }>`
      select id from tasks where tenant = ${tenant} and subject = ${subject} and id in (
        select id from tasks where tenant = ${tenant} and subject = ${subject} and state = 'running'
        union select task_id from effects where tenant = ${tenant} and state in ('in_flight', 'unknown')
      ) order by id`;
    for (const { id } of running) await stopTask(sql, id, stop);
    return running.map(({ id }) => id);
  });
  // A task parked on a request ends now, and not when somebody answers.
  for (const id of ids) await withTask(database, id, (locked) => voidRequests(locked, true));
  return ids;
}
