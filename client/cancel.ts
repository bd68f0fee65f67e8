import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import { CANCEL_SIGNAL } from '../protocol/messages.js';
import { CANCELLED, type TaskStatus } from '../protocol/task.js';
import { stopTask } from '../store/tasks.js';
import type { Link } from './link.js';
import { taskStatus } from './status.js';

/** False if the task's workflow has ended. */
async function cancelWorkflow(temporal: Client, taskId: string): Promise<boolean> {
  const handle = temporal.workflow.getHandle(taskId);
  try {
    await handle.cancel();
    // A reset forgets a cancellation, and keeps a signal.
    await handle.signal(CANCEL_SIGNAL);
    return true;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return false;
    throw error;
  }
}

/** Starts nothing new, and lets a started effect settle. Of a task that has ended, it only stops the resends. */
export async function cancelTask(link: Link, taskId: string): Promise<TaskStatus> {
  // Either Temporal or the row is enough while the workflow runs. After that, only the row is.
  const row = link.database && stopTask(link.database.sql, taskId, CANCELLED);
  await row?.catch(() => {});
  if (!(await link.use((temporal) => cancelWorkflow(temporal, taskId)))) await row;
  return taskStatus(link, taskId);
}
