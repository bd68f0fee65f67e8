// Where a call's handlers may run. A worker that lacks its agent, its tool or its queue knows nothing about it.
import { toolQueueName } from '../../config/temporal.js';
import { backoff } from '../../protocol/duration.js';
import { clearDelay, delayCall } from '../../store/calls.js';
import type { Tool } from '../../tool-registry/catalog.js';
import { endUnsent } from '../gate/pass.js';
import type { Delay } from '../reports.js';
import { type Services, toolOf } from '../services.js';
import { type Dispatch, type Job, waitedMs } from './invoke.js';
import { askWhatHappened, signedRetry } from './recovery.js';
import { lastApproval } from './state.js';

/** The pause before a call is dispatched again, in case two versions of a config each send it to the other's queue. */
const ASK_AGAIN_MS = 5000;

export const queueOf = ({ taskQueue }: Services, { queue }: Tool): string =>
  queue ? toolQueueName(taskQueue, queue) : taskQueue;

/**
 * Has the call wait for a worker until its approval lapses, or else for `stalledAfter`. False once that time is over.
 */
async function awaitWorker(dispatch: Dispatch, detail: string): Promise<boolean> {
  const { services, call, effect, now } = dispatch;
  const sinceMs = call.delay?.status === 'worker' ? waitedMs(dispatch) : 0;
  const deadline = effect?.state === 'unknown' ? null : lastApproval(dispatch)?.body.deadline;
  const leftMs = deadline ? Date.parse(deadline) - now.getTime() : services.stalledAfterMs - sinceMs;
  if (leftMs <= 0) return false;
  const pause = { status: 'worker', detail } as const;
  await delayCall(services.database.sql, call.key, pause, Math.min(backoff(sinceMs), leftMs));
  return true;
}

/** True if the call now waits for a worker. A doubt goes to a person instead, unless they have signed for a resend. */
async function doWithout(dispatch: Dispatch, lack: string): Promise<boolean> {
  const { effect } = dispatch;
  const inDoubt = effect?.state === 'unknown';
  if ((!inDoubt || signedRetry(dispatch, effect)) && (await awaitWorker(dispatch, lack))) return true;
  if (inDoubt) await askWhatHappened(dispatch, effect, { because: lack, keepLooking: true });
  else
    await endUnsent(dispatch, {
      status: 'not_offered',
      message: 'This tool is no longer available. Nothing was done.',
    });
  return false;
}

/** Does the work here if this worker may. Otherwise names the queue that can, or leaves a wait in the rows. */
export async function withTool(dispatch: Dispatch, work: (job: Job) => Promise<void>): Promise<Delay | undefined> {
  const { services, task, call, effect } = dispatch;
  const { catalog, host, database } = services;
  // A lookup sends nothing, so a doubt needs only the tool.
  const tool = effect?.state === 'unknown' ? catalog.get(call.tool) : toolOf(services, task.agent, call.tool);
  if (!tool) {
    await doWithout(dispatch, `No worker has been found whose agent "${task.agent}" has the tool "${call.tool}".`);
    return undefined;
  }
  const queue = queueOf(services, tool);
  if (queue === host.queue()) {
    await work({ ...dispatch, tool });
    return undefined;
  }
  if (await host.isServed(queue)) {
    if (call.delay?.status === 'worker') await clearDelay(database.sql, call.key);
    return { status: 'pending', queue, retryAfterMs: ASK_AGAIN_MS };
  }
  const detail = `No worker is answering on the task queue "${queue}". Start one with \`countersign worker\`.`;
  const waits = await doWithout(dispatch, detail);
  return waits ? { status: 'worker', detail, queue, retryAfterMs: ASK_AGAIN_MS } : undefined;
}
