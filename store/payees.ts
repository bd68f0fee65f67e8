import { normalName } from '../protocol/names.js';
import type { Payee } from '../protocol/particulars.js';
import { only, type Sql } from './database.js';

/** Only an applied effect vouches for an account, and so none that came back or is in doubt. */
export interface AccountRecord {
  /** The payee has been paid at this very account. */
  vouched: boolean;
  /** Where it was last paid. Null if it has no account on record. */
  lastAccount: string | null;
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
    ) end as last_account
    from (select exists (select from paid_to(${tenant}, ${payeeId}, ${name}) where account = ${account}) as vouched offset 0) as found`;
  return only(rows);
}
