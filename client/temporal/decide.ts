import { setTimeout as sleep } from 'node:timers/promises';
import { unlessGone } from '../../activities/inspect.js';
import { notOpen } from '../../engine/queries/requests.js';
import { backoff } from '../../protocol/duration.js';
import { CountersignError } from '../../protocol/errors.js';
import { DECISION_SIGNAL, RECEIPT_QUERY } from '../../protocol/messages.js';
import { type Receipt, receiptIdOf } from '../../protocol/request.js';
import type { Link } from '../link.js';
import { workflowFor } from './requests.js';
import { hasPollers, NO_WORKER, query } from './workflows.js';

const RECEIPT_DEADLINE_MS = 30_000;
const LONGEST_FIRST_PAUSE_MS = 1000;

/** How long a client's last receipt took. The next is first asked for about then, which spares a batch queries. */
const lastWaitMs = new WeakMap<Link, number>();

export const UNJUDGED =
  'The decision was sent, and will be judged when a worker can do so. None has yet: check `countersign status`.';

interface Recipient {
  workflowId: string;
  taskQueue: string;
}

export const tooLate = (requestId: string): Receipt => ({ counted: false, closed: true, message: notOpen(requestId) });

/** Undefined if no workflow is there to take it. */
export function signalDecision(link: Link, requestId: string, jws: string): Promise<Recipient | undefined> {
  return link.use(async (temporal) => {
    const workflow = await workflowFor(temporal, requestId);
    const signalling = workflow && temporal.workflow.getHandle(workflow.workflowId).signal(DECISION_SIGNAL, jws);
    return signalling?.then(() => workflow, unlessGone);
  });
}

/** Undefined if no worker judges it in time. */
export function awaitReceipt(link: Link, workflow: Recipient, jws: string): Promise<Receipt | undefined> {
  return link.use(async (temporal) => {
    const started = Date.now();
    await sleep(Math.min((lastWaitMs.get(link) ?? 0) * 0.75, LONGEST_FIRST_PAUSE_MS));
    while (Date.now() - started < RECEIPT_DEADLINE_MS) {
      const receipt = await query<Receipt | undefined>(temporal, workflow, RECEIPT_QUERY, receiptIdOf(jws));
      if (receipt && receipt !== NO_WORKER) {
        lastWaitMs.set(link, Date.now() - started);
        return receipt;
      }
      // A worker that is only busy gets the whole deadline.
      if (receipt === NO_WORKER && !(await hasPollers(temporal, workflow.taskQueue))) break;
      await sleep(backoff(Date.now() - started) / 5);
    }
    return undefined;
  });
}

export async function deliver(link: Link, requestId: string, jws: string): Promise<Receipt> {
  const workflow = await signalDecision(link, requestId, jws);
  const receipt = workflow ? await awaitReceipt(link, workflow, jws) : tooLate(requestId);
  if (receipt) return receipt;
  throw new CountersignError('unavailable', UNJUDGED);
}
