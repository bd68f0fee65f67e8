// Enters again the sends and stops that a restored ledger has forgotten. An entry can only add doubt or stop money, and
// making it twice changes nothing.

import { particularsOf } from '../protocol/particulars.js';
import { type CallResult, FORGOTTEN, type Stop } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import type { QueuedFacts, Rejected, Send, TaskFacts, Watched, WitnessedCall } from '../protocol/witness.js';
import { type Call, describeCalls, finishCall } from './calls.js';
import { type Database, json, type Sql } from './database.js';
import { publish } from './events.js';
import { claim, noteError, raiseFence } from './ledger.js';
import { missingFrom } from './losses.js';
import { nudge } from './nudges.js';
import { logAttempt } from './outcomes.js';
import { closeRequest, type Request, voidRequests } from './requests.js';
import { findTask, type Locked, stopTask, withTask } from './tasks.js';

/** Enters a task as ended by `stop`, so that it can never act. False if the ledger has it. */
async function enterForgottenTask(
  sql: Sql,
  task: TaskFacts & Partial<Pick<Send, 'sentAt' | 'watched'>>,
  stop: Stop,
): Promise<boolean> {
  const { taskId, watched, sentAt } = task;
  const error = stop.code === 'cancelled' ? undefined : { code: stop.code, message: stop.message };
  const created = await sql<{ id: string }>`
    with queued as (delete from submissions where task_id = ${taskId} returning batch)
    insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, scheduled_at, state,
      stop, error, created_at, ended_at, undoes, parent, is_parent, batch)
    select ${taskId}, ${task.tenant}, ${task.subject}, ${json(watched?.scopes ?? [])}, began, ${task.agent}, '""',
      ${json(watched?.input ?? null)}, ${task.fingerprint}, ${watched?.scheduledAt}, ${error ? 'failed' : 'cancelled'},
      ${json(stop)}, ${json(error)}, began, now(), (select key from effects where key = ${task.undoes}),
      ${task.parent}, exists (select from tasks where parent = ${taskId}),
      (select batch from queued)
    from coalesce(${sentAt}, now()) as began
    on conflict do nothing returning id`;
  if (created.length > 0 && task.parent) await sql`update tasks set is_parent = true where id = ${task.parent}`;
  if (created.length > 0 && error) await publish(sql, taskId, { type: 'task.failed', error });
  return created.length > 0;
}

/**
 * Enters a call unless the ledger has it. The call's task then stops, since a model cannot go on from a turn that is
 * lost.
 */
async function enterForgottenCall({ sql, task }: Locked, call: WitnessedCall, watched?: Watched | null): Promise<void> {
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
 * Enters a send as unknown, with a task and a call for it if those are forgotten too. The entry can only add doubt: a
 * stub is never sent, and a person must sign for what became of it. False if the ledger has the send, or has found its
 * effect applied.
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
    // The task has gone on as if the call was never sent, and would not come back to resolve the doubt.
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

async function windDown(locked: Locked, stop: Stop): Promise<void> {
  await stopTask(locked.sql, locked.task.id, stop);
  await voidRequests(locked, true);
  await nudge(locked.sql, locked.task.id, 'recheck');
}

/** An undo that has forgotten a step would take it again under another ID, and so get round the step's stop. */
async function stopUndo(sql: Sql, { taskId, undoes }: TaskFacts): Promise<string[]> {
  const others = await sql<{ id: string }>`
    with pointed as (
      update undos set step_id = ${taskId}
      where ended_at is null and task_id = (select task_id from effects where key = ${undoes} and state = 'applied')
    )
    select id from tasks where state = 'running' and undoes = ${undoes}`;
  return others.map(({ id }) => id);
}

/** A forgotten task is entered as ended, so that running its file again does not start it. */
async function enterTask(database: Database, task: TaskFacts, stop: Stop): Promise<void> {
  const others = await database.transaction(async (sql) =>
    (await enterForgottenTask(sql, task, stop)) && task.undoes ? stopUndo(sql, task) : [],
  );
  for (const id of others) await withTask(database, id, (locked) => windDown(locked, stop));
  // The ledger may also have forgotten that an expired line was taken up again, and must not take it up once more.
  await database.sql`
    update tasks set stop = ${json(stop)}
    where id = ${task.taskId} and stop is null and state = 'failed'
      and exists (select from calls where task_id = tasks.id and status = 'expired')
      and not exists (select from effects where task_id = tasks.id and state <> 'not_applied')`;
}

export async function enterTaskStop(database: Database, task: TaskFacts, stop: Stop): Promise<void> {
  await enterTask(database, task, stop);
  await withTask(database, task.taskId, (locked) => windDown(locked, stop));
}

/** A submission that is forgotten too is entered as refused, so that it keeps its stop if it is sent again. */
export async function enterSubmissionStop(database: Database, task: QueuedFacts, stop: Stop): Promise<void> {
  const { taskId, tenant, agent, fingerprint } = task;
  await database.sql`
    insert into submissions as old (task_id, tenant, agent, fingerprint, stop, error)
    select ${taskId}, ${tenant}, ${agent}, ${fingerprint}, ${json(stop)}, ${json(FORGOTTEN)}
    where not exists (select from tasks where id = ${taskId})
    on conflict (task_id) do update
    set stop = excluded.stop, fingerprint = case when old.error is null then old.fingerprint else excluded.fingerprint end`;
  if (await findTask(database.sql, taskId)) await withTask(database, taskId, (locked) => windDown(locked, stop));
}

/** Ends the call with `result`, and has its business keys remember the rejection. */
export async function enterRejection(database: Database, rejected: Rejected, result: CallResult): Promise<void> {
  const { task, call, requestId, name } = rejected;
  // SQL reads no field of JSON that holds a NUL.
  const reason = rejected.reason && excerpt(rejected.reason);
  await enterTask(database, task, FORGOTTEN);
  await withTask(database, task.taskId, async (locked) => {
    const { sql, now } = locked;
    if (rejected.of === 'release') {
      const open = await sql`select from requests where id = ${requestId} and kind = 'release' and outcome is null`;
      if (open.length > 0) await closeRequest(locked, call.key, { outcome: 'void', unannounced: true });
      return;
    }
    await enterForgottenCall(locked, call);
    const happenedAt = new Date(Math.min(Date.parse(rejected.at), now.getTime()));
    const [found] = await sql<{ state: string | null }>`
      update calls set recovered_rejection = ${json({ request_id: requestId, name, reason, happened_at: happenedAt })}
      where key = ${call.key} and task_id = ${task.taskId}
      returning (select state from effects where key = calls.key)`;
    if (!found) return;
    if (found.state === null) await describeCalls(sql, [{ ...call, tenant: locked.task.tenant }]);
    // A call in doubt gets no result, so only its task's stop keeps it from being sent again.
    if (found.state !== null && found.state !== 'not_applied') return windDown(locked, FORGOTTEN);
    await finishCall(sql, call.key, result);
    await closeRequest(locked, call.key, { outcome: 'void', unannounced: true });
    await nudge(sql, task.taskId, 'recheck');
  });
}
