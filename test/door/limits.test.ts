// Bad input, waits and quotas. No worker runs here: the rows are written by hand.
import { describe, expect, test, vi } from 'vitest';
import { openService } from '../../client/calls.js';
import { loadSettings } from '../../config/settings.js';
import { limits } from '../../protocol/limits.js';
import { Quota } from '../../service/quota.js';
import { folderWith, startCli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';
import { ask } from './office.js';

const { stack, rows } = await sharedStack();
const url = await stack.serve();
const token = await stack.token();
await rows(
  `insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint)
  values ('acme/1', 'acme', 'test-user', '[]', now(), 'a', '""', 'null', '')`,
);

describe('bad input gets a problem that names its cause', () => {
  const task = (more) => `{"agent":"a","goal":"g",${more}}`;
  test.for([
    [400, 'appears twice', '/v1/tasks', task('"input":{"eur":"1","eur":"9"}')],
    [400, 'would be rounded', '/v1/tasks', task('"input":9007199254740993')],
    [400, 'nested too deeply', '/v1/tasks', task(`"input":${'['.repeat(200_000)}${']'.repeat(200_000)}`)],
    [400, 'inptu', '/v1/tasks', task('"inptu":1')],
    [400, 'lone surrogate', '/v1/tasks', task('"input":"\\ud800"')],
    [400, 'utf-8', '/v1/tasks', Buffer.from(task('"input":"Müller"'), 'latin1')],
    [400, 'JSON', '/v1/tasks', '{"agent":'],
    [400, 'No URL could name', '/v1/tasks', task('"id":".."')],
    [400, 'needs an "id"', '/v1/tasks', '{"tool":"pay","args":{}}'],
    [400, 'needs an "id"', '/v1/tasks', '{"agent":"call:pay","goal":"Pay.","input":{}}'],
    [400, 'differ', '/v1/tasks', task('"id":"a"'), { 'idempotency-key': 'b' }],
    [413, `${limits.bodyBytes} bytes`, '/v1/tasks', task(`"input":"${'x'.repeat(limits.bodyBytes)}"`)],
    [415, 'application/json', '/v1/tasks', task('"id":"a"'), { 'content-type': 'application/x-www-form-urlencoded' }],
    [400, '"decisions"', '/v1/decisions', { decisions: Array(limits.decisionsPerPost + 1).fill('x') }],
    [400, '"limit"', `/v1/tasks?limit=${limits.pageItems + 1}`],
    [400, '"cursor"', '/v1/requests?cursor=nonsense'],
    [400, '"kind"', '/v1/requests?kind=aproval'],
    [400, 'NUL', '/v1/effects?tool=%00'],
    [400, 'business_key', '/v1/effects?business_key=a'],
    [400, '"wait"', '/v1/tasks/1?wait=2m'],
    [400, '"wait"', '/v1/tasks/1?wait=30'],
    [404, 'no tenant in it', '/v1/tasks/acme/1'],
  ])('%i %s', async ([status, cause, path, body, headers]) => {
    const answer = await ask(url, token, path, { body, headers });
    expect(answer.headers.get('content-type')).toBe('application/problem+json');
    const code = status === 404 ? 'not_found' : 'invalid_input';
    expect(answer).toMatchObject({ status, body: { status, code, detail: expect.stringContaining(cause) } });
  });
});

test("a caller's burst runs out, comes back with time, and is their own", () => {
  const quota = new Quota();
  quota.spend('a', limits.callerBurst, 0);
  expect(() => quota.spend('a', 1, 0)).toThrow('Slow down');
  quota.spend('b', 1, 0);
  quota.spend('a', limits.callerRequestsPerSecond, 1000);
  expect(() => quota.spend('a', 1, 1000)).toThrow('Slow down');
});

test('a wait beyond the limit is refused until another has ended', async () => {
  const [quota, ends] = [new Quota(), []];
  const wait = (caller) => quota.waiting(caller, () => new Promise((resolve) => ends.push(resolve)));
  const [first] = Array.from({ length: limits.openWaitsPerCaller }, () => wait('a'));
  await expect(wait('a')).rejects.toMatchObject({ code: 'rate_limited' });
  ends[0]();
  await first;
  expect(await quota.waiting('a', async () => 'let in')).toBe('let in');
  for (let open = limits.openWaitsPerCaller - 1; open < limits.openWaits; open++) wait(`caller ${open}`);
  await expect(wait('b')).rejects.toMatchObject({ code: 'rate_limited' });
});

test('a flood gets a 429, which the client waits out', async () => {
  const flooder = await stack.token({ subject: 'flooder' });
  const body = { decisions: Array(limits.decisionsPerPost).fill('x') };
  const post = () => ask(url, flooder, '/v1/decisions', { body });
  const refusal = (await Promise.all(Array.from({ length: 30 }, post))).find(({ status }) => status === 429);
  expect([refusal.body.code, refusal.headers.get('retry-after')]).toEqual(['rate_limited', '1']);
  const service = openService(loadSettings({ COUNTERSIGN_URL: url }), flooder);
  expect((await service.call('sendDecisions', body).finally(service.close)).receipts).toHaveLength(100);
});

test("a stranger's flood stores nothing, and uses up nobody's rate", async () => {
  const spend = vi.spyOn(Quota.prototype, 'spend');
  const nonce = await ask(url, undefined, '/v1/sign-ins/nonce', { body: {} });
  const refusal = await ask(url, undefined, '/v1/sign-ins', { body: { signed: 'a.b.c' } });
  expect([nonce.status, refusal.status]).toEqual([200, 422]);
  expect(await rows('select from sign_ins')).toEqual([]);
  await ask(url, await stack.token({ subject: 'known' }), '/v1/requests');
  expect(spend.mock.calls).toEqual([[expect.stringContaining('known')]]);
  spend.mockRestore();
});

test('serve needs no secret of the deployment, and SIGTERM answers an open wait', async () => {
  const cwd = folderWith({
    'countersign.config.ts': `export default ${JSON.stringify({ identity: stack.identity })}`,
  });
  const env = {
    ...stack.env,
    COUNTERSIGN_DEPLOYMENT_KEYS: '',
    DATABASE_URL: `${stack.databaseUrl}?application_name=door`,
  };
  const serve = startCli(['serve', '--address', '127.0.0.1:0', '--json'], { cwd, env });
  await eventually(() => serve.stdout.endsWith('\n'));
  const waiting = ask(JSON.parse(serve.stdout).url, token, '/v1/tasks/1?wait=60s');
  // Only a wait goes on asking the database.
  const lastStatementAt = async () =>
    (await rows("select max(query_start)::text as at from pg_stat_activity where application_name = 'door'"))[0].at;
  const seen = new Set();
  await eventually(async () => seen.add(await lastStatementAt()).size > 7);
  serve.child.kill('SIGTERM');
  expect(await waiting).toMatchObject({
    status: 200,
    body: { status: 'waiting', waitingFor: [{ what: 'worker' }] },
  });
  expect((await serve.ended).code).toBe(0);
});
