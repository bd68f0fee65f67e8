import type { Money } from '../protocol/money.js';
import type { Limit } from '../protocol/money-limits.js';
import { normalName } from '../protocol/names.js';
import type { Payee } from '../protocol/particulars.js';
import { lockNames, only, type Sql } from './database.js';

/** In minor units. */
export interface Usage {
  spent: bigint;
  /** The sum of the effects in doubt, however old they are. */
  reserved: bigint;
}

/** The locks last to the end of the transaction, which is what makes a claim a reservation. */
export async function lockLimits(sql: Sql, wanted: { tenant: string; currency: string }[]): Promise<void> {
  const names = wanted.map(({ tenant, currency }) => `limit ${tenant} ${currency}`);
  await lockNames(sql, names);
}

type Sums = { spent: string; reserved: string };

const exactly = ({ spent, reserved }: Sums): Usage => ({ spent: BigInt(spent), reserved: BigInt(reserved) });

/** What counts against a limit, for each of these payees in order. The payee matters only if the limit is by payee. */
export async function usagesOf(sql: Sql, limit: Limit, tenant: string, payees: Payee[]): Promise<Usage[]> {
  const { max, windowMs, otherTools, by } = limit;
  const asked = by ? payees : payees.slice(0, 1);
  const ids = asked.map(({ payeeId }) => payeeId);
  const names = asked.map(({ payee }) => normalName(payee ?? ''));
  const rows = await sql<Sums>`
    select (
      select coalesce(sum(amount_minor), 0)
      from spent_since(${tenant}, ${max.currency}, whose, now() - ${windowMs} * interval '1 ms')
      where tool <> all(${otherTools})
    ) as spent, (
      select coalesce(sum(amount_minor), 0) from effects
      where tenant = ${tenant} and state in ('in_flight', 'unknown') and currency = ${max.currency}
        and totals_of(effects) && whose and tool <> all(${otherTools})
    ) as reserved
    from (select * from unnest(${ids}::text[], ${names}::text[]) with ordinality limit ${ids.length}) as wanted (id, name, place),
      lateral (select case when ${Boolean(by)} then totals_of_payee(id, name) else '{all}' end as whose) as found
    order by place`;
  return payees.map((_, index) => exactly(rows[by ? index : 0] as Sums));
}

export const usageOf = async (sql: Sql, limit: Limit, tenant: string, payee: Payee): Promise<Usage> =>
  only(await usagesOf(sql, limit, tenant, [payee]));

/** For a limit by payee, each payee against whom anything counts. */
export async function usageByPayee(sql: Sql, limit: Limit, tenant: string): Promise<(Usage & Payee)[]> {
  const rows = await sql<{ payee: string; payeeId: string | null }>`
    select min(payee) as payee, payee_id from effects
    where tenant = ${tenant} and currency = ${limit.max.currency} and payee is not null and tool <> all(${limit.otherTools})
      and (state in ('in_flight', 'unknown') or state = 'applied' and sent_at > now() - ${limit.windowMs} * interval '1 ms')
    group by payee_id, case when payee_id is null then normal_payee end`;
  const payees = rows.map(({ payee, payeeId }) => ({ payee, ...(payeeId && { payeeId }) }));
  const usages = await usagesOf(sql, limit, tenant, payees);
  return payees.map((payee, index) => ({ ...payee, ...(usages[index] as Usage) }));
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

/**
 * By tool, the payments that need no further signature to be sent, or sent again, within this time. What a mandate
 * alone covers is left out.
 */
export function signedToLeave(sql: Sql, tenant: string, withinMs: number): Promise<(Money & { tool: string })[]> {
  return sql<Money & { tool: string }>`
    select calls.tool, amount ->> 'currency' as currency, sum((amount ->> 'value')::numeric)::text as value
    from tasks join calls on task_id = tasks.id left join effects using (key)
    where tasks.tenant = ${tenant} and tasks.state = 'running' and stop is null and status is null and amount is not null
      and (effects.state in ('in_flight', 'unknown') and (mandate_id is null
          or exists (select from requests where requests.task_id = tasks.id and topic = key and outcome = 'retry'))
        or approved_as(calls) is not null and coalesce(due_at < now() + (${withinMs} + skipped_ms) * interval '1 ms', true))
    group by 1, 2 order by 1, 2`;
}

/** The tenants that have a mandate, or a task that runs. */
export async function activeTenants(sql: Sql): Promise<string[]> {
  const rows = await sql<{ tenant: string }>`
    select tenant from mandates where ended_at is null union select tenant from tasks where state = 'running' order by 1`;
  return rows.map(({ tenant }) => tenant);
}
