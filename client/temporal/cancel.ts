import type { Client } from '@temporalio/client';
import { unlessGone } from '../../activities/inspect.js';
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

export async function cancelTask(link: Link, taskId: string, by: string): Promise<TaskStatus> {
  checkLabel('name of whoever cancels', by);
  // Either Temporal or the row is enough while the workflow runs. After that, only the row is.
  const row = link.database && stopTask(link.database.sql, taskId, { ...CANCELLED, by });
  await row?.catch(() => {});
  if (!(await link.use((temporal) => cancelWorkflow(temporal, taskId, by).catch(unlessGone)))) await row;
  return taskStatus(link, taskId);
}
