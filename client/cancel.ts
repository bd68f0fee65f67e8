import { WorkflowNotFoundError } from '@temporalio/client';
import { CANCEL_SIGNAL } from '../protocol/messages.js';
import { CANCELLED, type TaskStatus } from '../protocol/task.js';
import { stopTask } from '../store/tasks.js';
import type { Link } from './link.js';
import { taskStatus } from './status.js';

/** Starts nothing new, and lets a started effect settle. Cancelling a task that has ended changes nothing. */
export async function cancelTask(link: Link, taskId: string): Promise<TaskStatus> {
  // The row holds at once, even with no worker. Without it, the workflow writes the same row when it hears the signal.
  if (link.database) await stopTask(link.database.sql, taskId, CANCELLED).catch(() => {});
  await link.use(async (temporal) => {
    const handle = temporal.workflow.getHandle(taskId);
    try {
      await handle.cancel();
      await handle.signal(CANCEL_SIGNAL);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    }
  });
  return taskStatus(link, taskId);
}
