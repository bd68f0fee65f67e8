import type { Account, Payment, Period, Rival } from '../protocol/report.js';
import type { Sql } from './database.js';
import { type Stored, withAmount } from './effect-list.js';

/** Hashes do not share 12 characters by chance, but a person may enter any reference. */
const SHARING_A_PREFIX = 100;

type Keyed = { key: string; undoes: string | null };

const withOriginals = (effects: Keyed[]): string[] =>
  effects.flatMap(({ key, undoes }) => (undoes ? [key, undoes] : key));

/** The keys of the effects whose references start with a prefix, and of the effects that those undo. */
async function keysStartingWith(sql: Sql, prefixes: string[]): Promise<string[]> {
  // A key starts with its reference, so the primary key finds it.
  const rows = await sql<Keyed>`
    select key, undoes from unnest(${prefixes}::text[]) as prefix, lateral (
      select key, undoes from effects where key between prefix and rpad(prefix, 64, 'f') limit ${SHARING_A_PREFIX}
    ) as found`;
  return withOriginals(rows);
}

function rivalsOf(sql: Sql, keys: string[]): Promise<(Rival & { of: string })[]> {
  // The index is on `caseless`, and only the very same key counts.
  return sql`
    select distinct on (own.effect_key, rival.key)
      own.effect_key as of, left(rival.key, 32) as reference, own.business_key, state, went_out_at(rival) as sent_at
    from effect_keys as own
      join effect_keys as shared using (caseless, tenant, business_key)
      join effects as rival on rival.key = shared.effect_key
    where own.effect_key = any(${keys}::text[]) and shared.effect_key <> own.effect_key and rival.undoes is null`;
}

async function paymentsWith(sql: Sql, keys: string[], tenant: string | undefined): Promise<Payment[]> {
  const rows = await sql<Omit<Stored<Payment>, 'rivals'>>`
    select key, left(key, 32) as reference, task_id, (select batch from tasks where id = task_id), business_key,
      business_keys, payee, account, currency, amount_minor, state, settlement, went_out_at(effect) as sent_at, released_at(effect),
      left(undoes, 32) as undoes,
      case settlement when 'settled' then settlement_at when 'returned' then (
        select min(created_at) from attempts where key = effect.key and event = 'settled'
      ) end as settled_at
    from effects as effect
    where (${tenant}::text is null or tenant = ${tenant}) and key = any(${keys}::text[])`;
  const payments = new Map(rows.map((row) => [row.key, withAmount<Payment>({ ...row, rivals: [] })]));
  for (const { of, ...rival } of await rivalsOf(sql, keys)) payments.get(of)?.rivals.push(rival);
  return [...payments.values()];
}

export async function paymentsStartingWith(
  sql: Sql,
  prefixes: string[],
  tenant: string | undefined,
): Promise<Payment[]> {
  return paymentsWith(sql, await keysStartingWith(sql, prefixes), tenant);
}

/** The keys of the payments that went out or came back in the period, oldest first. */
export async function keysOfPeriod(
  sql: Sql,
  { since, until, tenant, tool, currency }: Period & Account,
): Promise<string[]> {
  const due = await sql<{ key: string }>`-- replan
    select key from (
      select * from effects_sent(${since}, ${until}) where state <> 'not_applied'
      union all
      select * from effects_sent(null, ${since}) as effect
      where state = 'released' and released_at(effect) >= ${since}
        and released_at(effect) < coalesce(${until}::timestamptz, 'infinity')
    ) as effect
    where currency is not null
      and (${currency}::text is null or currency = ${currency})
      and (${tenant}::text is null or tenant = ${tenant})
      and (${tool}::text[] is null or tool = any(${tool}))
    order by first_sent_at, key`;
  return due.map(({ key }) => key);
}
