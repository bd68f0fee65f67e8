// Columns are named one by one: these rows are the audit file's format, which a migration must not change.

import { CountersignError } from '../protocol/errors.js';
import { distinctFiles, type FileRef } from '../protocol/files.js';
import { addTo } from '../protocol/groups.js';
import type { Json } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { windowOf } from '../protocol/mandate.js';
import { fromMinor } from '../protocol/money.js';
import type { Period } from '../protocol/report.js';
import type { RequestBody } from '../protocol/request.js';
import { type Database, only, type Sql } from './database.js';
import type { Lifting } from './freezes.js';
import { checkWhole } from './losses.js';
import { findMandates } from './mandates.js';
import { noSuchTask } from './tasks.js';

type Row = Record<string, unknown>;

interface TaskRecord {
  task: Row;
  turns: Row[];
  calls: Row[];
  requests: Row[];
  refusedDecisions: Row[];
  effects: Row[];
  edits: Row[];
  freezes: Row[];
  undos: Row[];
  mandates: Row[];
  files: FileRef[];
}

/** Groups rows by their `parent` column, and drops that column. */
function byParent(rows: (Row & { parent: string })[]): Map<string, Row[]> {
  const groups = new Map<string, Row[]>();
  for (const { parent, ...row } of rows) addTo(groups, parent, row);
  return groups;
}

async function callsOf(sql: Sql, taskId: string): Promise<Row[]> {
  const calls = await sql<Row & { result: string | null }>`
    select key, edits, step, tool, mutating, proposed, dropped_identity, args, business_key, business_keys, amount, status, replayed,
      shown as result, settled_at
    from calls where task_id = ${taskId} order by step, position`;
  return calls.map((call) => ({ ...call, result: JSON.parse(call.result ?? 'null') as Json }));
}

async function requestsOf(sql: Sql, taskId: string): Promise<Row[]> {
  const requests = await sql<Row & { body: RequestBody; result: string | null }>`
    select topic, body, outcome, reason, closed_at, (
      select coalesce(long_results.body, shown) from calls left join long_results using (key)
      where key = topic and outcome = 'answer'
    ) as result
    from requests where task_id = ${taskId} order by number`;
  const decisions = byParent(
    await sql<Row & { parent: string }>`
    select request_id as parent, subject, name, verdict, created_at as counted_at, public_key, jws_of(decisions) as jws,
      proof_of(decisions) as proof
    from decisions where task_id = ${taskId} and counted order by id`,
  );
  return requests.map(({ result, ...request }) => ({
    ...request,
    decisions: decisions.get(request.body.id) ?? [],
    ...(result !== null && { result: JSON.parse(result) as Json }),
  }));
}

async function effectsOf(sql: Sql, taskId: string): Promise<Row[]> {
  const effects = await sql<Row & { key: string; currency: string | null; amountMinor: string }>`
    select key, step, effects.tool, effects.args, preview, effects.business_key, effects.business_keys,
      effects.payee, effects.payee_id, effects.account, currency, amount_minor,
      approval_id, mandate_id, state, contradicted, stub, left(key, 32) as reference, went_out_at(effects) as sent_at, settlement,
      settlement_at, undoes
    from effects join calls using (key) where effects.task_id = ${taskId} order by step, position`;
  const attempts = byParent(
    await sql<Row & { parent: string }>`
    select key as parent, attempts.fence, source, event, detail, created_at as recorded_at
    from attempts join effects using (key) where task_id = ${taskId} order by id`,
  );
  return effects.map(({ currency, amountMinor, ...effect }) => ({
    ...effect,
    amount: currency === null ? null : fromMinor(BigInt(amountMinor), currency),
    attempts: attempts.get(effect.key) ?? [],
  }));
}

/** The freezes that covered a mutating call of the task, while the task ran or its effects were being sent. */
async function freezesOver(sql: Sql, taskId: string): Promise<Row[]> {
  const freezes = await sql<Row & { lifting: Lifting | null }>`
    select freezes.id, freezes.tenant, tool, reason, set_by, set_at, lifted_at, lifting from freezes, tasks
    where tasks.id = ${taskId} and coalesce(freezes.tenant = tasks.tenant, true) and coalesce(lifted_at > created_at, true)
      and (ended_at is null or set_at < greatest(ended_at, (select max(sent_at) from effects where task_id = tasks.id)))
      and exists (
        select from calls where task_id = tasks.id and mutating and coalesce(tool like like_pattern(freezes.tool), true)
      )
    order by set_at`;
  return freezes.map(({ lifting, ...freeze }) => ({
    ...freeze,
    lifting: lifting && {
      subject: lifting.subject,
      name: lifting.name,
      publicKey: lifting.publicKey,
      jws: lifting.jws,
    },
  }));
}

/**
 * The mandates that the task's effects went under, with their signatures. Other tasks' payments appear only with the
 * fields that a running total needs.
 */
