// What a person signs: a verdict on one request, or the root of a list of verdicts. A browser can run all of this.

import type { z } from 'zod';
import { CountersignError } from './errors.js';
import { groupBy } from './groups.js';
import { isObject, type Json, type JsonObject } from './json.js';
import { limits } from './limits.js';
import { leafOf, rootOf, type Tree, treeOf } from './merkle.js';
import { fromMinor, type Money, toMinor } from './money.js';
import { digestOf, type RequestBody, VERDICTS, type Verdict } from './request.js';
import { kindNamed } from './request-kinds.js';
import type * as shapes from './shapes.js';

export interface Choice {
  verdict: Verdict;
  /** The model reads the reason for a rejection, and the guidance for a retry. */
  reason?: string;
  /** With `applied`: what the provider would have answered. With `answer`: the answer. */
  result?: Json;
  /** With `edit`: the arguments to change. */
  set?: JsonObject;
}

interface Stamp {
  reason?: string;
  /** Makes every decision unique, so that each is used once. */
  nonce: string;
  signedAt: string;
}

export interface Decision extends Choice, Stamp {
  request: string;
  digest: string;
}

/**
 * A leaf of a list. A leaf holds its amount, so the list's totals can be checked even if its request has changed or is
 * gone.
 */
export type ListEntry = z.output<typeof shapes.listEntry>;

export type Total = Money & { requests: number };

export interface ListDecision extends Stamp {
  tenant: string;
  root: string;
  count: number;
  /** The sums of all entries, whatever their verdicts, in the order of their currencies' codes. */
  totals: Total[];
}

function stampOf(reason: string | undefined): Stamp {
  if (reason && reason.length > limits.reasonChars) {
    throw new CountersignError('invalid_input', `The reason is longer than ${limits.reasonChars} characters.`);
  }
  return { reason, nonce: crypto.randomUUID(), signedAt: new Date().toISOString() };
}

export function decisionOn(request: Pick<RequestBody, 'id'>, { verdict, reason, result, set }: Choice): Decision {
  return { request: request.id, digest: digestOf(request), verdict, result, set, ...stampOf(reason) };
}

export function entryOn(request: RequestBody, verdict: Verdict, digest = digestOf(request)): ListEntry {
  return { request: request.id, digest, verdict, amount: request.amount };
}

export function totalsOf(items: { amount: Money | null }[]): Total[] {
  const amounts = groupBy(
    items.flatMap(({ amount }) => amount ?? []),
    ({ currency }) => currency,
  );
  return [...amounts.keys()].sort().map((currency) => {
    const minors = amounts.get(currency)?.map(toMinor) ?? [];
    const sum = minors.reduce((total, minor) => total + minor, 0n);
    return { ...fromMinor(sum, currency), requests: minors.length };
  });
}

export const treeOver = (entries: ListEntry[]): Tree => treeOf(entries.map(leafOf));

/** Every entry must name a request of `tenant`. */
export function decisionOnList(tenant: string, entries: ListEntry[], reason?: string): ListDecision {
  const root = rootOf(treeOver(entries));
  return { tenant, root, count: entries.length, totals: totalsOf(entries), ...stampOf(reason) };
}

/** What a list says of one of its requests. */
export function decisionIn({ reason, nonce, signedAt }: ListDecision, entry: ListEntry): Decision {
  return { request: entry.request, digest: entry.digest, verdict: entry.verdict, reason, nonce, signedAt };
}

/** Why a list cannot give this verdict on this request. Saying no is always safe. */
export function whySignedAlone({ kind, warnings = [] }: RequestBody, verdict: Verdict): string | undefined {
  if (verdict === 'reject') return undefined;
  if (warnings.length > 0) return 'It has a warning, so it must be read and signed alone.';
  if (verdict === 'edit' || verdict === 'answer') return `A list cannot carry an ${verdict}. Sign it alone.`;
  return kindNamed(kind)?.signedAlone ? `A ${kind} must be read and signed alone.` : undefined;
}

const areText = (...fields: unknown[]): boolean => fields.every((field) => typeof field === 'string');

export function isDecision(value: unknown): value is Decision {
  return (
    isObject(value) &&
    !('root' in value) &&
    areText(value.request, value.digest, value.nonce, value.reason ?? '') &&
    VERDICTS.some((verdict) => verdict === value.verdict)
  );
}

export function isListDecision(value: unknown): value is ListDecision {
  return (
    isObject(value) &&
    !('request' in value) &&
    areText(value.tenant, value.root, value.nonce, value.reason ?? '') &&
    Number.isInteger(value.count) &&
    Array.isArray(value.totals) &&
    value.totals.every(
      (each) => isObject(each) && areText(each.value, each.currency) && Number.isInteger(each.requests),
    )
  );
}

export type ListOutcome = z.output<typeof shapes.listOutcome>;

/** A list that has not moved for this long is left to the workers. */
const PATIENCE_MS = 30_000;

const judgedIn = ({ receipts }: ListOutcome): number =>
  receipts.reduce((sum, { counted, places }) => sum + (counted === null ? 0 : places.length), 0);

/** Asks about a list that has been sent until all of it is judged, or until it stands still. */
export async function followList(
  sent: ListOutcome,
  askAgain: (id: string) => Promise<ListOutcome>,
  onProgress: (judged: number) => void,
): Promise<ListOutcome['receipts']> {
  let outcome = sent;
  for (let movedAt = Date.now(); outcome.judging && Date.now() - movedAt < PATIENCE_MS; ) {
    onProgress(judgedIn(outcome));
    // The list is stored, so the receipts so far are truer than an error would be.
    const next = await askAgain(outcome.id).catch(() => undefined);
    if (!next) break;
    if (judgedIn(next) > judgedIn(outcome)) movedAt = Date.now();
    outcome = next;
  }
  return outcome.receipts;
}
