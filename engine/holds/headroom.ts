// What the money limits have left, for people to read. Only the claim decides, under its lock.
import { groupBy } from '../../protocol/groups.js';
import { formatMoney, fromMinor, toMinor } from '../../protocol/money.js';
import {
  describeLimit,
  type Limit,
  limitsOf,
  limitsOn,
  type Spend,
  whyNeverAllowed,
} from '../../protocol/money-limits.js';
import { normalName } from '../../protocol/names.js';
import { type Payee, samePayee } from '../../protocol/particulars.js';
import { describeRules } from '../../protocol/request.js';
import type { Sql } from '../../store/database.js';
import { amountAhead, heldLines } from '../../store/holds.js';
import { type Usage, usageByPayee, usageOf } from '../../store/spending.js';
import { limitLine } from './lines.js';

/** What one limit has left for one tenant. Sums are in minor units. */
export interface Headroom extends Usage, Payee {
  tenant: string;
  limit: Limit;
  /** Under a limit by payee, null stands for each payee who has no entry of their own. */
  payee: string | null;
  /** The signed calls that wait for room. */
  held: bigint;
  left: bigint;
}

export interface Planned extends Spend {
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
  sends.sort((a, b) => a.at - b.at);
  let sum = 0n;
  let oldest = 0;
  for (const [place, { minor, at: end }] of sends.entries()) {
    sum += minor;
    if (sends[place + 1]?.at === end) continue;
    const start = end - limit.windowMs;
    for (let gone = sends[oldest]; gone && gone.at <= start; gone = sends[++oldest]) sum -= gone.minor;
    const leftToday = left > held ? left - held : 0n;
    const headroom = start >= now ? toMinor(limit.max) : leftToday;
    if (sum <= headroom) continue;
    const to = limit.by ? ` to ${calls[0]?.payee}` : '';
    const due = end > now ? `, due by ${new Date(end).toISOString()},` : '';
    return `${money(sum)}${to}${due} will not fit ${describeLimit(limit)}, of which ${tenant} has ${money(headroom)} left. What goes over ${describeExcess(limit)}.`;
  }
  return undefined;
}

/** The calls that share each headroom of one limit and one tenant. The last of `headrooms` is for any other payee. */
function sharing(headrooms: Headroom[], calls: Planned[]): { headroom: Headroom; calls: Planned[] }[] {
  const general = headrooms.at(-1);
  if (!general?.limit.by) return general ? [{ headroom: general, calls }] : [];
  const nameOf = ({ payee }: Payee): string => normalName(payee ?? '');
  const byId = groupBy(headrooms, ({ payeeId }) => payeeId);
  const byName = groupBy(headrooms, nameOf);
  return [...groupBy(calls, (call) => JSON.stringify([nameOf(call), call.payeeId])).values()].map((own) => {
    const call = own[0] as Planned;
    const candidates = [...((call.payeeId && byId.get(call.payeeId)) || []), ...(byName.get(nameOf(call)) ?? [])];
    return { headroom: candidates.find((each) => samePayee(each, call)) ?? general, calls: own };
  });
}

/** What the limits would make of these calls, if all were signed now. `headrooms` must cover their tenants. */
export function shortfallsOf(limits: Limit[], headrooms: Headroom[], calls: Planned[], now = Date.now()): string[] {
  const hopeless: string[] = [];
  const possible = calls.filter((call) => {
    const why = whyNeverAllowed(limits, call);
    if (why) hopeless.push(`${why} It is refused.`);
    return !why;
  });
  const shortfalls = [...groupBy(possible, ({ tenant }) => tenant)].flatMap(([tenant, own]) => {
    const uses = own.flatMap((call) => limitsOn(limits, call).map((limit) => ({ limit, call })));
    return [...groupBy(uses, ({ limit }) => limit)].flatMap(([limit, counted]) => {
      const ofLimit = headrooms.filter((headroom) => headroom.limit === limit && headroom.tenant === tenant);
      const groups = sharing(
        ofLimit,
        counted.map(({ call }) => call),
      );
      return groups.flatMap((group) => shortfallIn(group.headroom, group.calls, now) ?? []);
    });
  });
  return [...hopeless, ...shortfalls];
}
