import { formatMoney, fromMinor, type Money, toMinor } from '../protocol/money.js';
import { only, type Sql } from './database.js';

export interface Limit {
  currency: string;
  maxMinor: bigint;
  windowMs: number;
  /** The window as the config spells it. */
  per: string;
  /** Null for every tool. */
  tools: string[] | null;
}

interface Spend {
  tenant: string;
  tool: string;
  amount: Money;
}

const covering = (limits: Limit[], { tool, amount }: Spend): Limit[] =>
  limits.filter(({ currency, tools }) => currency === amount.currency && (!tools || tools.includes(tool)));

const describe = ({ maxMinor, currency, per }: Limit): string =>
  `the limit of ${formatMoney(fromMinor(maxMinor, currency))} per ${per}`;

/** What no amount of waiting would allow, so that nobody is asked to sign it. */
export function whyNeverAllowed(limits: Limit[], spend: Spend): string | undefined {
  if (limits.length === 0) return undefined;
  const { amount } = spend;
  if (!limits.some(({ currency }) => currency === amount.currency)) {
    return `No limit is configured for ${amount.currency}, so no ${amount.currency} may be moved.`;
  }
  const limit = covering(limits, spend).find(({ maxMinor }) => toMinor(amount) > maxMinor);
  return limit && `${formatMoney(amount)} is more than ${describe(limit)}.`;
}

/** Run it in the transaction that claims the effect: its lock is what makes the claim a reservation. */
export async function whyOverLimit(sql: Sql, limits: Limit[], spend: Spend): Promise<string | undefined> {
  const { tenant, amount } = spend;
  const applicable = covering(limits, spend);
  if (applicable.length === 0) return undefined;
  await sql`select pg_advisory_xact_lock(hashtextextended(${`limit ${tenant} ${amount.currency}`}, 0))`;
  for (const limit of applicable) {
    // An unsettled effect keeps its reservation however old it is.
    const { used } = only(
      await sql<{ used: string }>`
        select coalesce(sum(amount_minor), 0) as used from (
          select amount_minor, tool from effects
          where tenant = ${tenant} and currency = ${amount.currency} and state = 'applied'
            and sent_at > now() - ${limit.windowMs} * interval '1 ms'
          union all
          select amount_minor, tool from effects
          where tenant = ${tenant} and currency = ${amount.currency} and state in ('in_flight', 'unknown')
        ) as reserved
        where ${limit.tools}::text[] is null or tool = any(${limit.tools})`,
    );
    if (BigInt(used) + toMinor(amount) > limit.maxMinor) {
      const spent = formatMoney(fromMinor(BigInt(used), amount.currency));
      return `${formatMoney(amount)} would exceed ${describe(limit)}: ${spent} is already used.`;
    }
  }
  return undefined;
}
