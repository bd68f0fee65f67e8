import { activityInfo, cancellationSignal, getClient } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { Host } from '../engine/services.js';
import { describe, isOpen, lastPolls } from '../temporal/inspect.js';
import type { Witness } from '../temporal/witness.js';
import { countCall, observeModel } from './telemetry.js';

const DEADLINE_MS = 5000;
/** A poll lasts a minute at most, and Temporal goes on listing a worker for five. */
const POLLS_EVERY_MS = 70_000;

function askTemporal<Answer>(ask: (temporal: Client) => Promise<Answer>): Promise<Answer> {
  const temporal = getClient();
  return temporal.withDeadline(Date.now() + DEADLINE_MS, () => ask(temporal));
}

async function newsOf(workflowId: string): ReturnType<Host['newsOf']> {
  const workflow = await askTemporal((temporal) => describe(temporal, workflowId));
  if (!workflow) return 'none';
  if (workflow.raw.workflowExtendedInfo?.cancelRequested) return 'cancelled';
  return isOpen(workflow) ? 'none' : 'closed';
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
