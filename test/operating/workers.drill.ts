// The built CLI, as separate processes.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { testApprover } from 'countersign/testing';
import { afterAll, expect, inject, test } from 'vitest';
import { newDeploymentSecret } from '../../auth/deployment-keys.js';
import { openDatabase } from '../../store/database.js';
import { createDatabase } from '../../store/schema.js';
import { cli, folderWith, startCli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, temporal, start, requestOf } = await sharedStack();
const approver = testApprover();

const provider = createServer(({ headers }, response) => {
  const known = headers.authorization === 'Bearer right-model-key';
  const choices = [{ message: { role: 'assistant', content: 'Yes.' }, finish_reason: 'stop' }];
  const reply = { choices, usage: { prompt_tokens: 7, completion_tokens: 2 } };
  response.writeHead(known ? 200 : 401).end(JSON.stringify(known ? reply : { error: { message: 'Unknown key.' } }));
});
await once(provider.listen(0, '127.0.0.1'), 'listening');
afterAll(() => void provider.close());

const cwd = folderWith({
  'countersign.config.ts': `
    import { defineAgent, defineConfig, defineTool, openAICompatible, outcome, z } from 'countersign';
    import { scriptedModel } from 'countersign/testing';
    const { BANK_KEY = null, MODEL_KEY = 'right-model-key', NO_APPROVERS } = process.env;
    const tool = (name, more) =>
      defineTool({ name, description: name, effect: 'read', input: z.object({ n: z.number() }), ...more });
    const whoRuns = () => ({ key: BANK_KEY, at: Date.now() });
    export default defineConfig({
      identity: ${JSON.stringify(stack.identity)},
      approvers: NO_APPROVERS ? [] : [${JSON.stringify(approver.entry)}],
      queues: { bank: { perSecond: 2 } },
      tools: [
        tool('look', { run: whoRuns }),
        tool('balance', { queue: 'bank', run: whoRuns }),
        tool('pay', { effect: 'write', repeatable: true, run: () => Promise.reject(new Error('The line dropped.')) }),
      ],
      agents: [
        defineAgent({
          name: 'clerk',
          instructions: 'Make the calls in the input.',
          model: scriptedModel(({ step, input, results }) =>
            step === 1 ? input.map((tool, n) => ({ tool, args: { n } })) : JSON.stringify(results.map(({ data }) => data))),
        }),
        defineAgent({
          name: 'talker',
          instructions: 'Answer.',
          model: openAICompatible({ baseURL: 'http://127.0.0.1:${provider.address().port}', model: 'small', apiKey: MODEL_KEY }),
        }),
      ],
    });`,
});

async function startWorker(args, env) {
  const worker = startCli(['worker', '--json', ...args], { cwd, env: { ...stack.env, ...env } });
  await eventually(() => worker.stdout || worker.child.exitCode !== null);
  expect(JSON.parse(worker.stdout)).toMatchObject({ status: 'ready' });
  return { ...JSON.parse(worker.stdout), log: () => worker.stderr };
}

async function doctor(env = {}) {
  const { code, json } = await cli(['doctor', '--json'], { cwd, env: { ...stack.env, ...env } });
  const failed = json.checks.filter(({ status }) => status === 'failed');
  return { code, failed: Object.fromEntries(failed.map(({ check, detail }) => [check, detail])) };
}

const dataOf = async (task) => JSON.parse((await client.result(task)).output);

const databaseUrl = new URL(stack.databaseUrl);
const loop = await startWorker('--queues loop --health-address 127.0.0.1:0 --metrics-address 127.0.0.1:0'.split(' '), {
  COUNTERSIGN_LOG_LEVEL: 'info',
});

