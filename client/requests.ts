import type { KeyObject } from 'node:crypto';
import { readPrivateKey } from '../auth/approver-keys.js';
import { type Choice, signDecision } from '../auth/decision.js';
import { isForRole } from '../engine/queries/requests.js';
import { CountersignError } from '../protocol/errors.js';
import { taskOfRequest } from '../protocol/ids.js';
import type { OpenRequest, Receipt, RequestKind } from '../protocol/request.js';
import { excerpt } from '../protocol/text.js';
import type { Link } from './link.js';

export { isForRole };

export interface RequestFilter {
  tenant?: string;
  batch?: string;
  kind?: RequestKind;
  /** Requests on which this role can sign some verdict. */
  role?: string;
}

/** The inbox, oldest first. */
export async function pendingRequests(link: Link, filter: RequestFilter = {}): Promise<OpenRequest[]> {
  const { tenant, batch, kind, role } = filter;
  const listed = link.http
    ? await link.http.list<OpenRequest>('requests', { tenant, batch, kind, role })
    : await (await import('./temporal/requests.js')).pendingRequests(link, filter);
  // Neither a search attribute nor a server is taken at its word: the request itself must say so.
  const wanted = (request: OpenRequest): boolean =>
    (tenant === undefined || request.tenant === tenant) &&
    (batch === undefined || request.batch === batch) &&
    (kind === undefined || request.kind === kind) &&
    isForRole(request, role);
  return [...new Map(listed.filter(wanted).map((request) => [request.id, request])).values()].sort((a, b) =>
    a.openedAt.localeCompare(b.openedAt),
  );
}

/** One open request, or an approved one that can still be rejected. */
export async function showRequest(link: Link, id: string): Promise<OpenRequest> {
  if (!link.http) return (await import('./temporal/requests.js')).showRequest(link, id);
  const request = await link.http.send<OpenRequest>(link.http.about('requests', id, taskOfRequest(id)));
  // With `--yes`, nobody reads what is displayed before it is signed.
  if (request.id === id) return request;
  throw new CountersignError(
    'refused',
    `The server was asked for ${excerpt(id)}, and answered with ${excerpt(String(request.id))}. Check COUNTERSIGN_URL.`,
  );
}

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
