// Verifies what a passkey has signed, as WebAuthn's "Verifying an Authentication Assertion" has it. The counter is not
// read: synced passkeys leave it at 0, and each decision and sign-in has a nonce.
import { createHash, type KeyObject, verify } from 'node:crypto';
import { type Assertion, type Passkey, USER_PRESENT, USER_VERIFIED } from '../protocol/passkey.js';
import { excerpt } from '../protocol/text.js';

export const MISMATCH = 'The signature does not match.';

const HASH_BYTES = 32;

const bytesOf = (base64url: string): Buffer => Buffer.from(base64url, 'base64url');
const sha256 = (data: string | Buffer): Buffer => createHash('sha256').update(data).digest();

function partsOf(jws: string): { signed: string; assertion: Assertion; client: Record<string, unknown> } {
  const [header, payload, third = '', ...more] = jws.split('.');
  if (more.length > 0) throw new Error('It has over three parts.');
  const assertion: Assertion = JSON.parse(bytesOf(third).toString());
  return {
    signed: `${header}.${payload}`,
    assertion,
    client: JSON.parse(bytesOf(assertion.clientDataJSON).toString()),
  };
}

/** The passkey that a signature says it is from. Nothing is verified here. */
export function passkeyIn(jws: string): Passkey | undefined {
  try {
    const { assertion, client } = partsOf(jws);
    return { id: String(assertion.id), origin: String(client.origin) };
  } catch {
    return undefined;
  }
}

/**
 * Why a signature does not hold. Undefined if this passkey made it, on its own origin, with its user verified. Throws
 * if `jws` is no assertion.
 */
export function whyNotAsserted(jws: string, key: KeyObject, { origin }: Passkey): string | undefined {
  const { signed, assertion, client } = partsOf(jws);
  const data = bytesOf(assertion.authenticatorData);
  const covered = Buffer.concat([data, sha256(bytesOf(assertion.clientDataJSON))]);
  const hash = key.asymmetricKeyType === 'ed25519' ? null : 'sha256';
  if (!verify(hash, covered, key, bytesOf(assertion.signature))) return MISMATCH;
  if (client.type !== 'webauthn.get' || client.challenge !== sha256(signed).toString('base64url')) return MISMATCH;
  if (client.origin !== origin) return `The passkey signed on ${excerpt(String(client.origin))}, and not on ${origin}.`;
  if (client.crossOrigin || client.topOrigin) return "The passkey signed inside another site's frame.";
  if (!data.subarray(0, HASH_BYTES).equals(sha256(new URL(origin).hostname)))
    return 'The passkey signed for another domain.';
  const needed = USER_PRESENT | USER_VERIFIED;
  return (data.readUInt8(HASH_BYTES) & needed) === needed
    ? undefined
    : 'The passkey did not verify its user, by a fingerprint, a face or a PIN.';
}
