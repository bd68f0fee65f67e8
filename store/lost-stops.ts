// How a stop that the ledger has forgotten is entered again. Each only stops money, and entering it twice changes nothing.
import { type CallResult, FORGOTTEN, type Stop } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import type { Rejected, TaskFacts } from '../protocol/witness.js';
import { describeCalls, finishCall } from './calls.js';
import { type Database, json, type Sql } from './database.js';
import { enterForgottenCall, enterForgottenTask } from './losses.js';
import { closeRequest, voidRequests } from './requests.js';
import { nudge } from './sweeping.js';
import { type Locked, stopTask, withTask } from './tasks.js';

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
}

export async function enterTaskStop(database: Database, task: TaskFacts, stop: Stop): Promise<void> {
  await enterTask(database, task, stop);
  await withTask(database, task.taskId, (locked) => windDown(locked, stop));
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
