import {
  type Client,
  defaultPayloadConverter,
  type WorkflowExecutionDescription,
  WorkflowFailedError,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { describe, isOpen } from '../../activities/inspect.js';
import { lostWait, unknownTask } from '../../engine/queries/tasks.js';
import { messageOf } from '../../protocol/errors.js';
import { type Memo, STATUS_QUERY, type StatusAnswer } from '../../protocol/messages.js';
import { type Effect, hasEnded, NO_USAGE, type TaskStatus, TERMINATED, type Wait } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { statusOf } from '../../store/status.js';
import { findTask } from '../../store/tasks.js';
import type { Link } from '../link.js';
import { NO_WORKER, query } from './workflows.js';

const UNCLAIMED_AFTER_MS = 5000;
const SCHEDULED = 1;
const UNLISTED = 'They cannot be listed, because no worker answered. With DATABASE_URL they are read from the ledger.';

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
    const { requests: open = [], held = [] } = workflow.memo as Memo;
    const requests = open.map(
      ({ id, kind, tool, openedAt }): Wait => ({
        what: kind,
        label: tool ?? 'the model',
        since: openedAt,
        requestId: id,
      }),
    );
    const waitingFor = [...requests, ...held, noWorker(workflow.taskQueue, new Date().toISOString())];
    return {
      taskId: workflow.workflowId,
      status: 'waiting',
      effects: [],
      usage: NO_USAGE,
      waitingFor,
      incomplete: UNLISTED,
    };
  }
  const { admitted, ...status } = answer;
  const known = status.waitingFor ?? [];
  const isNews = ({ what }: Wait): boolean => what !== 'worker' || !known.some((wait) => wait.what === what);
  const waitingFor = [...known, ...stuckActivities(workflow).filter(isNews)];
  return hasEnded(status) || waitingFor.length === 0 ? status : { ...status, status: 'waiting', waitingFor };
}

const recast = (effects: Effect[], status: Effect['status']): Effect[] =>
  effects.map((effect) => (effect.status === 'proposed' ? { ...effect, status } : effect));

/** A terminated workflow never heard how its last activities ended. */
async function terminatedStatus(temporal: Client, workflow: WorkflowExecutionDescription): Promise<TaskStatus> {
  const ended = { taskId: workflow.workflowId, status: 'failed', error: TERMINATED } as const;
  const last = await query<StatusAnswer>(temporal, workflow, STATUS_QUERY).catch(() => NO_WORKER);
  if (typeof last !== 'object') return { ...ended, effects: [], usage: NO_USAGE, incomplete: UNLISTED };
  const { effects, usage, waitingFor = [] } = last;
  const unsigned = waitingFor.filter(({ what }) => what === 'approval').length;
  // Only if each of them was waiting for its approval is it certain that none was sent.
  const allUnsent = unsigned === effects.filter(({ status }) => status === 'proposed').length;
  const incomplete =
    'This is what its workflow had heard when it was ended. With DATABASE_URL they are read from the ledger.';
  return { ...ended, effects: recast(effects, allUnsent ? 'cancelled' : 'unknown'), usage, incomplete };
}

async function statusInTemporal(temporal: Client, taskId: string): Promise<TaskStatus | undefined> {
  const workflow = await describe(temporal, taskId);
  if (!workflow) return undefined;
  if (isOpen(workflow)) return runningStatus(temporal, workflow);
  if (workflow.status.name === 'COMPLETED') return temporal.workflow.getHandle(taskId, workflow.runId).result();
  return (workflow.memo as Memo).result ?? terminatedStatus(temporal, workflow);
}

async function statusInRows({ database }: Link, taskId: string): Promise<TaskStatus | undefined> {
  const task = await (database && findTask(database.sql, taskId));
  if (!database || !task) return undefined;
  const status = await statusOf(database.sql, task);
  if (hasEnded(status)) return status;
  // These waits stand only if Temporal knows of no others.
  return { ...status, status: 'waiting', waitingFor: [lostWait(task)] };
}

/** Temporal says what a task waits for. The rows, where the client can read them, say what it did and how it ended. */
async function withRows(link: Link, taskId: string, live: TaskStatus | undefined): Promise<TaskStatus> {
  let stored: TaskStatus | undefined;
  try {
    stored = await statusInRows(link, taskId);
  } catch (error) {
    // A database that is away must not hide a task: what it waits for is most wanted then.
    if (!live) throw error;
    const source = live.incomplete ? 'they cannot be listed in full' : 'this is what its workflow last heard';
    return { ...live, incomplete: `The database could not be read, so ${source}. ${messageOf(error)}` };
  }
  if (stored && live && !hasEnded(stored)) {
    const { incomplete, ...known } = live;
    // No claim follows the end of a workflow, though the rows may not have heard of that yet.
    return {
      ...known,
      effects: hasEnded(live) ? recast(stored.effects, 'cancelled') : stored.effects,
      usage: stored.usage,
    };
  }
  const status = stored ?? live;
  if (status) return status;
  throw unknownTask(taskId);
}

export async function taskStatus(link: Link, taskId: string): Promise<TaskStatus> {
  return withRows(link, taskId, await link.use((temporal) => statusInTemporal(temporal, taskId)));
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
  // An effect can be released or returned long after the workflow's result was written.
  if (completed) return withRows(link, taskId, completed);
  const status = await taskStatus(link, taskId);
  // A reset ends one run and starts another.
  const reset = !hasEnded(status) && (await link.use((temporal) => describe(temporal, taskId)));
  return reset ? taskResult(link, taskId) : status;
}
