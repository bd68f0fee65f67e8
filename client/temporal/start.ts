import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { describe } from '../../activities/inspect.js';
import { claimIn, nameIn } from '../../auth/claims.js';
import { parsePublicKey } from '../../auth/deployment-keys.js';
import { type Envelope, seal } from '../../auth/envelope.js';
import { peekClaims } from '../../auth/identity.js';
import { parsePayloadKeys } from '../../auth/payload-codec.js';
import type { Settings } from '../../config/settings.js';
import { CountersignError } from '../../protocol/errors.js';
import { taskIdOf } from '../../protocol/ids.js';
import { type Memo, STATUS_QUERY, type StatusAnswer, TASK_WORKFLOW, type TaskInput } from '../../protocol/messages.js';
import { hasEnded, NO_USAGE, type TaskStatus } from '../../protocol/task.js';
import { checkWork, fingerprintOf, reusedId } from '../../protocol/work.js';
import { startOptions } from '../../protocol/workflow-options.js';
import type { Link } from '../link.js';
import { noWorker, taskStatus } from './status.js';
import { NO_WORKER, query } from './workflows.js';

export interface Submission {
  agent: string;
  goal: string;
  input?: unknown;
  /** Unique within the tenant. Submitting it again returns the first task. Default: a random one. */
  id?: string;
  /** The caller's JWT. */
  token: string;
  /** A label by which a payment run is listed and reviewed. */
  batch?: string;
}

/** Temporal Cloud bills each query, and the first is nearly always enough. */
const ADMISSION_PAUSES_MS = [100, 200, 400, 800, 1600];

export function tenantIn(token: string, claim: string): string {
  const claims = peekClaims(token);
  if (claimIn(claims, claim) !== undefined) return nameIn(claims, claim);
  throw new CountersignError(
    'refused',
    `The token has no "${claim}" claim. If another names the tenant, set COUNTERSIGN_TENANT_CLAIM.`,
  );
}

export function sealFor({ publicKey, payloadKeys }: Settings, envelope: Envelope): Promise<string> {
  const payloadKeyIds = [...parsePayloadKeys(payloadKeys).keys()];
  return seal({ ...envelope, payloadKeyIds } satisfies Envelope, parsePublicKey(publicKey));
}

const isRefusal = ({ error }: TaskStatus): boolean => error?.code === 'refused' || error?.code === 'conflict';

/** Takes the place of `admission` for a caller who knows that no worker runs. */
export async function queued({ settings }: Link, taskId: string): Promise<TaskStatus> {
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

/** The task that already has this ID. Undefined if that was refused, because a refusal does not use up an ID. */
async function firstTask(
  link: Link,
  taskId: string,
  fingerprint: string,
  admit: typeof admission,
): Promise<TaskStatus | undefined> {
  const workflow = await link.use((temporal) => describe(temporal, taskId));
  const memo: Memo = workflow?.memo ?? {};
  const admitting = workflow?.status.name === 'RUNNING' ? await admit(link, taskId) : undefined;
  const known = admitting ?? memo.result;
  // No client of ours started it, so only admission can say whether the ID is taken.
  const foreign = workflow?.status.name === 'FAILED' && memo.fingerprint === undefined;
  if (!workflow || foreign || (known && isRefusal(known))) return undefined;
  if (memo.fingerprint !== fingerprint) throw reusedId(taskId);
  return admitting ?? taskStatus(link, taskId);
}

/** Starts a task and waits until a worker has admitted it, so that a bad token or an unknown agent throws here. */
export async function startTask(
  link: Link,
  submission: Submission,
  triggered?: true,
  admit = admission,
): Promise<TaskStatus> {
  const { settings } = link;
  const { agent, goal, input, batch, id = randomUUID() } = submission;
  const work = { agent, goal, input, batch };
  checkWork(work);
  const token = String(submission.token ?? '').trim();
  const tenant = tenantIn(token, settings.tenantClaim);
  const taskId = taskIdOf(tenant, id);
  const envelope = await sealFor(settings, { ...work, taskId, token, triggered });
  const fingerprint = fingerprintOf(work);

  const start = (temporal: Client, reuse: 'REJECT_DUPLICATE' | 'ALLOW_DUPLICATE_FAILED_ONLY'): Promise<boolean> =>
    temporal.workflow
      .start(TASK_WORKFLOW, {
        ...startOptions(`${agent}: ${goal}`, { tenant, agent, batch }),
        workflowId: taskId,
        workflowIdReusePolicy: reuse,
        taskQueue: settings.taskQueue,
        args: [{ envelope } satisfies TaskInput],
        memo: { fingerprint } satisfies Memo,
      })
      .then(
        () => true,
        (error: unknown) => (error instanceof WorkflowExecutionAlreadyStartedError ? false : Promise.reject(error)),
      );

  let started = await link.use((temporal) => start(temporal, 'REJECT_DUPLICATE'));
  while (!started) {
    const first = await firstTask(link, taskId, fingerprint, admit);
    if (first) return first;
    started = await link.use((temporal) => start(temporal, 'ALLOW_DUPLICATE_FAILED_ONLY'));
  }
  const status = await admit(link, taskId);
  if (status.error && isRefusal(status))
    throw new CountersignError(status.error.code === 'conflict' ? 'conflict' : 'refused', status.error.message);
  return status;
}
