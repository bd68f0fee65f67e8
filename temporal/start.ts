// Starting and waking workflows. A workflow is told only which rows are its own.

import {
  type Client,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowExecutionDescription,
} from '@temporalio/client';
import { effectWorkflowId } from '../protocol/ids.js';
import { DECISION_SIGNAL, FORMAT, RECHECK_SIGNAL, RUN_WORKFLOW, TASK_WORKFLOW } from '../protocol/messages.js';
import { FORGOTTEN, type TaskError, TERMINATED } from '../protocol/task.js';
import { linkToParent, startOptions } from '../protocol/workflow-options.js';
import type { Delivery } from '../store/deliveries.js';
import type { NewRun } from '../store/runs.js';
import { unlessGone } from './inspect.js';

interface Placement {
  taskQueue: string;
  /** Whether Temporal may have excerpts of content. */
  excerpts: boolean;
}

interface Startable {
  id: string;
  tenant: string;
  agent: string;
  batch?: string | null;
  goal?: string;
  parent?: string | null;
  /** The task queue that a queued task was submitted to. */
  taskQueue?: string;
}

const POLICIES = {
  /** The rows say that the task is new, so a workflow under its ID is left from a refusal, a restore or an older release. */
  afresh: { workflowIdReusePolicy: 'ALLOW_DUPLICATE', workflowIdConflictPolicy: 'TERMINATE_EXISTING' },
  /** A closed workflow may have been terminated on purpose, and the sweeper then ends its task. */
  ifMissing: { workflowIdReusePolicy: 'REJECT_DUPLICATE' },
  /** For a line that leaves its run. A closed workflow under its ID is left from a refusal or an expiry. */
  unlessOpen: { workflowIdReusePolicy: 'ALLOW_DUPLICATE' },
} as const;

const detailsOf = ({ options }: Client, parent?: string | null): { staticDetails?: string } =>
  parent ? { staticDetails: linkToParent(options.namespace, parent) } : {};

/** For `.catch` of a start. */
export function unlessStarted(error: unknown): undefined {
  if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
}

/** False if the ID has a workflow that the policy `when` does not replace. */
export async function startTask(
  temporal: Client,
  { taskQueue, excerpts }: Placement,
  task: Startable,
  when: keyof typeof POLICIES,
): Promise<boolean> {
  const starting = temporal.workflow.start(TASK_WORKFLOW, {
    ...startOptions(excerpts && task.goal ? `${task.agent}: ${task.goal}` : task.agent, task),
    ...POLICIES[when],
    ...detailsOf(temporal, task.parent),
    workflowId: task.id,
    taskQueue: task.taskQueue ?? taskQueue,
    args: [FORMAT],
  });
  return (await starting.catch(unlessStarted)) !== undefined;
}

/** False if the run has a workflow, open or closed. */
export async function startRun(
  temporal: Client,
  { id, tenant, batch, size, taskQueue, parent }: NewRun,
): Promise<boolean> {
  const starting = temporal.workflow.start(RUN_WORKFLOW, {
    ...startOptions(`${batch}: ${size} ${size === 1 ? 'call' : 'calls'}`, { tenant, batch, agent: 'run:' }),
    ...POLICIES.ifMissing,
    ...detailsOf(temporal, parent),
    workflowId: id,
    taskQueue,
    args: [FORMAT],
  });
  return (await starting.catch(unlessStarted)) !== undefined;
}

/**
 * Why a workflow is closed while its task's rows say that it runs. A workflow that ended by itself had written its end
 * to the rows, so the rows must have lost it.
 */
export function whyClosed({ status }: WorkflowExecutionDescription): TaskError {
  return status.name === 'TERMINATED' || status.name === 'TIMED_OUT' ? TERMINATED : FORGOTTEN;
}

/** With a call's key, also wakes the workflow that may be looking after that call's effect. */
export async function wake(temporal: Client, taskId: string, callKey?: string | null): Promise<void> {
  for (const workflowId of [taskId, ...(callKey ? [effectWorkflowId(taskId, callKey)] : [])])
    await temporal.workflow.getHandle(workflowId).signal(RECHECK_SIGNAL).catch(unlessGone);
}

/** False if no workflow waits for the request. */
export function signalDecision(temporal: Client, { taskId, requestId, topic, apart, run }: Delivery): Promise<boolean> {
  const signalling = temporal.workflow
    .getHandle(apart ? effectWorkflowId(taskId, topic) : (run ?? taskId))
    .signal(DECISION_SIGNAL, requestId);
  return signalling.then(
    () => true,
    (error: unknown) => unlessGone(error) ?? false,
  );
}

/**
 * The row is what stops the task. Cancelling the workflow ends the task's waits at once, and has the Temporal UI show
 * it as cancelled.
 */
export async function cancelWorkflow(temporal: Client, taskId: string): Promise<void> {
  await temporal.workflow.getHandle(taskId).cancel().catch(unlessGone);
}
