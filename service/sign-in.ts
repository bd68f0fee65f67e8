// A sign-in: an approver whom a passkey has vouched for, in place of an identity provider.
import { createHash, randomBytes } from 'node:crypto';
import { signsFor, whyOutOfOffice } from '../auth/quorum.js';
import { limits } from '../protocol/limits.js';
import { excerpt } from '../protocol/text.js';
import { findSignIn } from '../store/sign-ins.js';
import { type Caller, Denied } from './caller.js';
import type { Context } from './operation.js';

const PREFIX = 'cssi_';

const randomText = (): string => randomBytes(32).toString('base64url');
export const newSignInToken = (): string => PREFIX + randomText();
export const isSignInToken = (token: string): boolean => token.startsWith(PREFIX);
export const hashOfToken = (token: string): string => createHash('sha256').update(token).digest('hex');

/** A nonce carries its time, so that handing one to a stranger stores nothing. */
export const newNonce = (now = Date.now()): string => `${now}-${randomText()}`;

/** Another door's clock may be ahead, so a nonce is taken on either side of its time. A sign-in outlasts both. */
export const isFresh = (nonce: string): boolean =>
  /^\d+-[\w-]{43}$/.test(nonce) && Math.abs(Date.now() - Number.parseInt(nonce, 10)) < limits.nonceMs;

/** Who a caller is, apart from how their request is served. */
export type Standing = Omit<Caller, 'left' | 'waiting' | 'spend'>;

/** Whoever has yet to sign in. No tenant has the empty name. */
export const NOBODY: Standing = {
  tenant: '',
  subject: '',
  verified: true,
  token: undefined,
  scopes: [],
  reads: false,
  operates: false,
  approves: false,
};

/**
 * Checked at each request, so a sign-in ends with its approver's entry, their dates or a revocation. Like any caller, a
 * sign-in acts in one tenant at a time: the one that is `named`, or else the approver's first.
 */
export async function standingOfSignIn(context: Context, token: string, named?: string): Promise<Standing> {
  const found = await findSignIn(context.database.sql, hashOfToken(token));
  const approver = found && (await context.approvers()).get(found.keyId);
  if (
    !found ||
    approver?.subject !== found.subject ||
    whyOutOfOffice(approver, found.now) ||
    found.revokedIn.some((tenant) => signsFor(approver, tenant))
  )
    throw new Denied('invalid_token', 'The sign-in has ended. Sign in again.');
  const tenant = named ?? approver.tenants[0] ?? '';
  if (!signsFor(approver, tenant))
    throw new Denied('insufficient_scope', `${approver.name} does not sign for the tenant ${excerpt(tenant)}.`);
  // The table lets a sign-in make only a few writes, of which `freeze` is an operator's.
  const rights = { reads: true, approves: true, operates: true };
  return { ...NOBODY, ...rights, tenant, subject: approver.subject, signIn: { nonce: found.nonce, approver } };
}
