import {
  type Client,
  defaultPayloadConverter,
  type WorkflowExecutionDescription,
  WorkflowFailedError,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { CountersignError } from '../protocol/errors.js';
import { type Memo, STATUS_QUERY, type StatusAnswer } from '../protocol/messages.js';
import { hasEnded, NO_USAGE, type TaskStatus, TERMINATED, type Wait } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import { statusOf } from '../store/status.js';
import { findTask } from '../store/tasks.js';
import type { Link } from './link.js';
import { describe, NO_WORKER, query } from './workflows.js';

const UNCLAIMED_AFTER_MS = 5000;
const SCHEDULED = 1;

type Timestamp = { seconds?: unknown } | null | undefined;
const timeOf = (timestamp: Timestamp): string | undefined =>
  timestamp ? new Date(Number(timestamp.seconds) * 1000).toISOString() : undefined;

export function noWorker(taskQueue: string, since: string): Wait {
  const lastError = `No worker is answering on the task queue "${taskQueue}". Start one with \`countersign worker\` or \`countersign dev\`.`;
  return { what: 'worker', label: taskQueue, since, lastError };
}

/** What the workflow cannot see for itself: an activity that keeps failing, or that no worker takes. */
function stuckActivities({ raw, taskQueue }: WorkflowExecutionDescription): Wait[] {
  return (raw.pendingActivities ?? []).flatMap((activity): Wait[] => {
    const since = timeOf(activity.scheduledTime) ?? new Date().toISOString();
    const nextAttempt = timeOf(activity.nextAttemptScheduleTime);
    if (activity.state !== SCHEDULED && !activity.lastFailure?.applicationFailureInfo) return [];
    if (!nextAttempt && activity.state === SCHEDULED && Date.now() - Date.parse(since) > UNCLAIMED_AFTER_MS) {
      return [noWorker(activity.activityOptions?.taskQueue?.name ?? taskQueue, since)];
    }
    const lastError = activity.lastFailure?.message;
    return lastError
      ? [{ what: 'retry', label: activity.activityType?.name ?? '', since, nextAttempt, lastError: excerpt(lastError) }]
      : [];
  });
}

/** Temporal's client leaves these as they are stored, which with payload keys is encrypted. */
async function decodeLastFailures({ options }: Client, { raw }: WorkflowExecutionDescription): Promise<void> {
  const [codec] = options.loadedDataConverter.payloadCodecs;
  for (const { lastFailure } of raw.pendingActivities ?? []) {
    const [attributes] =
      (lastFailure?.encodedAttributes && (await codec?.decode([lastFailure.encodedAttributes]))) ?? [];
    if (lastFailure && attributes) lastFailure.message = defaultPayloadConverter.fromPayload<Error>(attributes).message;
  }
}

async function runningStatus(temporal: Client, workflow: WorkflowExecutionDescription): Promise<TaskStatus> {
  await decodeLastFailures(temporal, workflow);
  const answer = await query<StatusAnswer>(temporal, workflow, STATUS_QUERY);
  if (answer === NO_WORKER) {
    const requests = ((workflow.memo as Memo).requests ?? []).map(
      ({ id, kind, tool, openedAt }): Wait => ({
        what: kind,
        label: tool ?? 'the model',
        since: openedAt,
        requestId: id,
      }),
    );
    const waitingFor = [...requests, noWorker(workflow.taskQueue, new Date().toISOString())];
    return { taskId: workflow.workflowId, status: 'waiting', effects: [], usage: NO_USAGE, waitingFor };
  }
  const { admitted, ...status } = answer;
  const waitingFor = [...(status.waitingFor ?? []), ...stuckActivities(workflow)];
  return hasEnded(status) || waitingFor.length === 0 ? status : { ...status, status: 'waiting', waitingFor };
}

async function statusInTemporal(temporal: Client, taskId: string): Promise<TaskStatus | undefined> {
  const workflow = await describe(temporal, taskId);
  if (!workflow) return undefined;
  const { name } = workflow.status;
  if (name === 'RUNNING' || name === 'CONTINUED_AS_NEW') return runningStatus(temporal, workflow);
  if (name === 'COMPLETED') return temporal.workflow.getHandle(taskId, workflow.runId).result();
  const { result } = workflow.memo as Memo;
  if (result) return result;
  const last = await query<StatusAnswer>(temporal, workflow, STATUS_QUERY).catch(() => NO_WORKER);
  const { effects = [], usage = NO_USAGE } = typeof last === 'object' ? last : {};
  return { taskId, status: 'failed', error: TERMINATED, effects, usage };
}

/** A database that is away must not hide a task: what it waits for is most wanted then. */
async function statusInRows({ database }: Link, taskId: string): Promise<TaskStatus | undefined> {
  const task = await (database && findTask(database.sql, taskId).catch(() => undefined));
  return database && task && statusOf(database.sql, task).catch(() => undefined);
}

/** Temporal says what a task waits for. The rows, where the client can read them, say what it did and how it ended. */
export async function taskStatus(link: Link, taskId: string): Promise<TaskStatus> {
  const live = await link.use((temporal) => statusInTemporal(temporal, taskId));
  const stored = await statusInRows(link, taskId);
  if (stored) return live && !hasEnded(stored) ? { ...live, effects: stored.effects, usage: stored.usage } : stored;
  if (live) return live;
  throw new CountersignError(
    'not_found',
    `There is no task ${excerpt(taskId)}. \`countersign list\` shows IDs, which start with their tenant.`,
  );
}

/** Waits for a task's end. A failed or cancelled task is a result too, and not an exception. */
export async function taskResult(link: Link, taskId: string): Promise<TaskStatus> {
  const completed = await link.use((temporal) =>
    temporal.workflow
      .getHandle(taskId)
      .result()
      .catch((error: unknown) =>
        error instanceof WorkflowFailedError || error instanceof WorkflowNotFoundError
          ? undefined
          : Promise.reject(error),
      ),
  );
  if (completed) return completed;
  const status = await taskStatus(link, taskId);
  // A reset ends one run and starts another.
  const reset = !hasEnded(status) && (await link.use((temporal) => describe(temporal, taskId)));
  return reset ? taskResult(link, taskId) : status;
}
