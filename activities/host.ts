import { cancellationSignal, getClient } from '@temporalio/activity';
import { WorkflowNotFoundError } from '@temporalio/client';
import type { Host } from '../engine/services.js';
import { countCall, observeModel } from './telemetry.js';

const DEADLINE_MS = 5000;

async function isCancelled(taskId: string): Promise<boolean> {
  const temporal = getClient();
  try {
    const { raw } = await temporal.withDeadline(Date.now() + DEADLINE_MS, () =>
      temporal.workflow.getHandle(taskId).describe(),
    );
    return Boolean(raw.workflowExtendedInfo?.cancelRequested);
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return false;
    throw error;
  }
}

/** Each answers for the activity that is running when it is called. */
export const temporalHost: Host = { signal: cancellationSignal, isCancelled, observeModel, countCall };
