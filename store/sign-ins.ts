import type { Sql } from './database.js';

interface SignIn {
  nonce: string;
  keyId: string;
  subject: string;
  /** The tenants in which the subject has been revoked since the sign-in began. */
  revokedIn: string[];
}

/** Returns when the sign-in ends, or undefined if its nonce was used. Clears away the sign-ins that have expired. */
export async function addSignIn(
  sql: Sql,
  { nonce, keyId, subject, tokenHash }: Omit<SignIn, 'revokedIn'> & { tokenHash: string },
  lifeMs: number,
): Promise<Date | undefined> {
  const [row] = await sql<{ expiresAt: Date }>`
    with expired as (
      delete from sign_ins where nonce in (select nonce from sign_ins where expires_at < now() for update skip locked)
    )
    insert into sign_ins (nonce, token_hash, key_id, subject, signed_in_at, expires_at)
    values (${nonce}, ${tokenHash}, ${keyId}, ${subject}, clock_timestamp(), now() + ${lifeMs} * interval '1 ms')
    on conflict do nothing returning expires_at`;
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
  await sql`update sign_ins set token_hash = null where nonce = ${nonce}`;
}
