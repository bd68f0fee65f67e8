import { fromMinor, type Money } from '../protocol/money.js';
import type { Limit } from '../protocol/money-limits.js';
import { only, type Sql } from './database.js';

/** In minor units. */
export interface Usage {
  spent: bigint;
  /** By effects in doubt, however old they are. */
  reserved: bigint;
}

/** Lasts to the end of the transaction, which is what makes a claim a reservation. */
export async function lockLimits(sql: Sql, tenant: string, currency: string): Promise<void> {
  await sql`select pg_advisory_xact_lock(hashtextextended(${`limit ${tenant} ${currency}`}, 0))`;
}

type Sums = { payee: string | null; spent: string; reserved: string };

const exactly = ({ payee, spent, reserved }: Sums): Usage & { payee: string | null } => ({
  payee,
  spent: BigInt(spent),
  reserved: BigInt(reserved),
});

/** Whole hours come from their totals, so only the window's first hour is summed payment by payment. */
function ofTenant(sql: Sql, { max, windowMs, tools }: Limit, tenant: string): Promise<Sums[]> {
  return sql<Sums>`
    select null as payee, coalesce(sum(amount_minor) filter (where spent), 0) as spent,
      coalesce(sum(amount_minor) filter (where not spent), 0) as reserved
    from (
      select amount_minor, tool, true as spent from spending
      where tenant = ${tenant} and currency = ${max.currency} and hour > now() - ${windowMs} * interval '1 ms'
      union all
      select amount_minor, tool, true from effects
      where tenant = ${tenant} and currency = ${max.currency} and state = 'applied'
        and sent_at > now() - ${windowMs} * interval '1 ms'
        and sent_at < hour_of(now() - ${windowMs} * interval '1 ms') + interval '1 h'
      union all
      select amount_minor, tool, false from effects
      where tenant = ${tenant} and currency = ${max.currency} and state in ('in_flight', 'unknown')
    ) as counted
    where ${tools}::text[] is null or tool like any(array(select like_pattern(unnest(${tools}::text[]))))`;
}

/** For the one given, which an index finds, or else for each. */
function ofPayees(sql: Sql, { max, windowMs, tools }: Limit, tenant: string, payee: string | null): Promise<Sums[]> {
  return sql<Sums>`
    select min(payee) as payee, coalesce(sum(amount_minor) filter (where state = 'applied'), 0) as spent,
      coalesce(sum(amount_minor) filter (where state <> 'applied'), 0) as reserved
    from (
      select amount_minor, tool, payee, state from effects
      where tenant = ${tenant} and currency = ${max.currency} and state = 'applied' and payee is not null
        and lower(folded(payee)) = lower(folded(${payee})) and sent_at > now() - ${windowMs} * interval '1 ms'
      union all
      select amount_minor, tool, payee, state from effects
      where ${payee}::text is null and tenant = ${tenant} and currency = ${max.currency} and state = 'applied'
        and sent_at > now() - ${windowMs} * interval '1 ms'
      union all
      select amount_minor, tool, payee, state from effects
      where tenant = ${tenant} and currency = ${max.currency} and state in ('in_flight', 'unknown')
        and (${payee}::text is null or lower(folded(payee)) = lower(folded(${payee})))
    ) as counted
    where ${tools}::text[] is null or tool like any(array(select like_pattern(unnest(${tools}::text[]))))
    group by lower(folded(payee))`;
}

/** What counts against a limit: for each payee if it is by payee, and then for the one given or else for all. */
export async function usageByPayee(
  sql: Sql,
  limit: Limit,
  tenant: string,
  payee: string | null = null,
): Promise<(Usage & { payee: string | null })[]> {
  return (await (limit.by ? ofPayees(sql, limit, tenant, payee) : ofTenant(sql, limit, tenant))).map(exactly);
}

export async function usageOf(sql: Sql, limit: Limit, tenant: string, payee: string | null): Promise<Usage> {
  const [usage] = await usageByPayee(sql, limit, tenant, payee);
  return usage ?? { spent: 0n, reserved: 0n };
}

/** What each tool has moved or may have moved in a currency lately, over all tenants. */
export async function spendingByTool(
  sql: Sql,
  currency: string,
  windowMs: number,
): Promise<{ tool: string; amount: Money }[]> {
  const rows = await sql<{ tool: string; minor: string }>`
    select tool, sum(amount_minor) as minor from effects
    where currency = ${currency} and (state in ('in_flight', 'unknown')
      or state = 'applied' and sent_at > now() - ${windowMs} * interval '1 ms')
    group by tool order by tool`;
  return rows.map(({ tool, minor }) => ({ tool, amount: fromMinor(BigInt(minor), currency) }));
}

/** The tenants that have moved money lately, or have a call held. */
export async function spendingTenants(sql: Sql, windowMs: number): Promise<string[]> {
  const rows = await sql<{ tenants: string[] }>`
    select array(
      select tenant from effects where currency is not null and (state in ('in_flight', 'unknown')
        or state = 'applied' and sent_at > now() - ${windowMs} * interval '1 ms')
      union select tenant from calls join tasks on tasks.id = task_id where line is not null and status is null
      order by 1
    ) as tenants`;
  return only(rows).tenants;
}
