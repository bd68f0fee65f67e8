// Bad input, pages, waits and quotas. No worker runs here: the rows are written by hand.
import { describe, expect, test } from 'vitest';
import { listTasks } from '../../client/list.js';
import { loadSettings } from '../../config/settings.js';
import { limits } from '../../protocol/limits.js';
import { Quota } from '../../server/quota.js';
import { openDatabase } from '../../store/database.js';
import { inboxRows } from '../../store/inbox.js';
import { createLink } from '../../temporal/link.js';
import { folderWith, startCli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';
import { ask } from './office.js';

const { stack, rows } = await sharedStack();
const url = await stack.serve();
const tokenOf = (tenant) => stack.token({ tenant, scopes: ['countersign:read'] });
const token = await tokenOf('acme');

/** Tasks that each wait on a request and have an effect. All are of one instant, so only their IDs order them. */
async function seed(tenant, count) {
  await rows(
    `with ids as (select $1 || '/' || n as id, md5($1 || n) || md5($1) as key from generate_series(1, $2) as n), a as (
      insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint)
      select id, $1, 'test-user', '[]', now(), 'a', '""', 'null', '' from ids
    ), b as (
      insert into requests (id, task_id, number, topic, kind, step, body, trail, opened_at)
      select id || '#1', id, 1, key, 'approval', 1,
        json_build_object('id', id || '#1', 'kind', 'approval', 'openedAt', '2026-01-01T00:00:00.000Z', 'policy', '{}'::json), '[]', now()
      from ids
    ), few as (select * from ids limit 10), c as (
      insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args_hash, status)
      select key, id, 1, 1, 'pay', 'pay', true, true, false, '', 'ok' from few
    )
    insert into effects (key, task_id, tenant, tool, args, args_hash, preview, terms, state, first_sent_at, sent_at, quiet_at)
    select key, id, $1, 'pay', '{}', '', '{}', '{}', 'applied', now(), now(), now() from few`,
    tenant,
    count,
  );
}
await seed('acme', 7);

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

test.for([
  ['tasks', 'taskId'],
  ['requests', 'id'],
  ['effects', 'key'],
])('the pages of %s hold each once', async ([list, id]) => {
  const pages = [];
  for (let next = ''; next !== null; ) {
    const { body } = await ask(url, token, `/v1/${list}?limit=3${next && `&cursor=${next}`}`);
    pages.push(body.items.map((item) => item[id]));
    next = body.next;
  }
  expect([pages.map(({ length }) => length), new Set(pages.flat()).size]).toEqual([[3, 3, 1], 7]);
});

test.for(['acme/3', '3'])('the effects of a task are found by the ID %s', async (id) => {
  expect((await ask(url, token, `/v1/effects?task=${id}`)).body.items).toMatchObject([{ taskId: 'acme/3' }]);
});

test.for(['force_custom_plan', 'force_generic_plan'])(
  'a page of an inbox of 10,000 reads only its own rows, under %s',
  async (mode) => {
    if (mode === 'force_custom_plan') await seed('large', 10_000).then(() => rows('analyze tasks, requests'));
    const database = openDatabase(stack.databaseUrl);
    const read = await database.transaction(async (sql) => {
      await sql`select set_config('plan_cache_mode', ${mode}, true)`;
      const count = async () =>
        (await sql`select sum(seq_tup_read + idx_tup_fetch)::int as rows from pg_stat_xact_user_tables`)[0].rows;
      const before = await count();
      const first = await inboxRows(sql, { tenant: 'large' }, { count: 100 });
      await inboxRows(sql, { tenant: 'large' }, { after: first[99].position, count: 100 });
      return (await count()) - before;
    });
    await database.close();
    // A request and its task for each, on two pages.
    expect(read).toBeGreaterThanOrEqual(400);
    expect(read).toBeLessThan(420);
  },
);

test('tasks that Temporal does not have are listed from the rows, through both doors', async () => {
  await seed('forgotten', 2);
  await rows("update tasks set lost_at = now() where id = 'forgotten/2'");
  const COUNTERSIGN_TOKEN = await tokenOf('forgotten');
  for (const env of [stack.env, { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN }]) {
    const link = createLink(loadSettings(env));
    const listed = await listTasks(link, { tenant: 'forgotten', status: 'waiting' }).finally(link.close);
    expect(Object.fromEntries(listed.map(({ taskId, lost }) => [taskId, lost ?? false]))).toEqual({
      'forgotten/1': false,
      'forgotten/2': true,
    });
  }
  expect((await stack.client({ url, token: COUNTERSIGN_TOKEN }).result('forgotten/2')).waitingFor).toMatchObject([
    { what: 'lost' },
  ]);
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
  await expect(wait('a')).rejects.toMatchObject({ status: 429 });
  ends[0]();
  await first;
  expect(await quota.waiting('a', async () => 'let in')).toBe('let in');
  for (let open = limits.openWaitsPerCaller - 1; open < limits.openWaits; open++) wait(`caller ${open}`);
  await expect(wait('b')).rejects.toMatchObject({ status: 429 });
});

test('a flood gets a 429, which the client waits out', async () => {
  const flooder = await stack.token({ subject: 'flooder' });
  const body = { decisions: Array(limits.decisionsPerPost).fill('x') };
  const post = () => ask(url, flooder, '/v1/decisions', { body });
  const refusal = (await Promise.all(Array.from({ length: 30 }, post))).find(({ status }) => status === 429);
  expect([refusal.body.code, refusal.headers.get('retry-after')]).toEqual(['rate_limited', '1']);
  const link = createLink(loadSettings({ COUNTERSIGN_URL: url }), flooder);
  expect((await link.http.send({ path: 'decisions', body, once: true }).finally(link.close)).receipts).toHaveLength(
    100,
  );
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
    body: { status: 'waiting', waitingFor: [{ requestId: 'acme/1#1' }] },
  });
  expect((await serve.ended).code).toBe(0);
});
