import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { runInThisContext } from 'node:vm';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { afterAll, expect, test } from 'vitest';
import { createTokenVerifier, tenantIn } from '../../auth/identity.js';
import { checkIdentity } from '../../config/people.js';

const [, printed] = /export const recipes = (.*?) satisfies/s.exec(readFileSync('docs/security.md', 'utf8'));
const recipes = runInThisContext(`(${printed})`);

const { publicKey, privateKey } = await generateKeyPair('RS256');
// Entra ID publishes its keys without `alg`.
const keys = [{ ...(await exportJWK(publicKey)), kid: 'k1', use: 'sig' }];
const jwks = createServer((_, response) => response.end(JSON.stringify({ keys }))).listen(0, '127.0.0.1');
await once(jwks, 'listening');
afterAll(() => jwks.close());

/** The caller as a worker reads it, once the client has found the same tenant. */
async function callerOf(recipe, claims) {
  const config = { ...checkIdentity(recipe), jwksUrl: `http://127.0.0.1:${jwks.address().port}` };
  const token = await new SignJWT({ iss: recipe.issuer, exp: 4e9, ...claims })
    .setProtectedHeader({ alg: 'RS256', kid: 'k1' })
    .sign(privateKey);
  const { tenant, subject, scopes } = await createTokenVerifier([config])(token, new Date());
  expect(tenantIn(token, recipe.claims?.tenant ?? 'tenant_id')).toBe(tenant);
  return [tenant, subject, ...scopes];
}

const cognito = { sub: 'c-1', token_use: 'access', scope: 'payments/send', 'custom:tenant': 'acme' };
const entra = { aud: 'API_CLIENT_ID', ver: '2.0', tid: 'DIRECTORY_ID', oid: 'o-1', sub: 'pairwise' };

test.each([
  [
    'auth0',
    {
      aud: ['https://countersign.example.com', 'https://example.eu.auth0.com/userinfo'],
      sub: 'auth0|65',
      azp: 'app',
      org_id: 'org_9',
      scope: 'openid pay',
      permissions: ['other'],
    },
    ['org_9', 'auth0|65', 'openid', 'pay'],
  ],
  [
    'okta',
    { aud: 'api://default', ver: 1, cid: '0oa1', uid: '00u1', sub: 'a@example.com', scp: ['pay'], tenant: 'acme' },
    ['acme', 'a@example.com', 'pay'],
  ],
  ['entra', { ...entra, scp: 'pay read' }, ['DIRECTORY_ID', 'o-1', 'pay', 'read']],
  ['entra', { ...entra, roles: ['pay'] }, ['DIRECTORY_ID', 'o-1', 'pay']],
  [
    'keycloak',
    {
      aud: ['countersign', 'account'],
      typ: 'Bearer',
      sub: 'k-1',
      scope: 'organization',
      organization: ['acme'],
      resource_access: { countersign: { roles: ['pay'] }, account: { roles: ['view-profile'] } },
    },
    ['acme', 'k-1', 'pay'],
  ],
  ['cognito', { ...cognito, client_id: 'BATCH_CLIENT_ID' }, ['acme', 'c-1', 'payments/send']],
])("the docs' recipe for %s reads its token", async (provider, claims, caller) => {
  expect(await callerOf(recipes[provider], claims)).toEqual(caller);
});

test.each([
  ["another app's token", { ...cognito, client_id: 'OTHER', aud: 'WEB_CLIENT_ID' }, /"client_id" claim does not name/],
  ['an ID token', { ...cognito, token_use: 'id', aud: 'WEB_CLIENT_ID' }, /no "client_id" claim/],
])("Cognito's recipe refuses %s", async (_, claims, why) => {
  await expect(callerOf(recipes.cognito, claims)).rejects.toThrow(why);
});

const plain = { issuer: 'https://id.test', audience: 'countersign', jwksUrl: 'https://id.test/keys' };
const read = (claims, names) =>
  callerOf({ ...plain, claims: names }, { aud: 'countersign', sub: 's', tenant_id: 'acme', ...claims });

test.each([
  [{ tenant_id: 42 }, undefined, ['42', 's']],
  [{ org: { id: [0] } }, { tenant: 'org.id' }, ['0', 's']],
  [{ 'https://a.test/org': { id: 'x' } }, { tenant: 'https://a.test/org.id' }, ['x', 's']],
  [{ 'org.id': 'whole', org: { id: 'inner' } }, { tenant: 'org.id' }, ['whole', 's']],
  [{ scope: '', scp: ['pay'] }, undefined, ['acme', 's']],
  [{ roles: ['pay'], permissions: ['pay'] }, undefined, ['acme', 's']],
  [{ scp: ['pay'] }, { scopes: 'roles' }, ['acme', 's']],
])('%j under %j is read as %j', async (claims, names, caller) => {
  expect(await read(claims, names)).toEqual(caller);
});

test.each([
  [{ tenant_id: ['acme', 'globex'] }, undefined, /lists 2 values/],
  [{ tenant_id: [] }, undefined, /must be text/],
  [{ tenant_id: true }, undefined, /must be text/],
  [{ tenant_id: { id: 'acme' } }, undefined, /"tenant_id.id"/],
  [{ tenant_id: 2 ** 53 }, undefined, /cannot be read exactly/],
  [{ a: { 'b.c': 'x' }, 'a.b': { c: 'y' } }, { tenant: 'a.b.c' }, /more than one/],
  [{ aud: undefined, client_id: 'countersign' }, undefined, /identity.claims.audience/],
  [{ scp: [['pay']] }, undefined, /scopes/],
])('%j under %j is refused', async (claims, names, why) => {
  await expect(read(claims, names)).rejects.toMatchObject({ code: 'refused', message: expect.stringMatching(why) });
});
