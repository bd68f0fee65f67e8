import { z } from 'zod';
import type { IdentityConfig } from '../auth/identity.js';
import { checked } from '../tool-registry/checking.js';

const text = z.string().min(1);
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
