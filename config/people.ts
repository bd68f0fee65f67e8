// The parts of a config that say who people are: the issuer of their tokens, the approvers, and the inbox's origin.

import { z } from 'zod';
import { keyIdOf, readPasskeyKey, readPublicKey } from '../auth/approver-keys.js';
import type { IdentityConfig } from '../auth/identity.js';
import { type Approver, type Approvers, canBeMet } from '../auth/quorum.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import type { Limit } from '../protocol/money-limits.js';
import { describeRules, OPERATOR, type Rule } from '../protocol/request.js';
import { excerpt } from '../protocol/text.js';
import type { Catalog } from '../tool-registry/catalog.js';
import { checked, dayOrTime, mistake, repeated } from '../tool-registry/checking.js';
import type { ApproverEntry } from './define.js';

const text = z.string().min(1);

const EXPECTED_ORIGIN = 'expected an origin such as https://inbox.example.com or http://localhost:8701, with no path';

/** Browsers make passkeys only for a domain's name, and over plain HTTP only on localhost. */
const origin = z
  .string()
  .regex(/^(https:\/\/[^/?#@\s*[]+|http:\/\/localhost(:\d+)?)\/?$/i, { error: EXPECTED_ORIGIN, abort: true })
  .refine((given) => URL.canParse(given), { error: EXPECTED_ORIGIN, abort: true })
  .refine((given) => !/^[\d.]+$/.test(new URL(given).hostname), 'a passkey needs a name, and not an IP address')
  .transform((given) => new URL(given).origin);

export const inboxShape = z.strictObject({ origin });

const approverShape = z.strictObject({
  subject: text,
  name: text.optional(),
  publicKey: text,
  passkey: z.strictObject({ id: z.base64url().min(1), origin }).optional(),
  roles: z.array(text).min(1),
  tenants: z.array(text).min(1),
  from: dayOrTime.transform(Date.parse).nullish(),
  until: dayOrTime.transform(Date.parse).nullish(),
});

const texts = z.union([text, z.array(text).min(1)], 'expected text, or a list of texts');
const secret = z.string().min(32, 'an HMAC secret needs 32 characters or more');

const issuer = z.strictObject({
  issuer: text,
  audience: texts,
  claims: z.strictObject({ subject: text, tenant: text, scopes: texts, audience: text }).partial().optional(),
});

const withSecret = issuer.extend({
  secret: z.preprocess((value) => [value].flat(), z.array(secret).min(1)),
  algorithms: z
    .array(z.enum(['HS256', 'HS384', 'HS512']))
    .min(1)
    .optional(),
});

const withJwks = issuer.extend({
  jwksUrl: z
    .url({ abort: true })
    .regex(/^(https:|http:\/\/(localhost|127\.0\.0\.1|\[::1\])[:/])/, 'expected https, except on loopback'),
  algorithms: z
    .array(z.string().regex(/^([RPE]S(256|384|512)|EdDSA|Ed25519)$/, 'expected a public-key algorithm'))
    .min(1)
    .optional(),
});

export function checkIdentity(identity: IdentityConfig): IdentityConfig {
  return checked('identity', 'jwksUrl' in identity ? withJwks : withSecret, identity);
}

function compileApprover(entry: ApproverEntry): Approver {
  const owner = `Approver "${excerpt(String(entry?.subject))}"`;
  const { publicKey, from, until, ...approver } = checked(owner, approverShape, entry);
  if ((from ?? -Infinity) >= (until ?? Infinity)) throw mistake(owner, 'until', 'it must be later than `from`');
  const dates = { from: from ?? undefined, until: until ?? undefined };
  try {
    const key = (approver.passkey ? readPasskeyKey : readPublicKey)(publicKey);
    return { ...approver, ...dates, name: approver.name ?? approver.subject, key, keyId: keyIdOf(key) };
  } catch (error) {
    throw mistake(owner, 'publicKey', messageOf(error));
  }
}

/** A key has one entry, or it could fill two seats of a quorum. A person has any passkeys, and one key for the CLI. */
export function compileApprovers(entries: ApproverEntry[]): Approvers {
  const approvers = entries.map(compileApprover);
  const unique: Record<string, (approver: Approver) => string | undefined> = {
    subject: ({ subject, passkey }) => (passkey ? undefined : subject),
    publicKey: ({ keyId }) => keyId,
    'passkey.id': ({ passkey }) => passkey?.id,
  };
  for (const [field, read] of Object.entries(unique)) {
    const twice = repeated(approvers.flatMap((approver) => read(approver) ?? []));
    const second = twice && approvers.findLast((approver) => read(approver) === twice);
    if (second) throw mistake(`Approver "${excerpt(second.subject)}"`, field, 'it is listed twice');
  }
  return new Map(approvers.map((approver) => [approver.keyId, approver]));
}

/**
 * Warnings about policies that no approvers can meet. None is an error, since a worker must still start after an
 * approver's key has been taken out in a hurry.
 */
export function unmeetablePolicies(catalog: Catalog, limits: Limit[], approvers: Approvers): string[] {
  const tenants = [...new Set([...approvers.values()].flatMap((approver) => approver.tenants))];
  const isMet = (rules: Rule[], tenant: string): boolean => canBeMet(rules, approvers, { tenant, requester: '' });
  const never = (what: string, rules: Rule[]): string =>
    `${what} needs ${describeRules(rules)}, which the configured approvers can never meet.`;
  // A tool may serve only some tenants, but any tenant's task can need an operator.
  const unmet = (what: string, signing: Limit['whenExceeded'] | null | undefined): string[] =>
    signing && typeof signing === 'object' && !tenants.some((tenant) => isMet(signing.rules, tenant))
      ? [never(what, signing.rules)]
      : [];
  const ofTools = [
    ...[...catalog.values()].flatMap(({ name, signing }) => unmet(`Tool "${name}", approval: it`, signing)),
    ...limits.flatMap(({ whenExceeded }, index) => unmet(`Limit number ${index + 1}, whenExceeded: it`, whenExceeded)),
  ];
  const without = tenants.filter((tenant) => tenant !== '*' && !isMet(OPERATOR, tenant));
  if (without.length === 0 && tenants.some((tenant) => isMet(OPERATOR, tenant))) return ofTools;
  const where = without.length > 0 ? ` of ${without.join(', ')}` : '';
  return [...ofTools, never(`Answering an unknown outcome, a loop or a spent budget${where}`, OPERATOR)];
}

/** The issuers whose tokens a worker or a door accepts: the config's, and under `dev` its own. */
export function issuersOf(configured: IdentityConfig | undefined, dev: IdentityConfig | undefined): IdentityConfig[] {
  const issuers = [configured, dev].filter((issuer) => issuer !== undefined);
  if (issuers.length > 0) return issuers;
  throw new CountersignError(
    'invalid_config',
    'The config has no `identity`, so no token could be verified. Add one, or use `countersign dev`.',
  );
}
