import type { Client } from '@temporalio/client';
import { unlessGone } from '../../activities/inspect.js';
import { localUser } from '../../config/local-user.js';
import { checkLabel } from '../../protocol/ids.js';
import { CANCEL_SIGNAL, CANCELLER_SIGNAL } from '../../protocol/messages.js';
import { CANCELLED, type TaskStatus } from '../../protocol/task.js';
import { stopTask } from '../../store/tasks.js';
import type { Link } from '../link.js';
import { taskStatus } from './status.js';

async function cancelWorkflow(temporal: Client, taskId: string, by: string): Promise<true> {
  const handle = temporal.workflow.getHandle(taskId);
  await handle.signal(CANCELLER_SIGNAL, by);
  await handle.cancel();
  // A reset forgets a cancellation, and keeps a signal.
  await handle.signal(CANCEL_SIGNAL);
  return true;
}

/**
 * Starts nothing new, and lets a send that has begun end. Of a task that has ended, it only stops the resends.
 * `by` goes on record as it is given.
 */
export async function cancelTask(link: Link, taskId: string, by = localUser()): Promise<TaskStatus> {
  checkLabel('name of whoever cancels', by);
  // Either Temporal or the row is enough while the workflow runs. After that, only the row is.
  const row = link.database && stopTask(link.database.sql, taskId, { ...CANCELLED, by });
  await row?.catch(() => {});
  if (!(await link.use((temporal) => cancelWorkflow(temporal, taskId, by).catch(unlessGone)))) await row;
  return taskStatus(link, taskId);
}
