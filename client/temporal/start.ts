import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { describe } from '../../activities/inspect.js';
import { parsePublicKey } from '../../auth/deployment-keys.js';
import { type Envelope, seal } from '../../auth/envelope.js';
import { parsePayloadKeys } from '../../auth/payload-codec.js';
import type { Settings } from '../../config/settings.js';
import { CountersignError } from '../../protocol/errors.js';
import { reservedId, taskIdOf } from '../../protocol/ids.js';
import { type Memo, STATUS_QUERY, type StatusAnswer, TASK_WORKFLOW, type TaskInput } from '../../protocol/messages.js';
import { hasEnded, NO_USAGE, type TaskStatus } from '../../protocol/task.js';
import { fingerprintOf, reusedId, type Work } from '../../protocol/work.js';
import { startOptions } from '../../protocol/workflow-options.js';
import type { Link } from '../link.js';
import { noWorker, taskStatus } from './status.js';
import { NO_WORKER, query } from './workflows.js';

interface Start {
  work: Work;
  tenant: string;
  id: string;
  token: string;
  /** From whoever has verified the token. The ID is then refused if it is another subject's. */
  subject?: string;
  /** A schedule's work, started by hand. */
  triggered?: true;
  /** The caller knows that no worker runs, so admission is not waited for. */
  unattended?: boolean;
}

/** Temporal Cloud bills each query, and the first is nearly always enough. */
const ADMISSION_PAUSES_MS = [100, 200, 400, 800, 1600];

export function sealFor({ publicKey, payloadKeys }: Settings, envelope: Envelope): Promise<string> {
  const payloadKeyIds = [...parsePayloadKeys(payloadKeys).keys()];
  return seal({ ...envelope, payloadKeyIds } satisfies Envelope, parsePublicKey(publicKey));
}

/** A direct call can also end as a `conflict`, over its business key. It has taken its step by then. */
const isRefusal = ({ error, usage }: TaskStatus): boolean =>
  error?.code === 'refused' || (error?.code === 'conflict' && usage.steps === 0);

async function queued({ settings }: Link, taskId: string): Promise<TaskStatus> {
  const waitingFor = [noWorker(settings.taskQueue, new Date().toISOString())];
  return { taskId, status: 'waiting', effects: [], usage: NO_USAGE, waitingFor };
}

/** The task's status once it has been admitted or refused, or else what admission waits for. */
async function admission(link: Link, taskId: string): Promise<TaskStatus> {
  const { taskQueue } = link.settings;
  for (const pauseMs of ADMISSION_PAUSES_MS) {
    const answer = await link.use((temporal) =>
      query<StatusAnswer>(temporal, { workflowId: taskId, taskQueue }, STATUS_QUERY),
    );
    if (answer === NO_WORKER) return queued(link, taskId);
    const { admitted, ...status } = answer;
    if (admitted || hasEnded(status)) return status;
    await sleep(pauseMs);
  }
  return taskStatus(link, taskId);
}

export const takenId = (taskId: string): CountersignError =>
  new CountersignError('conflict', `The task ${taskId} is another caller's. Use a new ID.`);

/** The task that already has this ID. Undefined if that was refused, because a refusal does not use up an ID. */
async function firstTask(
  link: Link,
  taskId: string,
  { fingerprint, subject }: Memo,
  admit: typeof admission,
): Promise<TaskStatus | undefined> {
  const workflow = await link.use((temporal) => describe(temporal, taskId));
  const memo: Memo = workflow?.memo ?? {};
  const admitting = workflow?.status.name === 'RUNNING' ? await admit(link, taskId) : undefined;
  const known = admitting ?? memo.result;
  // No client of ours started it, so only admission can say whether the ID is taken.
  const foreign = workflow?.status.name === 'FAILED' && memo.fingerprint === undefined;
  if (!workflow || foreign || (known && isRefusal(known))) return undefined;
  if (subject && memo.subject && memo.subject !== subject) throw takenId(taskId);
  if (memo.fingerprint !== fingerprint) throw reusedId(taskId);
  return admitting ?? taskStatus(link, taskId);
}

export async function startWork(
  link: Link,
  { work, tenant, id, token, subject, triggered, unattended }: Start,
): Promise<TaskStatus> {
  const { settings } = link;
  const { agent, goal, batch } = work;
  const admit = unattended ? queued : admission;
  const taskId = taskIdOf(tenant, id);
  const envelope = await sealFor(settings, { ...work, taskId, token, triggered });
  const memo = { fingerprint: fingerprintOf(work), ...(subject && { subject }) } satisfies Memo;

  const start = (temporal: Client, reuse: 'REJECT_DUPLICATE' | 'ALLOW_DUPLICATE_FAILED_ONLY'): Promise<boolean> =>
    temporal.workflow
      .start(TASK_WORKFLOW, {
        ...startOptions(`${agent}: ${goal}`, { tenant, agent, batch }),
        workflowId: taskId,
        workflowIdReusePolicy: reuse,
        taskQueue: settings.taskQueue,
        args: [{ envelope } satisfies TaskInput],
        memo,
      })
      .then(
        () => true,
        (error: unknown) => (error instanceof WorkflowExecutionAlreadyStartedError ? false : Promise.reject(error)),
      );

  // Admission would be too late, since Temporal starts no firing under an ID that even a refused task has had.
  const reserved = reservedId(taskId, triggered);
  let started = !reserved && (await link.use((temporal) => start(temporal, 'REJECT_DUPLICATE')));
  while (!started) {
    const first = await firstTask(link, taskId, memo, admit);
    if (first) return first;
    if (reserved) throw reserved;
    started = await link.use((temporal) => start(temporal, 'ALLOW_DUPLICATE_FAILED_ONLY'));
  }
  const status = await admit(link, taskId);
  if (status.error && isRefusal(status))
    throw new CountersignError(status.error.code === 'conflict' ? 'conflict' : 'refused', status.error.message);
  return status;
}
