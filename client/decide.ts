import type { KeyObject } from 'node:crypto';
import { readPrivateKey } from '../auth/approver-keys.js';
import { type Choice, signDecision } from '../auth/decision.js';
import { CountersignError } from '../protocol/errors.js';
import type { OpenRequest, Receipt } from '../protocol/request.js';
import type { Link } from './link.js';

export interface Signing extends Choice {
  /** As `pending` or `show` returned it. The signature covers exactly this, so pass what the approver has seen. */
  request: OpenRequest;
  /** An Ed25519 private key, or its unencrypted PKCS#8 PEM text. */
  key: KeyObject | string;
}

/** Signs a request here, sends the signature, and reads back whether it counted. */
export async function decide(link: Link, { request, key, ...choice }: Signing): Promise<Receipt> {
  const jws = await signDecision(request, choice, typeof key === 'string' ? readPrivateKey(key) : key);
  const { http } = link;
  if (!http) return (await import('./temporal/decide.js')).deliver(link, request.id, jws);
  const { receipts } = await http.send<{ receipts: [Receipt] }>({
    path: 'decisions',
    body: { decisions: [jws] },
    token: http.tokenOf(request.taskId),
    once: true,
  });
  const [receipt] = receipts;
  if (typeof receipt.counted === 'boolean') return receipt;
  throw new CountersignError('unavailable', receipt.message);
}
