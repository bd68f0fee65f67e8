// A ledger that has gone back in time: how it is noticed, and how what it forgot is entered again.
import { CountersignError } from '../protocol/errors.js';
import { particularsOf } from '../protocol/particulars.js';
import { FORGOTTEN, type Stop } from '../protocol/task.js';
import type { Mark, Send, TaskFacts, Watched, WitnessedCall } from '../protocol/witness.js';
import { type Call, describeCalls } from './calls.js';
import { type Database, json, only, type Sql } from './database.js';
import { publish } from './events.js';
import { claim, noteError, raiseFence } from './ledger.js';
import { logAttempt } from './outcomes.js';
import { closeRequest, type Request } from './requests.js';
import { type Locked, stopTask, withTask } from './tasks.js';

/** The claims and stops that the ledger does not have. */
export async function missingFrom<Each extends Mark>(sql: Sql, marks: Each[]): Promise<Each[]> {
  if (marks.length === 0) return [];
  const listed = marks.map(({ key, fence, isStop }, place) => ({ place, key, fence, stop: isStop }));
  const rows = await sql<{ place: number }>`
    select place
    from json_to_recordset(${json(listed)}) as mark (place int, key text, fence int, stop boolean)
    where fence > coalesce(case when stop then (select fence from stops where key = mark.key)
      else (select fence from effects where key = mark.key) end, 0)
    order by place`;
  return rows.flatMap(({ place }) => marks[place] ?? []);
}

/** The ID of the freeze that was set for a loss, until `recover` has run. */
export async function unrecoveredLoss(sql: Sql): Promise<string | undefined> {
  return (await sql<{ id: string }>`select id from freezes where loss and recovered_at is null`)[0]?.id;
}

/** Ask in the transaction that makes the next mark, so that both are put to the same server. */
export async function hasUnnoticedLoss(sql: Sql, witnessed: Mark[]): Promise<boolean> {
  return (await missingFrom(sql, witnessed)).length > 0 && !(await unrecoveredLoss(sql));
}

/** For whatever would vouch for the ledger. */
export async function checkWhole(sql: Sql, witnessed: Mark[] = []): Promise<void> {
  if ((await missingFrom(sql, witnessed)).length === 0 && !(await unrecoveredLoss(sql))) return;
  throw new CountersignError(
    'refused',
    'The database has gone back in time, and lacks sends or stops that were made. Run `countersign recover`.',
  );
}

export async function markRecovered(sql: Sql): Promise<void> {
  await sql`update freezes set recovered_at = now() where loss and recovered_at is null`;
}

export async function runningTasks(sql: Sql): Promise<string[]> {
  return (await sql<{ id: string }>`select id from tasks where state = 'running'`).map(({ id }) => id);
}

export async function tasksWithOwnWorkflow(sql: Sql): Promise<string[]> {
  return (
    await sql<{ id: string }>`select id from tasks where state = 'running' and run is null and not unstarted`
  ).map(({ id }) => id);
}

export async function lostTasks(sql: Sql): Promise<number> {
  return only(
    await sql<{ count: number }>`select count(*)::int from tasks where state = 'running' and lost_at is not null`,
  ).count;
}

/** What each claim leaves with the witness, as the rows have it, and how long ago it was made. */
export async function sendsOf(sql: Sql, keys: string[]): Promise<(Send & { ageMs: number })[]> {
  const rows = await sql<Omit<Send, 'sentAt' | 'quietAt'> & { sentAt: Date; quietAt: Date; ageMs: number }>`
    select effects.key, fence, tasks.id as task_id, tasks.tenant, subject, agent, fingerprint, parent, step, calls.tool, label,
      calls.args_hash, effects.business_key, effects.business_keys, amount, effects.payee, effects.payee_id,
      effects.account, effects.undoes, mandate_id, sent_at, quiet_at,
      case when terms ->> 'settlement' is not null then json_build_object('settlement', terms -> 'settlement',
        'definition', definition, 'proposed', proposed, 'args', effects.args, 'preview', preview, 'input', input,
        'scopes', scopes, 'scheduledAt', scheduled_at) end as watched,
      greatest(extract(epoch from clock_timestamp() - sent_at) * 1000, 0)::float8 as age_ms
    from effects, lateral (select * from calls where key = effects.key offset 0) as calls,
      lateral (select * from tasks where id = effects.task_id offset 0) as tasks
    where effects.key = any(${keys}) order by array_position(${keys}, effects.key)`;
  return rows.map((send) => ({ ...send, sentAt: send.sentAt.toISOString(), quietAt: send.quietAt.toISOString() }));
}

