import { normalName } from '../protocol/names.js';
import type { Payee } from '../protocol/particulars.js';
import { json, only, type Sql } from './database.js';

/** Only an applied effect vouches for an account, and so none that came back or is in doubt. */
export interface AccountRecord {
  /** The payee has been paid at this very account. */
  vouched: boolean;
  /** Where it was last paid. Null if it has no account on record. */
  lastAccount: string | null;
  /** Nothing vouches for this account, and a payment to that other one is in flight or unknown. */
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
      where known_by is not null
        and not exists (select from paid_to(tenant, id, name) as paid where paid.account = wanted.account)
      order by 1
    ) as locks`;
}

export async function accountRecordOf(
  sql: Sql,
  tenant: string,
  { payee, payeeId, account }: Payee,
): Promise<AccountRecord> {
  const name = normalName(payee ?? '');
  const rows = await sql<AccountRecord>`
    select vouched, case when vouched then ${account} else (
      select account from paid_to(${tenant}, ${payeeId}, ${name}) where account is not null order by sent_at desc limit 1
    ) end as last_account, case when not vouched then (
      select account from effects
      where tenant = ${tenant} and state in ('in_flight', 'unknown') and account <> ${account}
        and coalesce(payee_id = ${payeeId}, normal_payee = ${name})
      order by sent_at desc limit 1
    ) end as account_in_doubt
    from (select exists (select from paid_to(${tenant}, ${payeeId}, ${name}) where account = ${account}) as vouched offset 0) as found`;
  return only(rows);
}
