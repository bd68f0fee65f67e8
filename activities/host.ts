import { activityInfo, cancellationSignal, getClient } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { Host } from '../engine/services.js';
import { describe, lastPolls, newsIn } from '../temporal/inspect.js';
import type { Witness } from '../temporal/witness.js';
import { countCall, observeModel } from './telemetry.js';

const DEADLINE_MS = 5000;
/** A poll lasts a minute at most, and Temporal goes on listing a worker for five. */
const POLLS_EVERY_MS = 70_000;

function askTemporal<Answer>(ask: (temporal: Client) => Promise<Answer>): Promise<Answer> {
  const temporal = getClient();
  return temporal.withDeadline(Date.now() + DEADLINE_MS, () => ask(temporal));
}

/** The lines of a group ask together, and share one answer. */
const asking = new Map<string, Promise<number[]>>();

async function isServed(queue: string): Promise<boolean> {
  const answer = asking.get(queue) ?? askTemporal((temporal) => lastPolls(temporal, queue, 'activity'));
  asking.set(queue, answer);
  const polls = await answer.finally(() => asking.delete(queue));
  return polls.some((polledAt) => polledAt > Date.now() - POLLS_EVERY_MS);
}

/** Each of the host's methods answers for the activity that is running when the method is called. */
export const temporalHost = (witness: Witness): Host => ({
  witnessed: witness.marks,
  witness: witness.record,
  signal: cancellationSignal,
  queue: () => activityInfo().taskQueue,
  isServed,
  newsOf: (workflowId) => askTemporal((temporal) => describe(temporal, workflowId)).then(newsIn),
  observeModel,
  countCall,
});
