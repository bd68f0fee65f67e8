import type { KeyObject } from 'node:crypto';
import { CompactSign, compactVerify, decodeJwt, decodeProtectedHeader } from 'jose';
import {
  type Choice,
  type Decision,
  decisionIn,
  decisionOn,
  isDecision,
  isListDecision,
  type ListDecision,
  type ListEntry,
} from '../protocol/decision.js';
import { CountersignError } from '../protocol/errors.js';
import { remembering } from '../protocol/groups.js';
import { byteLength, isObject } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { leafOf, type Proof, proves } from '../protocol/merkle.js';
import { PASSKEY_ALGORITHM, PURPOSES, type Purpose } from '../protocol/passkey.js';
import type { RequestBody } from '../protocol/request.js';
import { keyIdOf } from './approver-keys.js';
import { MISMATCH, passkeyIn, whyNotAsserted } from './assertion.js';
import type { Approver, Approvers } from './quorum.js';

const SIGNATURES_REMEMBERED = 256;

const MALFORMED = { problem: 'This is not a signed decision.' };
export const ALTERED = 'What was signed is not what the request holds.';

export async function sign(decision: Decision | ListDecision, key: KeyObject): Promise<string> {
  const jws = await new CompactSign(Buffer.from(JSON.stringify(decision)))
    .setProtectedHeader({ alg: 'EdDSA', typ: PURPOSES.decision, kid: keyIdOf(key) })
    .sign(key);
  if (byteLength(jws) <= limits.decisionBytes) return jws;
  throw new CountersignError(
    'invalid_input',
    `The decision is over ${limits.decisionBytes} bytes. Shorten its result.`,
  );
}

export async function signDecision(request: Pick<RequestBody, 'id'>, choice: Choice, key: KeyObject): Promise<string> {
  return sign(decisionOn(request, choice), key);
}

/**
 * A list's signature is asked about once for each of its requests. What is remembered is only that it fits a key, so an
 * approver who leaves the config stops counting at once.
 */
const checksOf = remembering(SIGNATURES_REMEMBERED, (jws) => {
  const header = decodeProtectedHeader(jws);
  return {
    header,
    passkey: header.alg === PASSKEY_ALGORITHM ? passkeyIn(jws) : undefined,
    problems: new WeakMap<KeyObject, Promise<string | undefined>>(),
    payload: claimsIn(jws),
  };
});

type Keyholder = Pick<Approver, 'key' | 'passkey'>;

/** The entry says how its key signs, so a passkey's key never counts without the checks of an assertion. */
async function whyNotSigned(jws: string, { key, passkey }: Keyholder): Promise<string | undefined> {
  if (passkey) return whyNotAsserted(jws, key, passkey);
  return compactVerify(jws, key, { algorithms: ['EdDSA'] }).then(
    () => undefined,
    () => MISMATCH,
  );
}

type Signers<Signer> = ReadonlyMap<string, Signer>;
type Verified<Signed, Signer> = { decision: Signed; signer: Signer } | { problem: string };

/** Every approver's signature is verified here. */
async function verify<Signed, Signer extends Keyholder>(
  jws: string,
  signers: Signers<Signer>,
  isWellFormed: (payload: unknown) => payload is Signed,
  purpose: Purpose = 'decision',
): Promise<Verified<Signed, Signer>> {
  try {
    const { header, passkey, problems, payload } = checksOf(jws);
    if (header.typ !== PURPOSES[purpose]) return MALFORMED;
    const signer = passkey
      ? [...signers.values()].find((each) => each.passkey?.id === passkey.id)
      : signers.get(header.kid ?? '');
    if (!signer) return { problem: 'The key belongs to no configured approver.' };
    if (!problems.has(signer.key)) problems.set(signer.key, whyNotSigned(jws, signer));
    const problem = await problems.get(signer.key);
    if (problem) return { problem };
    return isWellFormed(payload) ? { decision: payload, signer } : MALFORMED;
  } catch {
    return MALFORMED;
  }
}

const hasNonce = (payload: unknown): payload is { nonce: string } =>
  isObject(payload) && typeof payload.nonce === 'string' && /^[\w-]+$/.test(payload.nonce);

/** Only a passkey signs in. A key file can be copied, so its owner needs a token too. */
export async function verifySignIn(jws: string, approvers: Approvers): Promise<Verified<{ nonce: string }, Approver>> {
  const passkeys = new Map([...approvers].filter(([, { passkey }]) => passkey));
  const verified = await verify(jws, passkeys, hasNonce, 'signIn');
  return verified === MALFORMED ? { problem: 'This is not a signed nonce.' } : verified;
}

export function verifyList<Signer extends Keyholder>(
  jws: string,
  signers: Signers<Signer>,
): Promise<Verified<ListDecision, Signer>> {
  return verify(jws, signers, isListDecision);
}

/**
 * Checks the form and the signature, and for a list the proof that `entry` is in it. Whether the signer may decide the
 * request is for the caller.
 */
export async function verifyDecision<Signer extends Keyholder>(
  jws: string,
  signers: Signers<Signer>,
  listed?: { entry: ListEntry; proof: Proof } | null,
): Promise<Verified<Decision, Signer> & { list?: ListDecision }> {
  if (!listed) return verify(jws, signers, isDecision);
  const verified = await verifyList(jws, signers);
  if ('problem' in verified) return verified;
  const { decision: list, signer } = verified;
  if (!proves(listed.proof, leafOf(listed.entry), list)) return { problem: ALTERED };
  return { decision: decisionIn(list, listed.entry), signer, list };
}

/** What a decision says of itself, only so as to find its rows. Nothing is verified here. */
export function claimsIn(jws: string): Record<string, unknown> {
  try {
    return /^[\w.-]+$/.test(jws) ? decodeJwt(jws) : {};
  } catch {
    return {};
  }
}

export function requestIn(jws: string): string | undefined {
  const { request } = claimsIn(jws);
  return typeof request === 'string' && !request.includes('\0') ? request : undefined;
}