async function mandatesOf(sql: Sql, taskId: string): Promise<Row[]> {
  const used = await sql<{ id: string }>`
    select distinct mandate_id as id from effects where task_id = ${taskId} and mandate_id is not null order by 1`;
  const mandates: Row[] = [];
  for (const { id } of used) {
    const [mandate] = await findMandates(sql, { id, all: true });
    if (!mandate) continue;
    const { bounds, request, endedAt, ending } = mandate;
    const payments = await sql<{ key: string; minor: string; lastSentAt: Date }>`
      select key, amount_minor as minor, sent_at as last_sent_at
      from effects, (
        select min(sent_at) as first, max(sent_at) as last from effects where task_id = ${taskId} and mandate_id = ${id}
      ) as own
      where mandate_id = ${id} and state <> 'not_applied' and not stub and not contradicted
        and sent_at between first - ${Math.max(...bounds.limits.map(windowOf))} * interval '1 ms' and last
      order by sent_at`;
    mandates.push({
      id,
      request: (await requestsOf(sql, id)).find(({ body }) => (body as RequestBody).id === request.id),
      endedAt,
      ending,
      payments: payments.map(({ minor, ...payment }) => ({
        ...payment,
        amount: fromMinor(BigInt(minor), bounds.currency),
      })),
    });
  }
  return mandates;
}

/** The task's files that are still stored. Once a task is pruned, only its requests have their names. */
async function filesOf(sql: Sql, taskId: string, requests: Row[]): Promise<FileRef[]> {
  const { files, held } = only(
    await sql<{ files: FileRef[] | null; held: string[] }>`
      select files, array(select sha256 from task_files where task_id = id) as held from tasks where id = ${taskId}`,
  );
  const named = files ?? requests.flatMap(({ body }) => (body as RequestBody).files ?? []);
  return distinctFiles(named).filter(({ sha256 }) => held.includes(sha256));
}

/** All that the rows say about a task, as of one instant, even while it runs. */
export function readTaskRecord(database: Database, taskId: string): Promise<TaskRecord> {
  return database.transaction(async (sql) => {
    await sql`set transaction isolation level repeatable read, read only`;
    const [task] = await sql<Row>`
      select id, (select id from deployment) as deployment, tenant, subject as requester, scopes, agent, goal, input,
        batch, state, output, error, stop, refused_decisions::float8, created_at, scheduled_at, ended_at, pruned_at,
        asked_by, parent, array(select id from tasks where parent = ${taskId} order by id) as children, now() as exported_at
      from tasks where id = ${taskId}`;
    await checkWhole(sql);
    if (!task) throw noSuchTask(taskId);
    const [revocation = null] = await sql<Row>`
      select revoked_at, revoked_by from revocations join tasks using (tenant, subject)
      where id = ${taskId} and revoked_at >= granted_at`;
    const requests = await requestsOf(sql, taskId);
    return {
      task: { ...task, revocation },
      turns: await sql<Row>`
        select step, offered, content, note, created_at from turns where task_id = ${taskId} order by step`,
      calls: await callsOf(sql, taskId),
      requests,
      files: await filesOf(sql, taskId, requests),
      refusedDecisions: await sql<Row>`
        select created_at as refused_at, receipt, jws_of(decisions) as jws from decisions
        where task_id = ${taskId} and not counted order by id`,
      effects: await effectsOf(sql, taskId),
      edits: await sql<Row>`
        select edit.key, edit.edits, old.proposed as proposed_before, edit.proposed
        from calls as edit join calls as old on old.key = edit.edits
        where edit.task_id = ${taskId} order by old.settled_at`,
      freezes: await freezesOver(sql, taskId),
      mandates: await mandatesOf(sql, taskId),
      undos: await sql<Row>`
        select asked_by, reason, step_id, ended_at, problem from undos where task_id = ${taskId} order by id`,
    };
  });
}

/** The tasks that started in a period, and those with an effect that went out or came back in it. */
export async function tasksOfPeriod(
  sql: Sql,
  { since, until, tenant }: Period & { tenant?: string },
): Promise<{ ids: string[]; deployment: string; exportedAt: Date }> {
  const from = since ?? '-infinity';
  const to = until ?? 'infinity';
  const found = only(
    await sql<{ ids: string[]; deployment: string; exportedAt: Date }>`
      select id as deployment, now() as exported_at, array(
        select task_id from (
          select id as task_id, tenant from tasks where created_at >= ${from} and created_at < ${to}
          union
          select task_id, tenant from effects_sent(${since}, ${until})
          union
          select task_id, tenant from effects
          where state = 'released' and released_at(effects) >= ${from} and released_at(effects) < ${to}
        ) as touched
        where ${tenant}::text is null or tenant = ${tenant}
        order by task_id limit ${limits.auditPeriodTasks + 1}
      ) as ids
      from deployment`,
  );
  if (found.ids.length <= limits.auditPeriodTasks) return found;
  throw new CountersignError(
    'invalid_input',
    `The period has more than ${limits.auditPeriodTasks} tasks. Export it in shorter ones, or by --tenant.`,
  );
}
