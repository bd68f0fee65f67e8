// After the loss of either store: each is brought up to what the other still has. It can be run any number of times.
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { describe, isOpen, unlessGone } from '../activities/inspect.js';
import { startFromRows, whyClosed } from '../activities/resume.js';
import { testimonies } from '../activities/witness.js';
import { isBehind, sendBehind } from '../engine/restore.js';
import { RECHECK_SIGNAL, SETTLE_WORKFLOW, TASK_WORKFLOW } from '../protocol/messages.js';
import type { Send } from '../protocol/witness.js';
import type { Database, Sql } from '../store/database.js';
import { endTerminated } from '../store/ending.js';
import { freezeForLoss } from '../store/freezes.js';
import { enterStub, markRecovered, missingFrom, runningTasks, unrecoveredLoss } from '../store/losses.js';
import { checkNamespace } from '../store/namespace.js';
import { markLost } from '../store/sweeping.js';
import { findTask } from '../store/tasks.js';
import type { Link } from './link.js';
import { addSearchAttributes } from './prepare.js';
import { recoverSchedules, type ScheduleRecovery } from './recover-schedules.js';

export interface Recovery extends ScheduleRecovery {
  /** The sends that the ledger had forgotten, now in it as unknown. */
  entered: Pick<Send, 'key' | 'taskId' | 'tool' | 'businessKey' | 'amount' | 'payee' | 'sentAt'>[];
  /** Set if the oldest send that Temporal remembers was forgotten too, so earlier ones may be. */
  blindBefore: string | null;
  /** Tasks that the database has forgotten, and whose workflows now end. They can be started again. */
  forgotten: string[];
  /** Tasks whose workflows had ended, which the database had forgotten. */
  ended: string[];
  /** Tasks whose workflows Temporal had lost. */
  restarted: string[];
  /** The freeze that the loss set. An operator can lift it now. */
  freeze: string | null;
}

const AT_ONCE = 8;

/** Oldest first. The witness's runs are read back to the first of which the ledger has every claim. */
async function forgottenSends(
  temporal: Client,
  { sql }: Database,
  taskQueue: string,
): Promise<{ sends: Send[]; blindBefore: string | null }> {
  let [sends, blindBefore]: [Send[], string | null] = [[], null];
  for await (const { since, signals } of testimonies(temporal, taskQueue)) {
    const claims = signals.flatMap(({ marks, details }) => marks.map((mark) => ({ mark, details, ...mark })));
    const missing = await missingFrom(sql, claims);
    blindBefore = missing[0] && missing[0] === claims[0] ? since.toISOString() : null;
    if (missing.length === 0 && claims.length > 0) break;
    sends = [...(await pMap(missing, async ({ mark, details }) => sendBehind(mark, await details()))), ...sends];
  }
  return { sends, blindBefore };
}

/** One that no worker has taken yet has no rows either. It will run, so nobody must be told to start it again. */
async function isForgotten(temporal: Client, sql: Sql, taskId: string): Promise<boolean> {
  if (await findTask(sql, taskId)) return false;
  const history = await temporal.workflow.getHandle(taskId).fetchHistory().catch(unlessGone);
  const taken = history?.events?.some((event) => event.workflowTaskCompletedEventAttributes) ?? false;
  return taken && !(await findTask(sql, taskId));
}

/** Has every open workflow look at its rows again, which also takes forgotten requests out of the inbox. */
async function recheckAll(temporal: Client, { sql }: Database): Promise<string[]> {
  const query = `WorkflowType IN ('${TASK_WORKFLOW}', '${SETTLE_WORKFLOW}') AND ExecutionStatus = 'Running'`;
  const open = await pMap(temporal.workflow.list({ query }), (workflow) => workflow);
  const forgotten: string[] = [];
  await pMap(
    open,
    async ({ workflowId, type }) => {
      if (type === TASK_WORKFLOW && (await isForgotten(temporal, sql, workflowId))) forgotten.push(workflowId);
      await temporal.workflow.getHandle(workflowId).signal(RECHECK_SIGNAL).catch(unlessGone);
    },
    { concurrency: AT_ONCE },
  );
  return forgotten.sort();
}

async function matchWorkflows(
  temporal: Client,
  database: Database,
  taskQueue: string,
): Promise<Pick<Recovery, 'ended' | 'restarted'>> {
  const { sql } = database;
  const [ended, restarted]: [string[], string[]] = [[], []];
  async function match(taskId: string): Promise<void> {
    const workflow = await describe(temporal, taskId);
    if (workflow && !isOpen(workflow) && (await endTerminated(database, taskId, whyClosed(workflow))))
      ended.push(taskId);
    const task = workflow ? undefined : await findTask(sql, taskId);
    if (task?.state !== 'running') return;
    if (await startFromRows(temporal, sql, taskQueue, task)) restarted.push(taskId);
    await markLost(database, taskId, false);
  }
  await pMap(await runningTasks(sql), match, { concurrency: AT_ONCE });
  return { ended: ended.sort(), restarted: restarted.sort() };
}

/** `restored`: the operator knows of a restore, which the witness cannot see if it lost no send. */
export async function recover(link: Link, database: Database, restored = false): Promise<Recovery> {
  const { sql } = database;
  const { taskQueue } = link.settings;
  await link.use(({ options }) => checkNamespace(sql, options.namespace));
  if (restored) await freezeForLoss(database);
  await addSearchAttributes(link);
  return link.use(async (temporal) => {
    const { sends, blindBefore } = await forgottenSends(temporal, database, taskQueue);
    const behind = await isBehind(database, sends);
    const entered = new Map<string, Recovery['entered'][number]>();
    for (const send of sends) {
      const { key, taskId, tool, businessKey, amount, payee, sentAt } = send;
      if (await enterStub(database, send)) entered.set(key, { key, taskId, tool, businessKey, amount, payee, sentAt });
    }
    const matched = await matchWorkflows(temporal, database, taskQueue);
    const forgotten = await recheckAll(temporal, database);
    const schedules = await recoverSchedules(link, behind);
    const freeze = (behind && (await unrecoveredLoss(sql))) || null;
    await markRecovered(sql);
    return { entered: [...entered.values()], blindBefore, forgotten, ...matched, ...schedules, freeze };
  });
}
