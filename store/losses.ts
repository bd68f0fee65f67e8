// A ledger that has gone back in time: how it is noticed, and how what it forgot is entered again.
import { CountersignError } from '../protocol/errors.js';
import { particularsOf } from '../protocol/particulars.js';
import { FORGOTTEN } from '../protocol/task.js';
import type { Mark, Send } from '../protocol/witness.js';
import { type Call, describeCalls } from './calls.js';
import { type Database, json, only, type Sql } from './database.js';
import { publish } from './events.js';
import { claim, noteError, raiseFence } from './ledger.js';
import { logAttempt } from './outcomes.js';
import { closeRequest, type Request } from './requests.js';
import { stopTask, withTask } from './tasks.js';

/** The claims that the ledger does not have. */
export async function missingFrom<Claim extends Mark>(sql: Sql, marks: Claim[]): Promise<Claim[]> {
  if (marks.length === 0) return [];
  const rows = await sql<{ place: number }>`
    select place::int
    from unnest(${marks.map(({ key }) => key)}::text[], ${marks.map(({ fence }) => fence)}::int[])
      with ordinality as mark (key, fence, place)
    where coalesce((select fence from effects where key = mark.key), 0) < mark.fence order by place`;
  return rows.flatMap(({ place }) => marks[place - 1] ?? []);
}

/** The ID of the freeze that was set for a loss, until `recover` has run. */
export async function unrecoveredLoss(sql: Sql): Promise<string | undefined> {
  return (await sql<{ id: string }>`select id from freezes where loss and recovered_at is null`)[0]?.id;
}

/** For whatever would vouch for the ledger. */
export async function checkWhole(sql: Sql, witnessed: Mark[] = []): Promise<void> {
  if ((await missingFrom(sql, witnessed)).length === 0 && !(await unrecoveredLoss(sql))) return;
  throw new CountersignError(
    'refused',
    'The database has gone back in time, and lacks sends that were made. Run `countersign recover`.',
  );
}

export async function markRecovered(sql: Sql): Promise<void> {
  await sql`update freezes set recovered_at = now() where loss and recovered_at is null`;
}

export async function runningTasks(sql: Sql): Promise<string[]> {
  return (await sql<{ id: string }>`select id from tasks where state = 'running'`).map(({ id }) => id);
}

export async function lostTasks(sql: Sql): Promise<number> {
  return only(
    await sql<{ count: number }>`select count(*)::int from tasks where state = 'running' and lost_at is not null`,
  ).count;
}

/** What a claim leaves with the witness, as the rows have it, and how long ago it was made. */
export async function sendOf(sql: Sql, key: string): Promise<Send & { ageMs: number }> {
  const rows = await sql<Omit<Send, 'sentAt' | 'quietAt'> & { sentAt: Date; quietAt: Date; ageMs: number }>`
    select key, fence, tasks.id as task_id, tasks.tenant, subject, agent, fingerprint, step, calls.tool, label,
      calls.args_hash, effects.business_key, effects.business_keys, amount, effects.payee, effects.payee_id,
      effects.account, effects.undoes, sent_at, quiet_at,
      greatest(extract(epoch from clock_timestamp() - sent_at) * 1000, 0)::float8 as age_ms
    from effects join calls using (key) join tasks on tasks.id = effects.task_id where key = ${key}`;
  const send = only(rows);
  return { ...send, sentAt: send.sentAt.toISOString(), quietAt: send.quietAt.toISOString() };
}

const FORGOTTEN_SEND = 'The database was restored, and had lost the record of this send.';

/**
 * Enters a send as unknown, with a task and a call for it if those are forgotten too. It can only add doubt: a stub is
 * never sent, and a person must sign for what became of it. False if the ledger has the send, or has found its effect applied.
 */
export async function enterStub(database: Database, send: Send): Promise<boolean> {
  const { key, fence, taskId, tool, sentAt } = send;
  const created = await database.sql<{ id: string }>`
    insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, state, stop, error,
      created_at, ended_at, undoes)
    values (${taskId}, ${send.tenant}, ${send.subject}, '[]', ${sentAt}, ${send.agent}, '""', 'null', ${send.fingerprint},
      'failed', ${json(FORGOTTEN)}, ${json(FORGOTTEN)}, ${sentAt}, now(), (select key from effects where key = ${send.undoes}))
    on conflict do nothing returning id`;
  return withTask(database, taskId, async (locked) => {
    const { sql, task } = locked;
    if ((await missingFrom(sql, [send])).length === 0) return false;
    if (await raiseFence(sql, send)) return false;
    if (created.length > 0) await publish(sql, taskId, { type: 'task.failed', error: FORGOTTEN });
    const known = await sql<{ key: string }>`select key from calls where key = ${key}`;
    // Its model cannot go on from a turn that is lost.
    if (known.length === 0) await stopTask(sql, taskId, FORGOTTEN);
    const [call] = await sql<Pick<Call, 'args'>>`
      insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args_hash)
      values (${key}, ${taskId}, ${send.step}, 0, ${tool}, ${send.label}, true, true, false, ${send.argsHash})
      on conflict (key) do update
      set (status, shown, replayed, replays, delay, retry_at, line) = (null, null, false, null, null, null, null)
      returning args`;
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
      preview: approval?.body.preview ?? null,
      rules: approval?.body.policy.approve ?? null,
      approvalId: approval?.id ?? null,
      terms: { resendWithinMs: 0, lookup: false },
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
