// Signing here, sending the signature, and reading back whether it counted.

import type { KeyObject } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { readPrivateKey } from '../auth/approver-keys.js';
import { sign, signDecision } from '../auth/decision.js';
import {
  type Choice,
  decisionOnList,
  entryOn,
  followList,
  type ListEntry,
  type ListOutcome,
} from '../protocol/decision.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { chunksOf, groupBy } from '../protocol/groups.js';
import { limits } from '../protocol/limits.js';
import type { OpenRequest, Receipt, Verdict } from '../protocol/request.js';
import type { Service } from '../service/local.js';

export interface Signing extends Choice {
  /** As `pending` or `show` returned it. The signature covers exactly this, so pass what the approver has seen. */
  request: OpenRequest;
  /** An Ed25519 private key, or its unencrypted PKCS#8 PEM text. */
  key: KeyObject | string;
}

export interface ListSigning extends Pick<Signing, 'key' | 'reason'> {
  /** As `pending` returned them. One with a warning can only be rejected in this way. */
  requests: OpenRequest[];
  verdict: Exclude<Verdict, 'edit' | 'answer'>;
  /** Told every few seconds how many have been judged. */
  onProgress?(judged: number): void;
}

/** What became of a verdict on one request. */
export interface Decided extends Omit<Receipt, 'counted'> {
  /** Null if no receipt came. The decision may have arrived, and then it can still count. */
  counted: boolean | null;
  id: string;
  verdict: Verdict;
  digest: string;
}

/** Each answer has a receipt for every entry, so a longer list is asked about more seldom. */
const ENTRIES_PER_SECOND_WAITED = 10_000;
const NO_RECEIPT = 'The server gave no receipt.';

const keyOf = (key: Signing['key']): KeyObject => (typeof key === 'string' ? readPrivateKey(key) : key);

export async function decide(service: Service, { request, key, ...choice }: Signing): Promise<Receipt> {
  const jws = await signDecision(request, choice, keyOf(key));
  const { receipts } = await service.call('sendDecisions', { decisions: [jws] }, { taskId: request.taskId });
  const [receipt] = receipts;
  if (typeof receipt?.counted === 'boolean') return { ...receipt, counted: receipt.counted };
  throw new CountersignError('unavailable', receipt?.message ?? NO_RECEIPT);
}

/** Turns an error into one decision's receipt, so that it does not hide what became of the other decisions. */
export function receiptOfError(error: unknown): Pick<Decided, 'counted' | 'closed' | 'message'> {
  const refused = error instanceof CountersignError && ['invalid_input', 'not_found'].includes(error.code);
  return { counted: refused ? false : null, closed: false, message: messageOf(error) };
}

async function sendList(
  service: Service,
  decision: string,
  entries: ListEntry[],
  onProgress: (judged: number) => void,
): Promise<ListOutcome['receipts']> {
  const wait = `${Math.ceil(entries.length / ENTRIES_PER_SECOND_WAITED)}s`;
  const sent = await service.call('sendDecisionList', { decision, entries, wait });
  return followList(sent, (id) => service.call('getDecisionList', { id, wait }), onProgress);
}

/** The digests of a long list take seconds, during which the program's timers and sockets must still be served. */
async function entriesOn(requests: OpenRequest[], verdict: Verdict): Promise<ListEntry[]> {
  const entries: ListEntry[] = [];
  for (const some of chunksOf(requests, limits.pageItems)) {
    entries.push(...some.map((request) => entryOn(request, verdict)));
    await setImmediate();
  }
  return entries;
}

/** One signature for each tenant's requests. The answers are in the order of `requests`. */
export async function decideAll(service: Service, signing: ListSigning): Promise<Decided[]> {
  const { requests, verdict, reason, onProgress } = signing;
  const key = keyOf(signing.key);
  const decided = new Map<string, Decided>();
  for (const [tenant, own] of groupBy(requests, (request) => request.tenant)) {
    for (const listed of chunksOf(own, limits.listEntries)) {
      const entries = await entriesOn(listed, verdict);
      const decision = await sign(decisionOnList(tenant, entries, reason), key);
      const receipts = await sendList(service, decision, entries, (judged) =>
        onProgress?.(decided.size + judged),
      ).catch((error: unknown) => [{ ...receiptOfError(error), places: [...entries.keys()] }]);
      const byPlace = new Map(receipts.flatMap(({ places, ...receipt }) => places.map((place) => [place, receipt])));
      for (const [place, { request: id, digest }] of entries.entries()) {
        const receipt = byPlace.get(place) ?? { counted: null, closed: false, message: NO_RECEIPT };
        decided.set(id, { id, verdict, digest, ...receipt });
      }
    }
  }
  return requests.flatMap(({ id }) => decided.get(id) ?? []);
}
