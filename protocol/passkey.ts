// What a passkey signs. The result has the three parts of a compact JWS, so it is stored and sent like any other
// decision. The challenge is the SHA-256 of the first two parts, and the third holds the WebAuthn assertion.
import { sha256 } from '@noble/hashes/sha2.js';
import { concatBytes, utf8ToBytes } from '@noble/hashes/utils.js';

export const PASSKEY_ALGORITHM = 'WebAuthn';

/** The header's `typ`, which the signature covers, so that a sign-in never passes for a decision. */
export const PURPOSES = { decision: 'countersign-decision', signIn: 'countersign-sign-in' } as const;
export type Purpose = keyof typeof PURPOSES;

/** Names the one tenant in which a request of a sign-in acts, percent-encoded. */
export const TENANT_HEADER = 'Countersign-Tenant';

/** Bits of the byte that follows the hash of the domain, in an authenticator's data. */
export const USER_PRESENT = 0x01;
export const USER_VERIFIED = 0x04;

export interface Passkey {
  /** The credential's ID, in base64url. */
  id: string;
  /** The origin of the inbox on which the passkey was made. A signature made on another origin does not count. */
  origin: string;
}

/** Each field is in base64url. */
export type Assertion = Record<'id' | 'authenticatorData' | 'clientDataJSON' | 'signature', string>;

export type Authenticator = (challenge: Uint8Array<ArrayBuffer>) => Promise<Assertion>;

export const toBase64Url = (bytes: Uint8Array | ArrayBuffer): string =>
  btoa(Array.from(new Uint8Array(bytes), (byte) => String.fromCharCode(byte)).join(''))
    .replaceAll('+', '-')
    .replaceAll('/', '_')
    .replaceAll('=', '');

export const fromBase64Url = (text: string): Uint8Array<ArrayBuffer> =>
  Uint8Array.from(atob(text.replaceAll('-', '+').replaceAll('_', '/')), (character) => character.charCodeAt(0));

const partOf = (value: object): string => toBase64Url(utf8ToBytes(JSON.stringify(value)));

const hashOfText = (text: string): Uint8Array<ArrayBuffer> => new Uint8Array(sha256(utf8ToBytes(text)));

export async function signWithPasskey(purpose: Purpose, payload: object, passkey: Authenticator): Promise<string> {
  const signed = `${partOf({ alg: PASSKEY_ALGORITHM, typ: PURPOSES[purpose] })}.${partOf(payload)}`;
  return `${signed}.${partOf(await passkey(hashOfText(signed)))}`;
}

/** A passkey in software, with which `dev` and the test kit can be tried on a machine that has no authenticator. */
export interface StandIn extends Passkey {
  /** Ed25519, as PKCS#8 in base64url. */
  privateKey: string;
}

export const authenticatorOf =
  ({ id, origin, privateKey }: StandIn): Authenticator =>
  async (challenge) => {
    const key = await crypto.subtle.importKey('pkcs8', fromBase64Url(privateKey), 'Ed25519', false, ['sign']);
    const client = JSON.stringify({ type: 'webauthn.get', challenge: toBase64Url(challenge), origin });
    const flagsAndCounter = Uint8Array.of(USER_PRESENT | USER_VERIFIED, 0, 0, 0, 0);
    const data = concatBytes(hashOfText(new URL(origin).hostname), flagsAndCounter);
    const signature = await crypto.subtle.sign('Ed25519', key, new Uint8Array(concatBytes(data, hashOfText(client))));
    return {
      id,
      authenticatorData: toBase64Url(data),
      clientDataJSON: toBase64Url(utf8ToBytes(client)),
      signature: toBase64Url(signature),
    };
  };
