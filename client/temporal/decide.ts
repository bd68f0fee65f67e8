import type { KeyObject } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { unlessGone } from '../../activities/inspect.js';
import { readPrivateKey } from '../../auth/approver-keys.js';
import { type Choice, signDecision } from '../../auth/decision.js';
import { backoff } from '../../protocol/duration.js';
import { CountersignError } from '../../protocol/errors.js';
import { DECISION_SIGNAL, RECEIPT_QUERY } from '../../protocol/messages.js';
import { type OpenRequest, type Receipt, receiptIdOf } from '../../protocol/request.js';
import type { Link } from '../link.js';
import { notOpen, workflowFor } from './requests.js';
import { hasPollers, NO_WORKER, query } from './workflows.js';

export interface Signing extends Choice {
  /** As `pending` or `show` returned it. The signature covers exactly this, so pass what the approver has seen. */
  request: OpenRequest;
  /** An Ed25519 private key, or its unencrypted PKCS#8 PEM text. */
  key: KeyObject | string;
}

const RECEIPT_DEADLINE_MS = 30_000;

async function deliver(temporal: Client, requestId: string, jws: string): Promise<Receipt> {
  const closed = { counted: false, closed: true, message: notOpen(requestId) };
  const workflow = await workflowFor(temporal, requestId);
  if (!workflow) return closed;
  const signalling = temporal.workflow.getHandle(workflow.workflowId).signal(DECISION_SIGNAL, jws);
  if (!(await signalling.then(() => true, unlessGone))) return closed;
  for (const started = Date.now(); Date.now() - started < RECEIPT_DEADLINE_MS; ) {
    const receipt = await query<Receipt | undefined>(temporal, workflow, RECEIPT_QUERY, receiptIdOf(jws));
    if (receipt && receipt !== NO_WORKER) return receipt;
    // A worker that is only busy gets the whole deadline.
    if (receipt === NO_WORKER && !(await hasPollers(temporal, workflow.taskQueue))) break;
    await sleep(backoff(Date.now() - started) / 5);
  }
  throw new CountersignError(
    'unavailable',
    'The decision was sent, and will be judged when a worker can do so. None has yet: check `countersign status`.',
  );
}

/** Signs a request, sends the signal, and reads back whether it counted. */
export async function decide(link: Link, { request, key, ...choice }: Signing): Promise<Receipt> {
  const jws = await signDecision(request, choice, typeof key === 'string' ? readPrivateKey(key) : key);
  return link.use((temporal) => deliver(temporal, request.id, jws));
}
