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
import { byteLength } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { leafOf, type Proof, proves } from '../protocol/merkle.js';
import type { RequestBody } from '../protocol/request.js';
import { keyIdOf } from './approver-keys.js';

// Identity tokens with this type are refused, and so are decisions without it.
const TYPE = 'countersign-decision';
const SIGNATURES_REMEMBERED = 256;

const MALFORMED = { problem: 'This is not a signed decision.' };
export const ALTERED = 'What was signed is not what the request holds.';

export async function sign(decision: Decision | ListDecision, key: KeyObject): Promise<string> {
  const jws = await new CompactSign(Buffer.from(JSON.stringify(decision)))
    .setProtectedHeader({ alg: 'EdDSA', typ: TYPE, kid: keyIdOf(key) })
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
const checksOf = remembering(SIGNATURES_REMEMBERED, (jws) => ({
  header: decodeProtectedHeader(jws),
  payloads: new WeakMap<KeyObject, Promise<unknown>>(),
}));

/** Undefined if the signature does not match. */
async function payloadOf(jws: string, key: KeyObject): Promise<unknown> {
  const verified = await compactVerify(jws, key, { algorithms: ['EdDSA'] }).catch(() => undefined);
  return verified && JSON.parse(Buffer.from(verified.payload).toString());
}

type Signers<Signer> = ReadonlyMap<string, Signer>;
type Verified<Signed, Signer> = { decision: Signed; signer: Signer } | { problem: string };

/** Every approver's signature is verified here. */
async function verify<Signed, Signer extends { key: KeyObject }>(
  jws: string,
  signers: Signers<Signer>,
  isWellFormed: (payload: unknown) => payload is Signed,
): Promise<Verified<Signed, Signer>> {
  try {
    const { header, payloads } = checksOf(jws);
    if (header.typ !== TYPE) return MALFORMED;
    const signer = signers.get(header.kid ?? '');
    if (!signer) return { problem: 'The key belongs to no configured approver.' };
    if (!payloads.has(signer.key)) payloads.set(signer.key, payloadOf(jws, signer.key));
    const decision = await payloads.get(signer.key);
    if (decision === undefined) return { problem: 'The signature does not match.' };
    return isWellFormed(decision) ? { decision, signer } : MALFORMED;
  } catch {
    return MALFORMED;
  }
}

export function verifyList<Signer extends { key: KeyObject }>(
  jws: string,
  signers: Signers<Signer>,
): Promise<Verified<ListDecision, Signer>> {
  return verify(jws, signers, isListDecision);
}

/**
 * Checks the form and the signature, and for a list the proof that `entry` is in it. Whether the signer may decide the
 * request is for the caller.
 */
export async function verifyDecision<Signer extends { key: KeyObject }>(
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
