// Workflows that are started from the rows, with no caller.
import {
  type Client,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowExecutionDescription,
} from '@temporalio/client';
import { type Memo, TASK_WORKFLOW, type TaskInput } from '../protocol/messages.js';
import { FORGOTTEN, type TaskError, TERMINATED } from '../protocol/task.js';
import { startOptions } from '../protocol/workflow-options.js';
import type { Sql } from '../store/database.js';
import { statusOf } from '../store/status.js';
import type { Task } from '../store/tasks.js';

/** For `.catch` of a start. */
export function unlessStarted(error: unknown): undefined {
  if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
}

/** It begins at the task's latest turn, as if it had continued as new. False if the ID has a workflow, open or closed. */
export async function startFromRows(temporal: Client, sql: Sql, taskQueue: string, task: Task): Promise<boolean> {
  const { effects, usage } = await statusOf(sql, task);
  const position = { step: Math.max(task.steps, 1), retrieve: task.steps === 0 };
  const handover = { effects, usage, parked: [], unread: [], receipts: [] };
  const starting = temporal.workflow.start(TASK_WORKFLOW, {
    ...startOptions(`${task.agent}: ${task.goal}`, task),
    workflowId: task.id,
    workflowIdReusePolicy: 'REJECT_DUPLICATE',
    taskQueue,
    args: [{ position, handover } satisfies TaskInput],
    memo: { fingerprint: task.fingerprint } satisfies Memo,
  });
  return (await starting.catch(unlessStarted)) !== undefined;
}

/** Why a workflow is closed while its task's rows say that it runs. One that ended by itself had told them. */
export function whyClosed({ status, memo }: WorkflowExecutionDescription): TaskError {
  return status.name === 'COMPLETED' || (memo as Memo | undefined)?.result ? FORGOTTEN : TERMINATED;
}
