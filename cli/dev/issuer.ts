// `dev` stands in for an identity provider. No other worker accepts its tokens.
import { randomBytes } from 'node:crypto';
import { type IdentityConfig, mintToken } from '../../auth/identity.js';
import { loadSettings } from '../../config/settings.js';
import type { Identity } from '../../protocol/identity.js';
import { lasting, readDevFile, writeDevFile } from './folder.js';

const SECRET = 'token.secret';
const SCOPES = 'token.scopes';

export const DEV_CALLER = { tenant: 'dev', subject: 'developer' };

function issuerWith(secret: string): IdentityConfig & { secret: string } {
  return { issuer: 'countersign-dev', audience: 'countersign', secret, claims: { tenant: loadSettings().tenantClaim } };
}

/** Tokens get `scopes` unless they ask for others. */
export function openDevIssuer(scopes: string[]): IdentityConfig {
  writeDevFile(SCOPES, scopes.join(' '));
  return issuerWith(lasting(SECRET, () => randomBytes(32).toString('hex')));
}

/** Undefined unless `dev` has run in this folder. */
export async function mintDevToken(caller: Partial<Identity> = {}, lifetimeMs?: number): Promise<string | undefined> {
  const secret = readDevFile(SECRET);
  const scopes = caller.scopes ?? readDevFile(SCOPES)?.split(' ') ?? [];
  return secret && mintToken(issuerWith(secret), { ...DEV_CALLER, ...caller, scopes }, lifetimeMs);
}
