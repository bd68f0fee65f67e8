import { normalName } from '../protocol/names.js';
import type { Payee } from '../protocol/particulars.js';
import { columnsOf, json, type Sql } from './database.js';

/** Only an applied effect vouches for an account, and so none that came back or is in doubt. */
export interface AccountRecord {
  /** The payee has been paid at this very account. */
  vouched: boolean;
  /** Where the payee was last paid. Null if the payee has no account on record. */
  lastAccount: string | null;
  /** Nothing vouches for this account, and a payment to the payee at the account named here is in flight or unknown. */
  accountInDoubt: string | null;
}

/**
 * Orders the claims that could each be a payee's first, to the end of the transaction. A payee is known by its ID or
 * by its name, so both are locked. An account that is vouched for takes no lock.
 */
export async function lockPayees(sql: Sql, payees: (Payee & { tenant: string })[]): Promise<void> {
  const wanted = payees.map(({ tenant, payee, payeeId, account }) => ({
    tenant,
    id: payeeId,
    name: normalName(payee ?? ''),
    account,
  }));
  await sql`
    select pg_advisory_xact_lock(lock) from (
      select distinct hashtextextended('payee ' || tenant || known_by, 0) as lock
      from json_to_recordset(${json(wanted)}) as wanted (tenant text, id text, name text, account text),
        unnest(array[' id ' || id, ' name ' || name]) as known_by
      where known_by is not null and not vouches(tenant, id, name, account)
      order by 1
    ) as locks`;
}

/** One record for each payee, in order. */
export function accountRecordsOf(sql: Sql, payees: (Payee & { tenant: string })[]): Promise<AccountRecord[]> {
  const column = columnsOf(payees);
  const names = payees.map(({ payee }) => normalName(payee ?? ''));
  return sql<AccountRecord>`
    select vouched, case when vouched then wanted.account else (
      select account from paid_to(wanted.tenant, id, name) where account is not null order by sent_at desc limit 1
    ) end as last_account, case when not vouched then (
      select account from effects
      where tenant = wanted.tenant and state in ('in_flight', 'unknown') and account <> wanted.account
        and coalesce(payee_id = id, normal_payee = name)
      order by sent_at desc limit 1
    ) end as account_in_doubt
    from unnest(${column('tenant')}::text[], ${column('payeeId')}::text[], ${names}::text[], ${column('account')}::text[])
        with ordinality as wanted (tenant, id, name, account, place),
      lateral (select vouches(tenant, id, name, account) as vouched offset 0) as found
    order by place`;
}
