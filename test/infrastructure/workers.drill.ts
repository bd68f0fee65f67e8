import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { SignJWT } from 'jose';
import { afterAll, expect, test } from 'vitest';
import { cli } from '../support/cli.js';
import { startPgBouncer } from '../support/pgbouncer.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, temporal, rows } = await sharedStack();
const pooler = await startPgBouncer(stack.databaseUrl, { poolSize: 2 });
afterAll(pooler.stop);

// The ledger is moved into a schema, and reached only through the pooler. An application takes over its tables' names.
await rows(
  'alter schema public rename to ledger; create schema public; create table tasks (); create table effects ()',
);
Object.assign(stack.env, { DATABASE_URL: pooler.url, COUNTERSIGN_DATABASE_SCHEMA: 'ledger' });
const client = stack.client();
const start = async (agent, { caller, ...submission }) =>
  client.start({ agent, goal: 'Do the work.', token: await stack.token(caller), ...submission });

const warnings = [];
const log = { debug() {}, info() {}, warn: (fields, message) => warnings.push({ ...fields, message }), error() {} };
const warned = (like) => eventually(() => expect(warnings).toContainEqual(expect.objectContaining(like)) ?? true);
const bank = { sent: [], answer: Promise.resolve() };

const tools = [
  defineTool({
    name: 'pay',
    description: 'Pay.',
    effect: 'write',
    scopes: ['pay'],
    input: z.object({ id: z.string() }),
    businessKey: ({ id }) => id,
    async run({ id }) {
      bank.sent.push(id);
      await bank.answer;
      return outcome.ok();
    },
  }),
  defineTool({
    name: 'crunch',
    description: 'Block the event loop.',
    effect: 'read',
    input: z.object({ ms: z.number() }),
    async run({ ms }) {
      await new Promise((resolve) => setImmediate(resolve));
      return Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
    },
  }),
];
const model = scriptedModel(({ step, input }) => (step === 1 ? input : 'Done.'));
const agents = [
  defineAgent({ name: 'clerk', instructions: '', model }),
  defineAgent({ name: 'payer', instructions: '', model, tools: ['pay'] }),
];
const worker = await stack.startWorker({ tools, agents }, { log });
const call = (tool, args, caller = { scopes: ['pay'] }) => start('clerk', { input: { tool, args }, caller });

test('payments are made once through PgBouncer, in a schema of their own', async () => {
  const tasks = await Promise.all(['A', 'A', 'B', 'C'].map((id) => call('pay', { id })));
  const results = await Promise.all(tasks.map((task) => client.result(task)));
  expect(results.map(({ effects }) => effects[0].status).sort()).toEqual(['applied', 'applied', 'applied', 'replayed']);
  expect(bank.sent.sort()).toEqual(['A', 'B', 'C']);
  expect(await rows('select from ledger.effects')).toHaveLength(3);
});

test('a token with no scopes is refused where it could do nothing, and logged where tools are hidden', async () => {
  const { issuer: iss, audience: aud, secret } = stack.identity;
  const token = await new SignJWT({ iss, aud, sub: 'intake', tenant_id: 'acme', roles: ['pay'], exp: 4e9 })
    .setProtectedHeader({ alg: 'HS256' })
    .sign(Buffer.from(secret));
  await expect(start('payer', { token })).rejects.toThrow(/no "scope" or "scp" claim.*pay needs pay/);
  const { taskId } = await start('clerk', { token, input: { tool: 'crunch', args: { ms: 0 } } });
  await warned({ taskId, cause: expect.stringContaining('1 of the 2 tools') });
});

test('a handler that blocks the event loop is named, and neither it nor a payment beside it is retried', async () => {
  // The first block that the watchdog notices has it load its client, which on a busy machine could outlast a
  // heartbeat's timeout. So nothing is at stake until it has reported one.
  await eventually(async () => {
    await client.result(await call('crunch', { ms: 2000 }));
    return warnings.some(({ message, tool }) => message === 'The event loop was blocked.' && tool === 'crunch');
  });
  let answer;
  bank.answer = new Promise((resolve) => (answer = resolve));
  const payment = await call('pay', { id: 'D' });
  await eventually(() => bank.sent.includes('D'));
  const blocker = await call('crunch', { ms: 6500 });
  await client.result(blocker);
  answer();
  await client.result(payment);

  await warned({ message: 'The event loop was blocked.', tool: 'crunch', taskId: blocker.taskId });
  for (const { taskId } of [blocker, payment]) {
    const { events } = await temporal.workflow.getHandle(taskId).fetchHistory();
    expect(new Set(events.flatMap((event) => event.activityTaskStartedEventAttributes?.attempt ?? []))).toEqual(
      new Set([1]),
    );
  }
});

test('a worker starts in another namespace only after a deliberate move', async () => {
  const from = stack.env.TEMPORAL_NAMESPACE;
  const env = { ...stack.env, TEMPORAL_NAMESPACE: `${from}_new` };
  await temporal.workflowService.registerNamespace({
    namespace: env.TEMPORAL_NAMESPACE,
    workflowExecutionRetentionPeriod: { seconds: 86_400 },
  });
  await expect(stack.startWorker({ tools, agents }, { env })).rejects.toThrow(`--from-namespace ${from}`);

  await worker.shutdown();
  const { json } = await cli(['migrate', '--from-namespace', from, '--json'], { env });
  expect(json.moved).toEqual({ from, to: env.TEMPORAL_NAMESPACE, runningTasks: 0 });
  await stack.startWorker({ tools, agents }, { env });
  await expect(stack.startWorker({ tools, agents })).rejects.toThrow('belongs to the Temporal namespace');
});
