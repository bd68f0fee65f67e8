import type { Payment, Period } from '../protocol/report.js';
import type { Database, Sql } from './database.js';
import { type Stored, withAmount } from './effect-list.js';

/** Which effects an account pays. */
export interface Account {
  tenant?: string;
  tool?: string[];
  currency?: string;
}

const REFERENCES_AT_ONCE = 5000;

/** The effects whose references start with these characters, and those that they undo. */
async function paymentsWith(sql: Sql, references: string[], tenant: string | undefined): Promise<Payment[]> {
  // A key starts with its reference, so the primary key finds it.
  const rows = await sql<Stored<Payment>>`
    select key, left(key, 32) as reference, task_id, (select batch from tasks where id = task_id), business_key, payee,
      null as account, '[]'::json as rivals, currency, amount_minor, state, settlement, went_out_at(effect) as sent_at, released_at(effect),
      left(undoes, 32) as undoes,
      case settlement when 'settled' then settlement_at when 'returned' then (
        select min(created_at) from attempts where key = effect.key and event = 'settled'
      ) end as settled_at
    from effects as effect
    where (${tenant}::text is null or tenant = ${tenant}) and key = any(array(
      select unnest(array[key, undoes]) from unnest(${references}::text[]) as wanted, lateral (
        select key, undoes from effects where key between wanted and rpad(wanted, 64, 'f') limit 10
      ) as found
    ))`;
  return rows.map(withAmount<Payment>);
}

/**
 * As of one instant: the payments that went out or came back in the period, and those that the statement may
 * name. `mentions` gives how their references start, once it knows the former.
 * Only `tenant` narrows the latter, since a line that names a payment belongs to it, whatever its tool.
 */
export function readPayments(
  database: Database,
  { since, until, tenant, tool, currency }: Period & Account,
  mentions: (expected: Payment[]) => Iterable<string>,
): Promise<{ expected: Payment[]; mentioned: Payment[] }> {
  return database.transaction(async (sql) => {
    await sql`set transaction isolation level repeatable read, read only`;
    await sql`set local idle_in_transaction_session_timeout = '10min'`;
    const due = await sql<{ reference: string }>`
      select left(key, 32) as reference from (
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

    const found = new Map<string, Payment>();
    async function load(wanted: Iterable<string>): Promise<void> {
      const batch: string[] = [];
      const flush = async (): Promise<void> => {
        for (const payment of await paymentsWith(sql, batch.splice(0), tenant)) found.set(payment.reference, payment);
      };
      for (const reference of wanted) {
        if (!found.has(reference) && batch.push(reference) === REFERENCES_AT_ONCE) await flush();
      }
      await flush();
    }
    await load(due.map(({ reference }) => reference));
    const expected = due.flatMap(({ reference }) => found.get(reference) ?? []);
    await load(mentions(expected));
    return { expected, mentioned: [...found.values()] };
  });
}
