import { createRemoteJWKSet, decodeJwt, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify, SignJWT } from 'jose';
import { CountersignError, messageOf } from '../protocol/errors.js';
import type { Identity } from '../protocol/identity.js';
import { claimIn, nameIn, refusal, scopesIn } from './claims.js';

export interface Issuer {
  issuer: string;
  /** A token must name this audience, or one of the list. */
  audience: string | string[];
  /** Default: `['HS256']` with a secret, and `['RS256', 'ES256', 'EdDSA']` with a JWKS. */
  algorithms?: string[];
  /** Default: `sub`, `tenant_id`, `scope` or else `scp`, and `aud`. A dot leads inside a claim. */
  claims?: { subject?: string; tenant?: string; scopes?: string | string[]; audience?: string };
}

/** While a secret is being rotated, list the new one and the old. */
export type IdentityConfig = Issuer & ({ secret: string | string[] } | { jwksUrl: string });

export interface Grant extends Identity {
  /** A revocation covers what was granted before it. */
  grantedAt: Date;
  /** Where scopes were looked for, if the token has none of these claims. */
  absentScopeClaims?: string[];
}

/** Throws a `refused` error for a bad token, and any other when the issuer's keys cannot be fetched. */
export type VerifyToken = (token: string, asOf: Date) => Promise<Grant>;

const CLOCK_TOLERANCE_SECONDS = 5;

/** The claims of a token that nobody has verified. */
export function peekClaims(token: string): JWTPayload {
  try {
    return decodeJwt(token);
  } catch {
    throw refusal('it is not a JWT');
  }
}

function checkAudience(payload: JWTPayload, { audience, claims }: Issuer): void {
  const name = claims?.audience ?? 'aud';
  const named: unknown[] = [claimIn(payload, name)].flat();
  if ([audience].flat().some((each) => named.includes(each))) return;
  if (named[0] !== undefined) throw refusal(`its "${name}" claim does not name the config's audience`);
  throw refusal(`it has no "${name}" claim, and \`identity.claims.audience\` names no other`);
}

function grantOf(payload: JWTPayload, { claims }: Issuer, asOf: Date): Grant {
  const scopes = claims?.scopes
    ? scopesIn(payload, [claims.scopes].flat())
    : (scopesIn(payload, ['scope']) ?? scopesIn(payload, ['scp']));
  return {
    tenant: nameIn(payload, claims?.tenant ?? 'tenant_id'),
    subject: nameIn(payload, claims?.subject ?? 'sub'),
    scopes: scopes ?? [],
    ...(!scopes && { absentScopeClaims: [claims?.scopes ?? ['scope', 'scp']].flat() }),
    grantedAt: new Date(Math.min(asOf.getTime(), (payload.iat ?? Infinity) * 1000)),
  };
}

function keysOf(config: IdentityConfig): JWTVerifyGetKey[] {
  if ('secret' in config) return [config.secret].flat().map((secret) => () => Buffer.from(secret));
  // A short cooldown, so that a token signed just after a rotation finds its key.
  const jwks = createRemoteJWKSet(new URL(config.jwksUrl), { cooldownDuration: 1000 });
  const fetchKey: JWTVerifyGetKey = (header, token) =>
    jwks(header, token).catch((error: unknown) => {
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys) throw error;
      throw new CountersignError('unavailable', `Cannot fetch the keys at identity.jwksUrl: ${messageOf(error)}`);
    });
  return [fetchKey];
}

function verifierFor(config: IdentityConfig): VerifyToken {
  const keys = keysOf(config);
  const options = {
    issuer: config.issuer,
    algorithms: config.algorithms ?? ('secret' in config ? ['HS256'] : ['RS256', 'ES256', 'EdDSA']),
    requiredClaims: ['exp'],
    clockTolerance: CLOCK_TOLERANCE_SECONDS,
  };
  return async (token, asOf) => {
    for (const key of keys) {
      try {
        const { payload, protectedHeader } = await jwtVerify(token, key, { ...options, currentDate: asOf });
        if (String(protectedHeader.typ).startsWith('countersign-')) throw refusal('it is not an identity token');
        checkAudience(payload, config);
        return grantOf(payload, config, asOf);
      } catch (error) {
        if (error instanceof CountersignError) throw error;
        if (error instanceof errors.JWTExpired) throw refusal('it has expired');
        if (!(error instanceof errors.JWSSignatureVerificationFailed)) throw refusal(messageOf(error));
      }
    }
    throw refusal('its signature does not match');
  };
}

/** Each issuer has its own keys, so the token's `iss` only chooses who gets to verify it. */
export function createTokenVerifier(issuers: IdentityConfig[]): VerifyToken {
  const verifiers = new Map(issuers.map((config) => [config.issuer, verifierFor(config)]));
  return async (token, asOf) => {
    const verify = verifiers.get(peekClaims(token).iss ?? '');
    if (!verify) throw refusal('its issuer is not the one in the config');
    return verify(token, asOf);
  };
}

/** For `dev` and the test kit, which stand in for an identity provider. */
export function mintToken(
  { issuer, audience, secret, claims }: Issuer & { secret: string },
  { tenant, subject, scopes }: Identity,
  lifetimeMs = 3_600_000,
): Promise<string> {
  // Fractions of a second, so that a token minted just after a revocation is not covered by it.
  const now = Date.now() / 1000;
  const times = { iat: now, exp: Math.ceil(now + lifetimeMs / 1000) };
  return new SignJWT({ [claims?.tenant ?? 'tenant_id']: tenant, scope: scopes.join(' '), ...times })
    .setProtectedHeader({ alg: 'HS256', typ: 'JWT' })
    .setIssuer(issuer)
    .setAudience(audience)
    .setSubject(subject)
    .sign(Buffer.from(secret));
}

/** Reads the tenant from an unverified token, to build the task's ID. Admission verifies the token later. */
export function tenantIn(token: string, claim: string): string {
  const claims = peekClaims(token);
  if (claimIn(claims, claim) !== undefined) return nameIn(claims, claim);
  throw new CountersignError(
    'refused',
    `The token has no "${claim}" claim. If another names the tenant, set COUNTERSIGN_TENANT_CLAIM.`,
  );
}
