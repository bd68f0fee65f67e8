// Which limits apply to a payment. What they have left is in the ledger.

import { hashOf } from './hash.js';
import { formatMoney, type Money, toMinor } from './money.js';
import type { Payee } from './particulars.js';
import type { SigningPolicy } from './request.js';
import { globMatcher } from './text.js';

/** A checked limit, as plain JSON. */
export interface Limit {
  max: Money;
  windowMs: number;
  /** The window as the config spells it. */
  per: string;
  /** Names and globs. */
  tools: string[] | null;
  /**
   * The config's tools that the limit does not cover. All other tools count against the limit, so a tool that is
   * renamed keeps its spending.
   */
  otherTools: string[];
  by: 'payee' | null;
  tenants: string[] | null;
  whenExceeded: 'refuse' | 'wait' | SigningPolicy;
}

export interface Spend extends Payee {
  tenant: string;
  tool: string;
  amount: Money;
}

export const coversTool = ({ tools }: Pick<Limit, 'tools'>, name: string): boolean =>
  tools?.some((glob) => globMatcher(glob).test(name)) ?? true;

/** What a limit counts. */
const measureOf = ({ max, windowMs, tools, by }: Limit): string =>
  JSON.stringify([max.currency, windowMs, tools?.toSorted(), by]);

export const limitIdOf = (limit: Limit): string => hashOf([measureOf(limit), limit.max.value]).slice(0, 16);

/** A tenant's own limits, and the general ones that none of those replaces. */
export function limitsOf(limits: Limit[], tenant: string): Limit[] {
  const replaced = new Set(limits.filter(({ tenants }) => tenants?.includes(tenant)).map(measureOf));
  return limits.filter((limit) => limit.tenants?.includes(tenant) ?? !replaced.has(measureOf(limit)));
}

export function limitsOn(limits: Limit[], { tenant, tool, amount }: Omit<Spend, keyof Payee>): Limit[] {
  return limitsOf(limits, tenant).filter((limit) => limit.max.currency === amount.currency && coversTool(limit, tool));
}

export const describeLimit = ({ max, per, by }: Limit): string =>
  `the limit of ${formatMoney(max)} per ${per}${by ? ' for each payee' : ''}`;

/** What no amount of waiting or signing would allow, so that nobody is asked to sign it. */
export function whyNeverAllowed(limits: Limit[], spend: Spend): string | undefined {
  if (limits.length === 0) return undefined;
  const { tool, amount, payee } = spend;
  const covering = limitsOn(limits, spend);
  if (covering.length === 0)
    return `No limit on ${amount.currency} covers ${tool}, so it may move no ${amount.currency}.`;
  for (const limit of covering) {
    if (limit.by && payee === null) return `It names no payee, and ${describeLimit(limit)} needs one.`;
    if (typeof limit.whenExceeded === 'string' && toMinor(amount) > toMinor(limit.max))
      return `${formatMoney(amount)} is more than ${describeLimit(limit)}.`;
  }
  return undefined;
}
