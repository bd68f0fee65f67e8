import type { Sql } from './database.js';

interface SignIn {
  nonce: string;
  keyId: string;
  subject: string;
  /** The tenants in which the subject has been revoked since the sign-in began. */
  revokedIn: string[];
}

/** Clears away all that has expired, so the table holds no more than the last minutes have added. */
export async function addNonce(sql: Sql, nonce: string, lifeMs: number): Promise<void> {
  await sql`
    with expired as (
      delete from sign_ins where nonce in (select nonce from sign_ins where expires_at < now() for update skip locked)
    )
    insert into sign_ins (nonce, expires_at) values (${nonce}, now() + ${lifeMs} * interval '1 ms')`;
}

/** Returns when the sign-in ends. Undefined if the nonce is unknown, used or too old. */
export async function spendNonce(
  sql: Sql,
  { nonce, keyId, subject, tokenHash }: Omit<SignIn, 'revokedIn'> & { tokenHash: string },
  lifeMs: number,
): Promise<Date | undefined> {
  const [row] = await sql<{ expiresAt: Date }>`
    update sign_ins set token_hash = ${tokenHash}, key_id = ${keyId}, subject = ${subject},
      signed_in_at = clock_timestamp(), expires_at = now() + ${lifeMs} * interval '1 ms'
    where nonce = ${nonce} and token_hash is null and expires_at > now() returning expires_at`;
  return row?.expiresAt;
}

export async function findSignIn(sql: Sql, tokenHash: string): Promise<(SignIn & { now: Date }) | undefined> {
  const [row] = await sql<SignIn & { now: Date }>`
    select nonce, key_id, subject, now(),
      array(select tenant from revocations where subject = sign_ins.subject and revoked_at >= signed_in_at) as revoked_in
    from sign_ins where token_hash = ${tokenHash} and expires_at > now()`;
  return row;
}

export async function endSignIn(sql: Sql, nonce: string): Promise<void> {
  await sql`delete from sign_ins where nonce = ${nonce}`;
}
