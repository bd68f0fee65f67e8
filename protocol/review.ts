// A list of requests as a signer reads it, before one signature covers them. The CLI and the inbox each put it into words.
import { type Total, totalsOf, whySignedAlone } from './decision.js';
import { groupBy } from './groups.js';
import { toMinor } from './money.js';
import { normalName } from './names.js';
import { keysOf, type Payee } from './particulars.js';
import type { OpenRequest, Verdict } from './request.js';

/** Requests that agree exactly in their tenant, payee and account, so that one heading is true of each. */
export interface PayeeGroup extends Payee {
  tenant: string;
  /** The ledger has no account on record for this payee. */
  isNew: boolean;
  requests: OpenRequest[];
  totals: Total[];
}

/** What `checkSigning` answers. */
interface Foreseen {
  cannotSign: { id: string; reason: string }[];
  overLimits: string[];
}

export interface Review {
  /** What the signature is to cover, in the order of `payees`. */
  offered: OpenRequest[];
  totals: Total[];
  /** How many of `offered` are in no total. */
  withoutAmount: number;
  /** What the signature must not cover. */
  leftOut: {
    /** The requests that must be read and signed alone. `reasons` are a request's warnings, if it has any. */
    alone: { request: OpenRequest; reasons: string[] }[];
    cannotSign: Foreseen['cannotSign'];
  };
  /** The part of `offered` that the signer should look at first. */
  toCheck: {
    newPayees: PayeeGroup[];
    /** Each entry is one payee, whom this list pays at more than one account. */
    severalAccounts: PayeeGroup[][];
    /** Requests for one business key. At most one of them is paid, though the totals count each. */
    sharedKeys: { key: string; requests: OpenRequest[] }[];
    /** The largest request in each currency. */
    largest: OpenRequest[];
    overLimits: string[];
  };
  /** Sorted by name. Requests with no payee come last. */
  payees: PayeeGroup[];
}

function payeesOf(requests: OpenRequest[]): PayeeGroup[] {
  const groups = groupBy(requests, ({ tenant, payee, payeeId, account }) =>
    JSON.stringify([tenant, payee, payeeId, account]),
  );
  const named = [...groups.values()].map((own) => {
    const { tenant, payee, payeeId, account } = own[0] as OpenRequest;
    const isNew = own.some(({ newPayee }) => newPayee);
    const group = { tenant, payee, payeeId, account, isNew, requests: own, totals: totalsOf(own) };
    return { group, name: normalName(payee ?? '') };
  });
  const { compare } = new Intl.Collator('en', { numeric: true });
  named.sort((a, b) => Number(!a.name) - Number(!b.name) || compare(a.name, b.name));
  return named.map(({ group }) => group);
}

/** As in `samePayee`, a payee is known by its ID, and by its name where either side has none. */
function withSeveralAccounts(payees: PayeeGroup[]): PayeeGroup[][] {
  const banked = payees.filter(({ account }) => account);
  const namesakes = groupBy(banked, ({ tenant, payee }) => JSON.stringify([tenant, normalName(payee ?? '')]));
  const byName = [...namesakes.values()].filter((groups) => groups.some(({ payeeId }) => !payeeId));
  const byId = groupBy(
    banked.filter(({ payeeId }) => payeeId),
    ({ tenant, payeeId }) => JSON.stringify([tenant, payeeId]),
  );
  return [...byName, ...byId.values()].filter((groups) => groups.some(({ account }) => account !== groups[0]?.account));
}

function sharedKeysOf(requests: OpenRequest[]): Review['toCheck']['sharedKeys'] {
  return [...groupBy(requests, ({ tenant }) => tenant).values()].flatMap((own) => {
    const uses = own.flatMap((request) => keysOf(request).map((key) => ({ key, request })));
    return [...groupBy(uses, ({ key }) => key)].flatMap(([key, all]) =>
      all.length > 1 ? { key, requests: all.map(({ request }) => request) } : [],
    );
  });
}

function largestOf(requests: OpenRequest[]): OpenRequest[] {
  const largest = new Map<string, { request: OpenRequest; minor: bigint }>();
  for (const request of requests) {
    if (!request.amount) continue;
    const { currency } = request.amount;
    const minor = toMinor(request.amount);
    if (minor > (largest.get(currency)?.minor ?? -1n)) largest.set(currency, { request, minor });
  }
  return [...largest.values()].map(({ request }) => request);
}

/** Sorts a list for its signer. To strike requests, ask for a new review without them. */
export function reviewOf(requests: OpenRequest[], verdict: Verdict, { cannotSign, overLimits }: Foreseen): Review {
  const barred = new Set(cannotSign.map(({ id }) => id));
  const alone: Review['leftOut']['alone'] = [];
  const listed = requests.filter((request) => {
    if (barred.has(request.id)) return false;
    const why = whySignedAlone(request, verdict);
    if (why) alone.push({ request, reasons: request.warnings?.length ? request.warnings : [why] });
    return !why;
  });
  const payees = payeesOf(listed);
  const offered = payees.flatMap((group) => group.requests);
  return {
    offered,
    totals: totalsOf(offered),
    withoutAmount: offered.filter(({ amount }) => !amount).length,
    leftOut: { alone, cannotSign },
    toCheck: {
      newPayees: payees.filter(({ isNew }) => isNew),
      severalAccounts: withSeveralAccounts(payees),
      sharedKeys: sharedKeysOf(offered),
      largest: largestOf(offered),
      overLimits,
    },
    payees,
  };
}
