import { createServer } from 'node:http';
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { afterAll, expect, test, vi } from 'vitest';
import { createTokenVerifier } from '../../auth/identity.js';

const [OLD, NEW] = ['o'.repeat(32), 'n'.repeat(32)];
const issuer = { issuer: 'https://id.test', audience: 'countersign' };
const claims = { iss: issuer.issuer, aud: issuer.audience, sub: 'someone', tenant_id: 'acme', scope: 'a b', exp: 4e9 };
const sign = (changes = {}, header = {}, key = Buffer.from(NEW)) =>
  new SignJWT({ ...claims, ...changes }).setProtectedHeader({ alg: 'HS256', ...header }).sign(key);
const verifierOf = (config) => {
  const verify = createTokenVerifier([{ ...issuer, ...config }]);
  return (token, asOf = new Date()) => verify(token, asOf);
};
const verify = verifierOf({ secret: [NEW, OLD] });

test('a token signed with the new secret or the old one gives its identity', async () => {
  const identity = { tenant: 'acme', subject: 'someone', scopes: ['a', 'b'] };
  expect(await verify(await sign())).toMatchObject(identity);
  expect(await verify(await sign({}, {}, Buffer.from(OLD)))).toMatchObject(identity);
});

test("a token is judged as of the task's start", async () => {
  const token = await sign({ exp: 1000 });
  expect((await verify(token, new Date(900_000))).subject).toBe('someone');
  await expect(verify(token)).rejects.toThrow(/expired/);
});

test.each([
  ['no expiry', () => sign({ exp: undefined }), /"exp"/],
  ['another issuer', () => sign({ iss: 'other' }), /issuer/],
  ['another audience', () => sign({ aud: 'other' }), /"aud"/],
  ['another algorithm', () => sign({}, { alg: 'HS512' }), /"alg"/],
  ['no signature', () => new UnsecuredJWT(claims).encode(), /"alg"/],
  ['another secret', () => sign({}, {}, Buffer.from('x'.repeat(32))), /signature/],
  ['no tenant', () => sign({ tenant_id: undefined }), /"tenant_id" claim/],
  ['a subject that hides a character', () => sign({ sub: 'some\u200bone' }), /invisible/],
  ['scopes that are no list', () => sign({ scope: { all: true } }), /scopes/],
  ["a decision's type", () => sign({}, { typ: 'countersign-decision' }), /not an identity token/],
])('a token with %s is refused', async (_, make, why) => {
  await expect(verify(await make())).rejects.toMatchObject({ code: 'refused', message: expect.stringMatching(why) });
});

test('claim names are configurable', async () => {
  const renamed = verifierOf({ secret: NEW, claims: { tenant: 'org', subject: 'oid', scopes: 'roles' } });
  expect(await renamed(await sign({ org: 'globex', oid: '7', roles: ['x'] }))).toMatchObject({
    tenant: 'globex',
    subject: '7',
    scopes: ['x'],
  });
});

let published;
const jwks = createServer((_, response) =>
  response.writeHead(published ? 200 : 503).end(JSON.stringify({ keys: published })),
);
await new Promise((resolve) => jwks.listen(0, '127.0.0.1', resolve));
afterAll(() => jwks.close());

test('a JWKS may rotate, and being away is no refusal', async () => {
  const remote = verifierOf({ jwksUrl: `http://127.0.0.1:${jwks.address().port}` });
  const [first, second] = await Promise.all(
    ['first', 'second'].map(async (kid) => {
      const { publicKey, privateKey } = await generateKeyPair('ES256');
      return {
        jwk: { ...(await exportJWK(publicKey)), kid },
        token: await sign({}, { alg: 'ES256', kid }, privateKey),
      };
    }),
  );
  await expect(remote(first.token)).rejects.toMatchObject({ code: 'unavailable' });
  published = [first.jwk];
  expect((await remote(first.token)).tenant).toBe('acme');
  await expect(remote(second.token)).rejects.toMatchObject({ code: 'refused' });
  await expect(remote(await sign())).rejects.toThrow(/"alg"/);

  published = [second.jwk];
  await vi.waitFor(() => remote(second.token), { timeout: 30_000 });
  await expect(remote(first.token)).rejects.toMatchObject({ code: 'refused' });
});
