// What `migrate` notes while it starts an older release's workflows again, so that it can be stopped and run anew.
import { only, type Sql } from './database.js';
import { hasTable } from './schema.js';

export interface OldRun {
  workflowId: string;
  runId: string;
}

/** Whether the ledger names its namespace. Release 1's schema has no such column. */
export async function isBound(sql: Sql): Promise<boolean> {
  return (await sql`select 1 from deployment where to_json(deployment) ->> 'namespace' is not null`).length > 0;
}

/** The task queues on which workers have served this ledger. Release 1 kept no note of them. */
export async function ledgerQueues(sql: Sql): Promise<string[]> {
  if (!(await hasTable(sql, 'configs'))) return [];
  return (await sql<{ taskQueue: string }>`select task_queue from configs`).map(({ taskQueue }) => taskQueue);
}

export async function noteOldRuns(sql: Sql, runs: OldRun[]): Promise<void> {
  await sql`
    insert into old_runs
    select * from unnest(${runs.map(({ workflowId }) => workflowId)}::text[], ${runs.map(({ runId }) => runId)}::text[])
    on conflict do nothing`;
}

export const oldRuns = (sql: Sql): Promise<OldRun[]> => sql`select workflow_id, run_id from old_runs`;

export async function forgetOldRun(sql: Sql, { workflowId, runId }: OldRun): Promise<void> {
  await sql`delete from old_runs where workflow_id = ${workflowId} and run_id = ${runId}`;
}

/** Whether a decision is for a request of this task, and is neither judged nor copied yet. */
export async function isNewDecision(sql: Sql, taskId: string, requestId: string, jws: string): Promise<boolean> {
  const rows = await sql<{ isNew: boolean }>`
    select exists (select from requests where id = ${requestId} and task_id = ${taskId})
      and not exists (select from decisions where task_id = ${taskId} and jws = ${jws})
      and not exists (select from deliveries where task_id = ${taskId} and receipt is null and jws = ${jws}) as is_new`;
  return only(rows).isNew;
}

/** From here on, workers and clients serve the ledger again. */
export async function finishRestarts(sql: Sql): Promise<void> {
  await sql`update deployment set old_workflows = false`;
}