/** Enters a task as ended by `stop`, so that it can never act. False if the ledger has it. */
export async function enterForgottenTask(
  sql: Sql,
  task: TaskFacts & Partial<Pick<Send, 'sentAt' | 'watched'>>,
  stop: Stop,
): Promise<boolean> {
  const { taskId, watched, sentAt } = task;
  const error = stop.code === 'cancelled' ? undefined : { code: stop.code, message: stop.message };
  const created = await sql<{ id: string }>`
    insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, scheduled_at, state,
      stop, error, created_at, ended_at, undoes, parent)
    select ${taskId}, ${task.tenant}, ${task.subject}, ${json(watched?.scopes ?? [])}, began, ${task.agent}, '""',
      ${json(watched?.input ?? null)}, ${task.fingerprint}, ${watched?.scheduledAt}, ${error ? 'failed' : 'cancelled'},
      ${json(stop)}, ${json(error)}, began, now(), (select key from effects where key = ${task.undoes}),
      ${task.parent}
    from coalesce(${sentAt}, now()) as began
    on conflict do nothing returning id`;
  if (created.length > 0 && task.parent) await sql`update tasks set is_parent = true where id = ${task.parent}`;
  if (created.length > 0 && error) await publish(sql, taskId, { type: 'task.failed', error });
  return created.length > 0;
}

/** Enters a call unless the ledger has it. Its task then stops, since a model cannot go on from a turn that is lost. */
export async function enterForgottenCall(
  { sql, task }: Locked,
  call: WitnessedCall,
  watched?: Watched | null,
): Promise<void> {
  const created = await sql<{ key: string }>`
    insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args_hash, definition,
      proposed, args)
    values (${call.key}, ${task.id}, ${call.step}, 0, ${call.tool}, ${call.label}, true, true, false, ${call.argsHash},
      ${watched?.definition}, ${json(watched?.proposed)}, ${json(watched?.args)})
    on conflict do nothing returning key`;
  if (created.length > 0) await stopTask(sql, task.id, FORGOTTEN);
}

const FORGOTTEN_SEND = 'The database was restored, and had lost the record of this send.';

/**
 * Enters a send as unknown, with a task and a call for it if those are forgotten too. It can only add doubt: a stub is
 * never sent, and a person must sign for what became of it. False if the ledger has the send, or has found its effect applied.
 */
export async function enterStub(database: Database, send: Send): Promise<boolean> {
  const { key, fence, taskId, tool, sentAt, watched } = send;
  await database.transaction((sql) => enterForgottenTask(sql, send, FORGOTTEN));
  return withTask(database, taskId, async (locked) => {
    const { sql, task } = locked;
    if ((await missingFrom(sql, [send])).length === 0) return false;
    if (await raiseFence(sql, send)) return false;
    await enterForgottenCall(locked, send, watched);
    const [call] = await sql<Pick<Call, 'args' | 'status'>>`select args, status from calls where key = ${key}`;
    // The task has gone on as if this was never sent, and would not come back to its doubt.
    if (call?.status) await stopTask(sql, taskId, FORGOTTEN);
    await sql`
      update calls set (status, shown, replayed, replays, delay, retry_at, line) = (null, null, false, null, null, null, null)
      where key = ${key}`;
    await describeCalls(sql, [{ ...send, tenant: task.tenant }]);
    const [approval] = await sql<Request>`
      select id, body from requests
      where task_id = ${taskId} and topic = ${key} and kind = 'approval' and outcome = 'approve' order by number desc limit 1`;
    const intent = {
      ...particularsOf(send),
      key,
      taskId,
      tool,
      argsHash: send.argsHash,
      tenant: task.tenant,
      undoes: task.undoes,
      args: call?.args ?? {},
      preview: watched?.preview ?? approval?.body.preview ?? null,
      rules: approval?.body.policy.approve ?? null,
      approvalId: approval?.id ?? null,
      mandateId: send.mandateId ?? null,
      terms: { resendWithinMs: 0, lookup: false, settlement: watched?.settlement },
      quietInMs: Date.parse(send.quietAt) - Date.parse(sentAt),
    };
    await claim(sql, [intent], { fence, sentAt });
    await noteError(sql, key, FORGOTTEN_SEND);
    await logAttempt(sql, send, 'send', 'unknown', FORGOTTEN_SEND);
    await closeRequest(locked, key, { outcome: 'void', unannounced: true });
    await sql`update tasks set checked_at = 'epoch' where id = ${taskId}`;
    return true;
  });
}
