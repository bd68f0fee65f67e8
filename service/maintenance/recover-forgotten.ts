// Finds the tasks and runs that Temporal has, and that the database has forgotten.

import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import pMap from 'p-map';
import { EFFECT_WORKFLOW, RECHECK_SIGNAL, RUN_WORKFLOW, TASK_WORKFLOW } from '../../protocol/messages.js';
import { FORGOTTEN } from '../../protocol/task.js';
import type { Sql } from '../../store/database.js';
import { lastRecovery } from '../../store/losses.js';
import { findRun } from '../../store/runs.js';
import { findSubmission } from '../../store/submissions.js';
import { findTask } from '../../store/tasks.js';
import { failureCodeOf, unlessGone } from '../../temporal/inspect.js';

const AT_ONCE = 8;

/** A submission keeps its task known if it was cancelled, or if a workflow may yet admit it. */
async function isForgotten(sql: Sql, { workflowId, type, closeTime }: WorkflowExecutionInfo): Promise<boolean> {
  if (type === EFFECT_WORKFLOW) return false;
  if (type === RUN_WORKFLOW) return !(await findRun(sql, workflowId));
  // The submission is read first, because admission puts the task in its place.
  const submission = await findSubmission(sql, workflowId);
  if (submission && (submission.stop || !closeTime || closeTime < submission.createdAt)) return false;
  return !(await findTask(sql, workflowId));
}

/** Has every open workflow look at its rows again, which also takes forgotten requests out of the inbox. */
async function recheckAll(temporal: Client, sql: Sql): Promise<string[]> {
  const query = `WorkflowType IN ('${TASK_WORKFLOW}', '${RUN_WORKFLOW}', '${EFFECT_WORKFLOW}') AND ExecutionStatus = 'Running'`;
  const open = await pMap(temporal.workflow.list({ query }), (workflow) => workflow);
  async function recheck(workflow: WorkflowExecutionInfo): Promise<string[]> {
    const forgotten = (await isForgotten(sql, workflow)) ? [workflow.workflowId] : [];
    await temporal.workflow.getHandle(workflow.workflowId).signal(RECHECK_SIGNAL).catch(unlessGone);
    return forgotten;
  }
  return (await pMap(open, recheck, { concurrency: AT_ONCE })).flat();
}

/**
 * The workflows that found their rows gone before `recover` ran. Those from before the last recovery were listed then,
 * and their work may have been done since under other IDs. A task that was refused has no row either.
 */
async function failedAsForgotten(temporal: Client, sql: Sql): Promise<string[]> {
  const since = (await lastRecovery(sql)).toISOString();
  const query = `WorkflowType IN ('${TASK_WORKFLOW}', '${RUN_WORKFLOW}') AND ExecutionStatus = 'Failed' AND StartTime > '${since}'`;
  async function examine(workflow: WorkflowExecutionInfo): Promise<string[]> {
    const { workflowId, runId } = workflow;
    if (!(await isForgotten(sql, workflow))) return [];
    return (await failureCodeOf(temporal, { workflowId, runId })) === FORGOTTEN.code ? [workflowId] : [];
  }
  return (await pMap(temporal.workflow.list({ query }), examine, { concurrency: AT_ONCE })).flat();
}

/** Wakes every open workflow on the way. Those that have failed are searched only after a loss. */
export async function findForgotten(temporal: Client, sql: Sql, isLoss: boolean): Promise<string[]> {
  const open = await recheckAll(temporal, sql);
  return [...new Set([...open, ...(isLoss ? await failedAsForgotten(temporal, sql) : [])])].sort();
}
