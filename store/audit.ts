// Columns are named one by one: these rows are the audit file's format, which a migration must not change.
import type { Json } from '../protocol/json.js';
import { fromMinor } from '../protocol/money.js';
import type { RequestBody } from '../protocol/request.js';
import type { Database, Sql } from './database.js';
import { noSuchTask } from './tasks.js';

type Row = Record<string, unknown>;

interface TaskRecord {
  task: Row;
  turns: Row[];
  calls: Row[];
  requests: Row[];
  refusedDecisions: Row[];
  effects: Row[];
}

async function callsOf(sql: Sql, taskId: string): Promise<Row[]> {
  const calls = await sql<Row & { result: string | null }>`
    select key, step, tool, mutating, proposed, dropped_identity, args, business_key, amount, status, replayed,
      shown as result, settled_at
    from calls where task_id = ${taskId} order by step, position`;
  return calls.map((call) => ({ ...call, result: JSON.parse(call.result ?? 'null') as Json }));
}

async function requestsOf(sql: Sql, taskId: string): Promise<Row[]> {
  const requests = await sql<Row & { body: RequestBody }>`
    select topic, body, outcome, reason, closed_at from requests where task_id = ${taskId} order by number`;
  const decisions = await sql<Row & { requestId: string }>`
    select request_id, subject, name, verdict, created_at as counted_at, public_key, jws
    from decisions where task_id = ${taskId} and counted order by id`;
  return requests.map((request) => ({
    ...request,
    decisions: decisions.flatMap(({ requestId, ...decision }) => (requestId === request.body.id ? decision : [])),
  }));
}

async function effectsOf(sql: Sql, taskId: string): Promise<Row[]> {
  const effects = await sql<Row & { key: string; currency: string | null; amountMinor: string }>`
    select key, step, effects.tool, effects.args, preview, effects.business_key, payee, currency, amount_minor,
      approval_id, state, contradicted
    from effects join calls using (key) where effects.task_id = ${taskId} order by step, position`;
  const attempts = await sql<Row & { key: string }>`
    select key, attempts.fence, source, event, detail, created_at as recorded_at
    from attempts join effects using (key) where task_id = ${taskId} order by id`;
  return effects.map(({ currency, amountMinor, ...effect }) => ({
    ...effect,
    amount: currency === null ? null : fromMinor(BigInt(amountMinor), currency),
    attempts: attempts.flatMap(({ key, ...attempt }) => (key === effect.key ? attempt : [])),
  }));
}

/** All that the rows say about a task, as of one instant, even while it runs. */
export function readTaskRecord(database: Database, taskId: string): Promise<TaskRecord> {
  return database.transaction(async (sql) => {
    await sql`set transaction isolation level repeatable read, read only`;
    const [task] = await sql<Row>`
      select id, (select id from deployment) as deployment, tenant, subject as requester, scopes, agent, goal, input,
        batch, state, output, error, refused_decisions::float8, created_at, scheduled_at, ended_at, pruned_at,
        now() as exported_at
      from tasks where id = ${taskId}`;
    if (!task) throw noSuchTask(taskId);
    return {
      task,
      turns: await sql<Row>`
        select step, offered, content, note, created_at from turns where task_id = ${taskId} order by step`,
      calls: await callsOf(sql, taskId),
      requests: await requestsOf(sql, taskId),
      refusedDecisions: await sql<Row>`
        select created_at as refused_at, receipt, jws from decisions
        where task_id = ${taskId} and not counted order by id`,
      effects: await effectsOf(sql, taskId),
    };
  });
}
