import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { type IdentityConfig, mintToken } from '../../auth/identity.js';
import { devFolder, devSettingsFile, type Environment, loadSettings } from '../../config/settings.js';
import type { Identity } from '../../protocol/identity.js';

/** The path is relative, because it is also shown to people. */
export const devFile = (name: string): string => relative('.', join(devFolder(), name));

export const DEV_APPROVER = 'dev-approver';
export const APPROVER_KEY = 'approver.pem';

/** Writes a file whole or not at all, and readable by this user alone. */
function writePrivately(file: string, text: string): void {
  writeFileSync(`${file}.new`, text, { mode: 0o600 });
  renameSync(`${file}.new`, file);
}

export function writeDevFile(name: string, text: string): void {
  writePrivately(devFile(name), text);
}

export function readDevFile(name: string): string | undefined {
  return existsSync(devFile(name)) ? readFileSync(devFile(name), 'utf8') : undefined;
}

/** A key or a secret that is made only once, so that tasks and signatures outlive a restart. */
export function lasting(name: string, make: () => string): string {
  const text = readDevFile(name) || make();
  writeDevFile(name, text);
  return text;
}

/** The folder ignores itself, so its keys stay out of git whatever the project's own rules say. */
export function makeDevFolder(): void {
  mkdirSync(devFolder(), { recursive: true, mode: 0o700 });
  writeFileSync(devFile('.gitignore'), '*\n');
}

export function writeDevSettings(variables: Environment): void {
  const lines = Object.entries(variables).flatMap(([name, value]) => (value ? `${name}="${value}"\n` : []));
  writePrivately(devSettingsFile(), `# Written again by every \`countersign dev\`.\n${lines.join('')}`);
}

// `dev` stands in for an identity provider. No other worker accepts its tokens.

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
