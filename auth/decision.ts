import { type KeyObject, randomUUID } from 'node:crypto';
import { CompactSign, compactVerify, decodeJwt, decodeProtectedHeader } from 'jose';
import { CountersignError } from '../protocol/errors.js';
import { byteLength, isObject, type Json, type JsonObject } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { digestOf, type RequestBody, VERDICTS, type Verdict } from '../protocol/request.js';
import { keyIdOf } from './approver-keys.js';

export interface Choice {
  verdict: Verdict;
  /** The model reads the reason for a rejection, and the guidance for a retry. */
  reason?: string;
  /** With `applied`: what the provider would have answered. With `answer`: the answer. */
  result?: Json;
  /** With `edit`: the arguments to change. */
  set?: JsonObject;
}

export interface Decision extends Choice {
  request: string;
  digest: string;
  /** Makes every decision unique, so that each is used once. */
  nonce: string;
  signedAt: string;
}

// Identity tokens with this type are refused, and so are decisions without it.
const TYPE = 'countersign-decision';

export async function signDecision(request: Pick<RequestBody, 'id'>, choice: Choice, key: KeyObject): Promise<string> {
  const { verdict, reason, result, set } = choice;
  if (reason && reason.length > limits.reasonChars) {
    throw new CountersignError('invalid_input', `The reason is longer than ${limits.reasonChars} characters.`);
  }
  const decision: Decision = {
    request: request.id,
    digest: digestOf(request),
    verdict,
    reason,
    result,
    set,
    nonce: randomUUID(),
    signedAt: new Date().toISOString(),
  };
  const jws = await new CompactSign(Buffer.from(JSON.stringify(decision)))
    .setProtectedHeader({ alg: 'EdDSA', typ: TYPE, kid: keyIdOf(key) })
    .sign(key);
  if (byteLength(jws) <= limits.decisionBytes) return jws;
  throw new CountersignError(
    'invalid_input',
    `The decision is over ${limits.decisionBytes} bytes. Shorten its result.`,
  );
}

function isDecision(value: unknown): value is Decision {
  return (
    isObject(value) &&
    [value.request, value.digest, value.nonce, value.reason ?? ''].every((field) => typeof field === 'string') &&
    VERDICTS.some((verdict) => verdict === value.verdict)
  );
}

/** Checks the form and the signature. Whether the signer may decide the request is for the caller. */
export async function verifyDecision<Signer extends { key: KeyObject }>(
  jws: string,
  signers: ReadonlyMap<string, Signer>,
): Promise<{ decision: Decision; signer: Signer } | { problem: string }> {
  const malformed = { problem: 'This is not a signed decision.' };
  try {
    const { typ, kid } = decodeProtectedHeader(jws);
    if (typ !== TYPE) return malformed;
    const signer = signers.get(kid ?? '');
    if (!signer) return { problem: 'The key belongs to no configured approver.' };
    const verified = await compactVerify(jws, signer.key, { algorithms: ['EdDSA'] }).catch(() => undefined);
    if (!verified) return { problem: 'The signature does not match.' };
    const decision: unknown = JSON.parse(Buffer.from(verified.payload).toString());
    return isDecision(decision) ? { decision, signer } : malformed;
  } catch {
    return malformed;
  }
}

/** The request that a decision names, only so as to find its row. Nothing is verified here. */
export function requestIn(jws: string): string | undefined {
  try {
    const { request } = decodeJwt(jws);
    return /^[\w.-]+$/.test(jws) && typeof request === 'string' && !request.includes('\0') ? request : undefined;
  } catch {
    return undefined;
  }
}
