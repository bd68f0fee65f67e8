import { getClient } from '@temporalio/activity';
import { WorkflowNotFoundError } from '@temporalio/client';
import { CANCELLED } from '../../protocol/task.js';
import { stopTask } from '../../store/tasks.js';
import type { Job } from './invoke.js';

const DEADLINE_MS = 5000;

/**
 * Someone who can reach only Temporal cancels there, and a queued tool activity can run before the workflow has heard.
 * So each send asks first. If Temporal does not answer, this throws and nothing is sent.
 */
export async function noticeCancellation({ services, task }: Job): Promise<void> {
  const temporal = getClient();
  try {
    const { raw } = await temporal.withDeadline(Date.now() + DEADLINE_MS, () =>
      temporal.workflow.getHandle(task.id).describe(),
    );
    if (raw.workflowExtendedInfo?.cancelRequested) await stopTask(services.database.sql, task.id, CANCELLED);
  } catch (error) {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  }
}
