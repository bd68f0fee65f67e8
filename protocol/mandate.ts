// A mandate's bounds: how they are written, and which payments lie inside them. What it has spent is in the ledger.
import type { z } from 'zod';
import { parseDuration } from './duration.js';
import { formatMoney, fromMinor, type Money, toMinor } from './money.js';
import type * as shapes from './shapes.js';
import { excerpt } from './text.js';

/** A mandate's bounds as people sign them: each amount, account and time in its one spelling. */
export type Bounds = z.output<typeof shapes.bounds>;
export type MandateLimit = Bounds['limits'][number];
export type MandateEnding = z.output<typeof shapes.mandateEnding>;

export const windowOf = ({ per }: MandateLimit): number => parseDuration(per) ?? Infinity;
export const minorOf = ({ currency }: Bounds, value: string): bigint => toMinor({ value, currency });
export const least = (sums: bigint[]): bigint => sums.reduce((a, b) => (a - b < 0n ? a : b));

/** The most that a rolling limit lets through in a span of time, starting with nothing spent. */
export const mostWithin = (spanMs: number, max: bigint, windowMs: number): bigint =>
  max * BigInt(Math.max(Math.ceil(spanMs / windowMs), 1));

/** The most that a mandate can ever pay, if it is granted at `from`. */
export function mostOf(bounds: Bounds, from: Date): Money {
  const lifeMs = Date.parse(bounds.until) - from.getTime();
  const sums = bounds.limits.map((limit) => mostWithin(lifeMs, minorOf(bounds, limit.max), windowOf(limit)));
  return fromMinor(least(sums), bounds.currency);
}

/** `6,000.00 EUR per 90d` */
export const describeMandateLimit = ({ currency }: Bounds, { max, per }: MandateLimit): string =>
  `${formatMoney({ value: max, currency })} per ${per}`;

interface Payment {
  tool: string;
  requester: string;
  amount: Money | null;
  account?: string | null;
}

/** The first bound that a payment breaks by itself, whatever else has been paid. */
export function boundBrokenBy(bounds: Bounds, { tool, requester, amount, account }: Payment): string | undefined {
  const { currency, each } = bounds;
  if (tool !== bounds.tool) return `tool: it is for ${bounds.tool}`;
  if (!bounds.requesters.includes(requester)) return `requesters: ${excerpt(requester)} is not among them`;
  if (!account) return 'accounts: the call names no account';
  if (!bounds.accounts.includes(account)) return `accounts: ${excerpt(account)} is not among them`;
  if (amount?.currency !== currency) return `currency: it pays only ${currency}`;
  if (toMinor(amount) <= minorOf(bounds, each)) return undefined;
  return `each: ${formatMoney(amount)} is more than ${formatMoney({ value: each, currency })}`;
}

/** The first limit that has no room for `own`. `used` has a sum for each limit, in minor units. */
export function limitBrokenBy(bounds: Bounds, own: bigint, used: bigint[]): string | undefined {
  const money = (minor: bigint): string => formatMoney(fromMinor(minor, bounds.currency));
  const index = bounds.limits.findIndex(({ max }, at) => (used[at] ?? 0n) + own > minorOf(bounds, max));
  const limit = bounds.limits[index];
  if (!limit) return undefined;
  return `limits: ${money(own)} would exceed ${describeMandateLimit(bounds, limit)}, of which ${money(used[index] ?? 0n)} is used`;
}
