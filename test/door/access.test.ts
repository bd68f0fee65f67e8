// What the door makes of a token. What each kind of caller may then do is tested in the service.
import { testApprover } from 'countersign/testing';
import { expect, test } from 'vitest';
import { createApp } from '../../server/app.js';
import { OPERATIONS, placesOf } from '../../service/table.js';
import { cliHere } from '../support/cli.js';
import { ann, ask, openOffice } from './office.js';

const { stack, url, payment, requestOf, client, rows } = await openOffice(() => ({
  approvers: [ann.entry, testApprover({ subject: 'ivy', tenants: ['initech'] }).entry],
}));
const [READ, OPERATE] = ['countersign:read', 'countersign:operate'];

const tokens = {
  // The owner's name and both scopes, and an approver's name, in other tenants.
  foreigner: await stack.token({ tenant: 'globex', subject: 'owner', scopes: [READ, OPERATE] }),
  namesake: await stack.token({ tenant: 'initech', subject: 'ann' }),
  stranger: await stack.token({ subject: 'stranger' }),
  owner: await stack.token({ subject: 'owner' }),
  approver: await stack.token({ subject: 'ann' }),
  reader: await stack.token({ subject: 'reader', scopes: [READ] }),
  operator: await stack.token({ subject: 'operator', scopes: [OPERATE] }),
};
const startAs = async (token) => requestOf(await client.start({ ...payment().work, token }));

test('each operation has a route, which takes a token unless it signs in, and there is no other but these', async () => {
  const routes = Object.values(OPERATIONS).map(placesOf);
  const all = new Set([...routes.map(({ method, path }) => `${method} ${path}`), 'GET /healthz', 'GET /openapi.json']);
  const { paths } = (await ask(url, undefined, '/openapi.json')).body;
  const documented = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const served = createApp({}).routes.map(({ method, path }) => `${method} ${path.replace(/:(\w+)/g, '{$1}')}`);
  const mcp = ['POST /mcp', 'GET /mcp', 'DELETE /mcp', 'GET /.well-known/oauth-protected-resource/mcp'];
  expect([new Set(documented), new Set(served)]).toEqual([all, new Set([...all, ...mcp])]);
  const open = [];
  for (const { method, path } of routes)
    if ((await ask(url, undefined, path, { method })).status !== 401) open.push(path);
  expect(open).toEqual(['/v1/sign-ins/nonce', '/v1/sign-ins']);
});

test("the door admits the config's inbox, and no other page", async () => {
  const origin = 'https://inbox.example.com';
  const admitting = await stack.serve({ inbox: { origin } });
  const allowed = async (door, from) =>
    (await ask(door, undefined, '/v1/requests', { headers: { origin: from } })).headers.get(
      'access-control-allow-origin',
    );
  expect(await allowed(admitting, origin)).toBe(origin);
  expect([await allowed(admitting, 'https://example.com'), await allowed(url, origin)]).toEqual([null, null]);
});

test("a token's tenant, subject and scopes say who its caller is", async () => {
  const [request] = await Promise.all([startAs(tokens.owner), startAs(await stack.token({ tenant: 'initech' }))]);
  const found = {};
  for (const [name, token] of Object.entries(tokens)) {
    const [tasks, requests, frozen] = await Promise.all([
      ask(url, token, '/v1/tasks'),
      ask(url, token, '/v1/requests'),
      ask(url, token, '/v1/freezes', { body: { tool: 'other', reason: 'A drill.' } }),
    ]);
    found[name] = [tasks.body.items.length, requests.body.items.length, frozen.body.tenant ?? frozen.status];
  }
  expect(found).toEqual({
    foreigner: [0, 0, 'globex'],
    namesake: [0, 0, 403],
    stranger: [0, 0, 403],
    owner: [1, 1, 403],
    approver: [0, 1, 403],
    reader: [1, 1, 403],
    operator: [0, 0, 'acme'],
  });
  expect((await ask(url, tokens.owner, `/v1/requests/${encodeURIComponent(request.id)}`)).body).toEqual(request);
});

test('a refusal has its RFC 6750 challenge', async () => {
  const leaver = await stack.token({ subject: 'leaver', scopes: [READ, OPERATE] });
  await ask(url, tokens.operator, '/v1/revocations', { body: { subject: 'leaver' } });
  const refusalOf = async (token) => {
    const { status, headers } = await ask(url, token, '/v1/freezes', { body: { reason: 'No.' } });
    return `${status} ${headers.get('www-authenticate')}`;
  };
  expect(await Promise.all([undefined, 'a.b.c', leaver, tokens.reader].map(refusalOf))).toEqual([
    '401 Bearer',
    '401 Bearer error="invalid_token"',
    '401 Bearer error="invalid_token"',
    `403 Bearer error="insufficient_scope", scope="${OPERATE}"`,
  ]);
  expect(await rows("select from freezes where reason = 'No.'")).toEqual([]);
});

test("through the door, the token's subject asks for a release, whatever --by says", async () => {
  const request = await startAs(tokens.owner);
  await client.decide({ request, verdict: 'approve', key: ann.key });
  const [{ key }] = (await client.result(request.taskId)).effects;
  const { json } = await cliHere(['effects', 'release', key, '--reason', 'It came back.', '--by', 'ben', '--json'], {
    env: { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: tokens.operator },
  });
  expect(json).toMatchObject({ key, requestId: null });
  const release = await client.show(`${request.taskId}#2`);
  expect([release.askedBy, release.unverified]).toEqual(['operator', undefined]);
});
