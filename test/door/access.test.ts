// Every route, as every kind of caller.
import { createClient, outcome } from 'countersign';
import { expect, test } from 'vitest';
import { createApp } from '../../server/app.js';
import { openDatabase } from '../../store/database.js';
import { revoke } from '../../store/ending.js';
import { cli } from '../support/cli.js';
import { ann, ask, openOffice, signed } from './office.js';

const { stack, url, payment, requestOf, client, rows } = await openOffice((desk) => ({
  tools: [
    desk.tool({ run: () => outcome.accepted({}), settlement: { check: () => outcome.pending(), expectWithin: '3d' } }),
  ],
}));
const [READ, OPERATE] = ['countersign:read', 'countersign:operate'];

const tokens = {
  nobody: undefined,
  // The owner's name and both scopes, and an approver's name, in other tenants.
  stranger: await stack.token({ tenant: 'globex', subject: 'owner', scopes: [READ, OPERATE] }),
  namesake: await stack.token({ tenant: 'initech', subject: 'ann' }),
  colleague: await stack.token({ subject: 'colleague' }),
  owner: await stack.token({ subject: 'owner' }),
  approver: await stack.token({ subject: 'ann' }),
  reader: await stack.token({ subject: 'reader', scopes: [READ] }),
  operator: await stack.token({ subject: 'operator', scopes: [OPERATE] }),
  revoked: await stack.token({ subject: 'leaver', scopes: [READ, OPERATE] }),
};
const database = openDatabase(stack.databaseUrl);
await revoke(database, 'acme', 'leaver').finally(database.close);

async function waitingTask() {
  const { work, id } = payment();
  const task = await client.start({ ...work, token: tokens.owner });
  return { work, id, task, request: await requestOf(task) };
}
const [open, done] = await Promise.all([waitingTask(), waitingTask()]);
await client.decide({ request: done.request, verdict: 'approve', key: ann.key });
const [effect] = (await client.result(done.task)).effects;

/** The status, or for a 200 whether the answer holds the owner's own thing. */
const seeing = (mark, path, options) => async (token) => {
  const { status, body } = await ask(url, token, path, options);
  return status === 200 ? JSON.stringify(body).includes(mark) : status;
};

/** For attempts that end a task if they are let through: only then is a new one needed. */
function onWaitingTask(attempt) {
  let waiting;
  return async (token) => {
    waiting ??= await waitingTask();
    const found = await attempt(token, waiting);
    if (found === true) waiting = undefined;
    return found;
  };
}

async function cancelling(token, { id, task }) {
  const { status } = await ask(url, token, `/v1/tasks/${id}/cancel`, { method: 'POST' });
  const [{ stop }] = await rows('select stop from tasks where id = $1', task.taskId);
  expect(stop !== null).toBe(status === 200);
  return status === 200 || status;
}

async function deciding(token, { request }) {
  const { status, body } = await ask(url, token, '/v1/decisions', {
    body: { decisions: [await signed(request, 'reject')] },
  });
  const counted = await rows('select from decisions where task_id = $1', request.taskId);
  expect(counted.length).toBe(body.receipts?.[0].counted ? 1 : 0);
  return status === 200 ? body.receipts[0].counted : status;
}

const [yes, no] = [true, false];
const everyone = Array(9).fill(yes);

// biome-ignore format: it is a table
const TABLE = {
  //                               nobody stranger namesake colleague owner approver reader operator revoked
  'post /v1/tasks':               [[401,  no,      no,      409,      yes,  409,     409,   409,     401], seeing(open.task.taskId, '/v1/tasks', { body: open.work })],
  'get /v1/tasks':                [[401,  no,      no,      no,       yes,  no,      yes,   no,      401], seeing(done.task.taskId, '/v1/tasks')],
  'get /v1/tasks/{id}':           [[401,  404,     404,     404,      yes,  404,     yes,   404,     401], seeing(effect.key, `/v1/tasks/${done.id}?wait=1s`)],
  'post /v1/tasks/{id}/cancel':   [[401,  404,     404,     404,      yes,  404,     403,   yes,     401], onWaitingTask(cancelling)],
  'get /v1/requests':             [[401,  no,      no,      no,       yes,  yes,     yes,   no,      401], seeing(open.request.id, '/v1/requests')],
  'get /v1/requests/{id}':        [[401,  404,     404,     404,      yes,  yes,     yes,   404,     401], seeing(open.request.id, `/v1/requests/${encodeURIComponent(open.request.id)}`)],
  'post /v1/decisions':           [[401,  no,      no,      no,       yes,  yes,     yes,   no,      401], onWaitingTask(deciding)],
  'get /v1/effects':              [[401,  no,      no,      no,       yes,  no,      yes,   no,      401], seeing(effect.key, `/v1/effects?task=${done.task.taskId}`)],
  'post /v1/effects/{key}/check': [[401,  404,     404,     404,      403,  404,     403,   yes,     401], seeing('"checked":true', `/v1/effects/${effect.key}/check?wait=30s`, { method: 'POST' })],
  'post /v1/freezes':             [[401,  no,      403,     403,      403,  403,     403,   yes,     401], seeing('"acme"', '/v1/freezes', { body: { tool: 'other', reason: 'Drill.' } })],
  'get /healthz':                 [everyone, seeing('"ok":true', '/healthz')],
  'get /openapi.json':            [everyone, seeing('"3.1.0"', '/openapi.json')],
};