test('a tool on its own queue waits for a worker, and runs only where the credential is', async () => {
  const task = await start('clerk', { input: ['look', 'balance'] });
  const empty = await createDatabase(inject('servers').databaseUrl, `${databaseUrl.pathname.slice(1)}_empty`);
  const mistakes = { MODEL_KEY: 'wrong-model-key', NO_APPROVERS: '1', DATABASE_URL: empty };
  expect(await doctor({ ...mistakes, COUNTERSIGN_DEPLOYMENT_KEYS: newDeploymentSecret() })).toEqual({
    code: 1,
    failed: {
      approvers: expect.stringContaining('countersign keys new'),
      'model of talker': expect.stringContaining('API key'),
      'deployment key': expect.stringContaining('Set COUNTERSIGN_PUBLIC_KEY to cspk_'),
      migrations: expect.stringContaining('countersign migrate'),
      'queue bank': expect.stringContaining('countersign worker --queues bank'),
    },
  });
  const [wait] = await eventually(async () => (await client.status(task)).waitingFor);
  // The wait's label is the queue's or the call's, by whether the client or the workflow noticed first.
  expect(wait).toMatchObject({ what: 'worker', lastError: expect.stringContaining('task queue "countersign.bank"') });

  await startWorker(['--queues', 'bank'], { BANK_KEY: 'bank-key', COUNTERSIGN_DEPLOYMENT_KEYS: '' });
  expect((await dataOf(task)).map(({ key }) => key)).toEqual([null, 'bank-key']);
  expect(await doctor()).toEqual({ code: 0, failed: {} });
});

test('logs are JSON lines that name the task, tenant and step, and hold no content', async () => {
  const task = await start('clerk', { goal: 'PRIVATE goal', input: ['look'] });
  await client.result(task);
  const { taskId } = task;
  const lines = await eventually(() => {
    const all = loop
      .log()
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    return all.some((line) => line.taskId === taskId && line.step === 2) && all;
  });
  const call = { level: 'info', taskId, tenant: 'acme', step: 1, activity: 'runTool', status: 'ok' };
  expect(lines).toContainEqual(expect.objectContaining(call));
  expect(loop.log()).not.toContain('PRIVATE');
});

test('a rate-limited queue spreads a burst out', async () => {
  const before = Date.now();
  const times = (await dataOf(await start('clerk', { input: Array(6).fill('balance') }))).map(({ at }) => at);
  // Two a second, less the burst that Temporal allows. It is timed from the start, which a slow machine only lengthens.
  expect(Math.max(...times) - before).toBeGreaterThan(900);
  const queue = { namespace: stack.env.TEMPORAL_NAMESPACE, taskQueue: { name: 'countersign.bank' }, taskQueueType: 2 };
  expect((await temporal.workflowService.describeTaskQueue(queue)).pollers).toMatchObject([{ ratePerSecond: 2 }]);
});

test('metrics count calls and tokens, and follow open requests and unsettled effects', async () => {
  const metric = async (name, label) => {
    const lines = (await (await fetch(`http://${loop.metrics}/metrics`)).text()).split('\n');
    return Number(
      lines
        .find((line) => line.startsWith(`countersign_${name}{`) && line.includes(label))
        ?.split(' ')
        .at(-1),
    );
  };
  const okBefore = await metric('calls', 'status="ok"');
  await client.result(await start('talker'));
  const request = await requestOf(await start('clerk', { input: ['look', 'pay', 'no_such_tool'] }));
  await eventually(async () => (await metric('open_requests_oldest_seconds', 'unknown_outcome')) > 0);
  expect(await metric('open_requests', 'kind="unknown_outcome"')).toBe(1);
  expect(await metric('unsettled_effects', 'state="unknown"')).toBe(1);
  await eventually(async () => (await metric('calls', 'status="ok"')) === okBefore + 1);
  for (const status of ['unknown', 'not_offered']) expect(await metric('calls', `status="${status}"`)).toBe(1);
  expect(await metric('tokens', 'agent="talker",direction="input"')).toBe(7);

  await client.decide({ request, verdict: 'applied', key: approver.key });
  await eventually(async () => (await metric('unsettled_effects', 'state="unknown"')) === 0);
});

test('health follows the database', async () => {
  const health = async () => {
    const response = await fetch(`http://${loop.health}/healthz`);
    return [response.status, await response.json()];
  };
  expect(await health()).toEqual([200, { ok: true, worker: 'running', database: 'ok', temporal: 'ok' }]);

  const name = databaseUrl.pathname.slice(1);
  const admin = openDatabase(inject('servers').databaseUrl);
  const connection = await admin.connect();
  await connection.query(`alter database ${name} allow_connections false`);
  await connection.query('select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = $1', [name]);
  expect(await health()).toEqual([503, { ok: false, worker: 'running', database: 'unreachable', temporal: 'ok' }]);
  await connection.query(`alter database ${name} allow_connections true`);
  connection.release();
  await admin.close();
  await eventually(async () => (await health())[0] === 200);
});
