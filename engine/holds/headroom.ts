// What the money limits have left, for people to read. Only the claim decides, under its lock.
import { formatMoney, fromMinor, toMinor } from '../../protocol/money.js';
import {
  describeLimit,
  type Limit,
  limitsOf,
  limitsOn,
  type Spend,
  whyNeverAllowed,
} from '../../protocol/money-limits.js';
import { type Payee, samePayee } from '../../protocol/particulars.js';
import { describeRules } from '../../protocol/request.js';
import type { Sql } from '../../store/database.js';
import { amountAhead, heldLines } from '../../store/holds.js';
import { type Usage, usageByPayee, usageOf } from '../../store/spending.js';
import { limitLine } from './lines.js';

/** In minor units. */
export interface Headroom extends Usage, Payee {
  tenant: string;
  limit: Limit;
  /** Under a limit by payee, null stands for each payee who has no entry of their own. */
  payee: string | null;
  /** The signed calls that wait for room. */
  held: bigint;
  left: bigint;
}

interface Planned extends Spend {
  dueAt?: string;
}

export async function headroomOf(sql: Sql, limits: Limit[], tenants: string[]): Promise<Headroom[]> {
  const lines = new Set((await heldLines(sql)).map(({ line }) => line));
  const headrooms: Headroom[] = [];
  for (const tenant of tenants) {
    for (const limit of limitsOf(limits, tenant)) {
      const used = limit.by ? await usageByPayee(sql, limit, tenant) : [];
      used.sort((a, b) => String(a.payee).localeCompare(String(b.payee)));
      used.push({ payee: null, ...(await usageOf(sql, limit, tenant, { payee: null })) });
      for (const usage of used) {
        const line = JSON.stringify(limitLine(limit, tenant, usage));
        const held = lines.has(line) ? toMinor({ ...limit.max, value: await amountAhead(sql, line) }) : 0n;
        const left = toMinor(limit.max) - usage.spent - usage.reserved;
        headrooms.push({ tenant, limit, ...usage, held, left: left > 0n ? left : 0n });
      }
    }
  }
  return headrooms;
}

export const describeExcess = ({ whenExceeded }: Limit): string =>
  typeof whenExceeded === 'string'
    ? { refuse: 'is refused', wait: 'waits for room' }[whenExceeded]
    : `needs ${describeRules(whenExceeded.rules)} too`;

/** The first window that these calls overfill. What is used now is taken to count for one whole window. */
function shortfallIn({ tenant, limit, left, held }: Headroom, calls: Planned[], now: number): string | undefined {
  const money = (minor: bigint): string => formatMoney(fromMinor(minor, limit.max.currency));
  const sends = calls.map(({ amount, dueAt }) => ({
    minor: toMinor(amount),
    at: Math.max(now, dueAt ? Date.parse(dueAt) : now),
  }));
  for (const end of [...new Set(sends.map(({ at }) => at))].sort((a, b) => a - b)) {
    const start = end - limit.windowMs;
    const sum = sends.reduce((total, { minor, at }) => (start < at && at <= end ? total + minor : total), 0n);
    const headroom = start >= now ? toMinor(limit.max) : left > held ? left - held : 0n;
    if (sum <= headroom) continue;
    const to = limit.by ? ` to ${calls[0]?.payee}` : '';
    const due = end > now ? `, due by ${new Date(end).toISOString()},` : '';
    return `${money(sum)}${to}${due} will not fit ${describeLimit(limit)}, of which ${tenant} has ${money(headroom)} left. What goes over ${describeExcess(limit)}.`;
  }
  return undefined;
}

/** What the limits would make of these calls, if all were signed now. `headrooms` must cover their tenants. */
export function shortfallsOf(limits: Limit[], headrooms: Headroom[], calls: Planned[], now = Date.now()): string[] {
  const hopeless: string[] = [];
  const groups = new Map<string, { headroom: Headroom; calls: Planned[] }>();
  for (const call of calls) {
    const why = whyNeverAllowed(limits, call);
    if (why) hopeless.push(`${why} It is refused.`);
    for (const limit of why ? [] : limitsOn(limits, call)) {
      const ofLimit = headrooms.filter((headroom) => headroom.limit === limit && headroom.tenant === call.tenant);
      const headroom = ofLimit.find((each) => samePayee(each, call)) ?? ofLimit.at(-1);
      if (!headroom) continue;
      const line = JSON.stringify(limitLine(limit, call.tenant, call));
      const group = groups.get(line) ?? { headroom, calls: [] };
      group.calls.push(call);
      groups.set(line, group);
    }
  }
  return [...hopeless, ...[...groups.values()].flatMap((group) => shortfallIn(group.headroom, group.calls, now) ?? [])];
}