test('every route has a row', async () => {
  const { paths } = (await ask(url, undefined, '/openapi.json')).body;
  const documented = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method} ${path}`),
  );
  // Also one that was added behind the document's back.
  const served = createApp({}).routes.map(
    ({ method, path }) => `${method.toLowerCase()} ${path.replace(/:(\w+)/g, '{$1}')}`,
  );
  for (const routes of [documented, served]) expect(new Set(routes)).toEqual(new Set(Object.keys(TABLE)));
});

test.concurrent.for(Object.entries(TABLE))('%s', async ([route, [expected, attempt]]) => {
  const found = {};
  for (const [caller, token] of Object.entries(tokens)) found[caller] = await attempt(token);
  expect(found, route).toEqual(
    Object.fromEntries(Object.keys(tokens).map((caller, index) => [caller, expected[index]])),
  );
});

test("an operator's CLI checks and freezes with only the URL and a token", async () => {
  const env = { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: tokens.operator };
  const [checked, frozen] = await Promise.all([
    cli(['effects', 'check', effect.key.slice(0, 12), '--json'], { env }),
    cli(['freeze', '--tool', 'other', '--reason', 'Drill.', '--json'], { env }),
  ]);
  expect(checked.json).toMatchObject({ key: effect.key, settlement: 'pending', checked: true });
  expect(frozen.json).toMatchObject({ tenant: 'acme', tool: 'other', setBy: 'operator', inFlight: [] });
});

test('what may not be seen reads like what does not exist', async () => {
  const [hidden, absent] = await Promise.all(
    [open.id, 'absent'].map((id) => ask(url, tokens.colleague, `/v1/tasks/${id}`)),
  );
  expect(JSON.stringify(hidden.body).replace(open.id, 'absent')).toBe(JSON.stringify(absent.body));
});

test('naming another tenant finds nothing, and freezes nothing', async () => {
  const { stranger } = tokens;
  expect((await ask(url, stranger, `/v1/requests/${open.id}%231?tenant=acme`)).status).toBe(404);
  expect((await ask(url, stranger, '/v1/effects?tenant=acme')).body.items).toEqual([]);
  const star = await stack.token({ tenant: '*', scopes: [OPERATE] });
  for (const [token, tenant] of [
    [stranger, 'acme'],
    [stranger, '*'],
    [star, undefined],
  ]) {
    expect((await ask(url, token, '/v1/freezes', { body: { tenant, reason: 'Too wide.' } })).status).toBe(403);
  }
  expect(await rows("select from freezes where reason = 'Too wide.'")).toEqual([]);
});

test("a task that waits for a worker is already its starter's alone", async () => {
  const idle = await stack.serve({}, { env: { COUNTERSIGN_TASK_QUEUE: 'idle' } });
  const { work, id } = payment();
  const queued = { status: 'waiting', waitingFor: [{ what: 'worker' }] };
  expect((await ask(idle, tokens.owner, '/v1/tasks', { body: work })).body).toMatchObject(queued);
  const [own, ...others] = await Promise.all([
    ask(idle, tokens.owner, `/v1/tasks/${id}`),
    ask(idle, tokens.colleague, `/v1/tasks/${id}`),
    ask(idle, tokens.colleague, `/v1/tasks/${id}/cancel`, { method: 'POST' }),
    ask(idle, tokens.colleague, '/v1/tasks', { body: work }),
  ]);
  expect([own.body, others.map(({ status }) => status)]).toMatchObject([queued, [404, 404, 409]]);
});

test('a retry of a task that came through Temporal, and waits for a worker, is told to keep its ID', async () => {
  const env = { COUNTERSIGN_TASK_QUEUE: 'idle' };
  const { work } = payment();
  const queuing = createClient({ env: { ...stack.env, ...env } });
  await queuing.start({ ...work, token: tokens.owner }).finally(queuing.close);
  const { body } = await ask(await stack.serve({}, { env }), tokens.owner, '/v1/tasks', { body: work });
  expect(body).toMatchObject({ status: 409, detail: expect.stringContaining('Keep the ID') });
});
