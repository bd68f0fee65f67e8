import { activityInfo, cancellationSignal, getClient } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { Host } from '../engine/services.js';
import { describe, isOpen, lastPolls } from './inspect.js';
import { countCall, observeModel } from './telemetry.js';
import type { Witness } from './witness.js';

const DEADLINE_MS = 5000;
/** A poll lasts a minute at most, and Temporal goes on listing a worker for five. */
const POLLS_EVERY_MS = 70_000;

export function askTemporal<Answer>(ask: (temporal: Client) => Promise<Answer>): Promise<Answer> {
  const temporal = getClient();
  return temporal.withDeadline(Date.now() + DEADLINE_MS, () => ask(temporal));
}

async function newsOf(taskId: string): ReturnType<Host['newsOf']> {
  const workflow = await askTemporal((temporal) => describe(temporal, taskId));
  if (!workflow) return 'none';
  const { workflowExtendedInfo, pendingWorkflowTask, pendingActivities } = workflow.raw;
  if (workflowExtendedInfo?.cancelRequested) return 'cancelled';
  if (!isOpen(workflow)) return 'closed';
  // A signal is in a workflow task until the workflow has handed it to this activity.
  const judging = pendingActivities?.some(({ activityType }) => activityType?.name === 'judgeDecisions');
  return pendingWorkflowTask || judging ? 'unread' : 'none';
}

async function isServed(queue: string): Promise<boolean> {
  const polls = await askTemporal((temporal) => lastPolls(temporal, queue, 'activity'));
  return polls.some((polledAt) => polledAt > Date.now() - POLLS_EVERY_MS);
}

/** Each answers for the activity that is running when it is called. */
export const temporalHost = (witness: Witness): Host => ({
  witnessed: witness.latest,
  witness: witness.record,
  signal: cancellationSignal,
  queue: () => activityInfo().taskQueue,
  isServed,
  newsOf,
  observeModel,
  countCall,
});
