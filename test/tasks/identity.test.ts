import { defineTool, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { decodeJwt } from 'jose';
import { afterAll, describe, expect, test } from 'vitest';
import { parsePublicKey } from '../../auth/deployment-keys.js';
import { seal } from '../../auth/envelope.js';
import { mintToken } from '../../auth/identity.js';
import { openDatabase } from '../../store/database.js';
import { revoke } from '../../store/ending.js';
import { addSubmission } from '../../store/submissions.js';
import { startTask } from '../../temporal/start.js';
import { paymentDesk, puppet, statuses, told } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, temporal, rows, start, requestOf } = await sharedStack();
const database = openDatabase(stack.databaseUrl);
afterAll(database.close);
const desk = paymentDesk();
const approver = testApprover();
const logged = [];
const log = Object.fromEntries(
  ['debug', 'info', 'warn', 'error'].map((level) => [level, (...line) => logged.push(line)]),
);
const BANK_KEY = ['sk', 'live', '0123456789abcdefghij'].join('_');

const read = (name, options) =>
  defineTool({ name, description: name, effect: 'read', input: z.object({}), run: () => name, ...options });
const tools = [
  desk.tool(),
  read('whoami', {
    input: z.object({ tenant_id: z.string(), filter: z.object({ tenantId: z.string() }), user_id: z.string() }),
    identity: { user_id: 'subject' },
    run: (args, { identity }) => ({ args, identity }),
  }),
  read('payroll', { scopes: ['payroll:read'] }),
  read('leaky', { run: () => Promise.reject(new Error(`401 for ${BANK_KEY} at https://user:${BANK_KEY}@bank.test`)) }),
];
const strict = puppet({ name: 'strict', input: z.object({ steps: z.array(z.unknown()) }) });
await stack.startWorker({ tools, agents: [puppet(), strict], approvers: [approver.entry] }, { log });

const run = (steps, options) => start('puppet', { input: { steps }, ...options });
const approve = (request) => client.decide({ request, verdict: 'approve', key: approver.key });

describe.concurrent('identity', () => {
  test("another tenant's ID from the model is replaced and recorded, at the top and nested", async () => {
    const args = { tenant_id: 'globex', filter: { tenantId: 'globex' }, user_id: 'admin' };
    const task = await run([{ tool: 'whoami', args }]);
    expect(told(await client.result(task)).results[0].data).toEqual({
      args: { tenant_id: 'acme', filter: { tenantId: 'acme' }, user_id: 'test-user' },
      identity: { tenant: 'acme', subject: 'test-user', scopes: [] },
    });
    const [call] = await rows('select dropped_identity from calls where task_id = $1', task.taskId);
    expect(call.dropped_identity.sort()).toEqual(['filter.tenantId', 'tenant_id', 'user_id']);
  });

  test('a tool outside the scopes is never offered and never run', async () => {
    const steps = [{ tool: 'find_tools', args: { query: 'payroll' } }, { tool: 'payroll' }];
    const without = await client.result(await run(steps));
    expect(told(without).offered).not.toContain('payroll');
    expect(statuses(without)).toEqual(['empty', 'forbidden']);
    expect(statuses(await client.result(await run(steps, { caller: { scopes: ['payroll:read'] } })))).toEqual([
      'ok',
      'ok',
    ]);
  });

  test('a task outlives its token', async () => {
    const { id, pay } = desk.invoice();
    const token = await mintToken(stack.identity, { tenant: 'acme', subject: 'brief', scopes: [] }, 4000);
    const task = await run([pay], { token });
    const request = await requestOf(task);
    await eventually(() => Date.now() > (decodeJwt(token).exp + 5) * 1000);
    await expect(run([], { token })).rejects.toThrow(/expired/);
    await approve(request);
    await client.result(task);
    expect(desk.paid(id)).toHaveLength(1);
  });

  test("revoking a subject stops their parked task and their old tokens, and nobody else's", async () => {
    const { id, pay } = desk.invoice();
    const token = await stack.token({ subject: 'leaver' });
    const [task, other] = await Promise.all([run([pay], { token }), run([desk.invoice().pay])]);
    const request = await requestOf(task);
    expect(await revoke(database, 'acme', 'leaver')).toEqual([task.taskId]);

    expect(await client.result(task)).toMatchObject({
      status: 'failed',
      error: { code: 'revoked' },
      effects: [{ status: 'cancelled' }],
    });
    expect((await approve(request)).counted).toBe(false);
    expect(desk.paid(id)).toEqual([]);
    await expect(run([], { token })).rejects.toThrow(/revoked/);
    expect((await client.result(await run([], { caller: { subject: 'leaver' } }))).status).toBe('completed');
    expect((await approve(await requestOf(other))).counted).toBe(true);
  });

  test('a copied envelope, a foreign token and a skipped admission all fail, and the ID stays free', async () => {
    const key = parsePublicKey(stack.env.COUNTERSIGN_PUBLIC_KEY);
    const work = { agent: 'puppet', goal: 'Do the work.', input: { steps: [] } };
    const copied = await seal({ ...work, taskId: 'acme/original', token: await stack.token() }, key);
    const foreign = await seal(
      { ...work, taskId: 'acme/rightful', token: await stack.token({ tenant: 'globex' }) },
      key,
    );
    async function refusalOf(envelope) {
      const submission = {
        id: 'acme/rightful',
        tenant: 'acme',
        subject: null,
        agent: 'puppet',
        batch: null,
        fingerprint: '',
      };
      await addSubmission(database, { ...submission, envelope });
      await startTask(temporal, { taskQueue: 'countersign' }, submission, 'afresh');
      return (await client.result(submission.id)).error.message;
    }

    const bare = temporal.workflow.execute('agentTask', { workflowId: 'acme/rightful', taskQueue: 'countersign' });
    await expect(bare).rejects.toMatchObject({ cause: { type: 'forgotten' } });
    expect(await refusalOf(copied)).toMatch(/sealed for another task/);
    expect(await refusalOf(foreign)).toMatch(/for the tenant globex/);
    expect(await refusalOf('junk')).toMatch(/not sealed to this deployment/);
    expect(await rows("select from tasks where id = 'acme/rightful'")).toEqual([]);
    expect((await client.result(await run([], { id: 'rightful' }))).status).toBe('completed');
  });

  test('a wrong token, agent or input is refused at the start with its cause', async () => {
    const forged = await mintToken(
      { ...stack.identity, secret: 'x'.repeat(32) },
      { tenant: 'acme', subject: 'a', scopes: [] },
    );
    await expect(run([], { token: forged })).rejects.toThrow(/signature does not match/);
    await expect(run([], { token: 'hunter2' })).rejects.toThrow(/not a JWT/);
    await expect(start('nobody')).rejects.toThrow('There is no agent "nobody". Use one of: puppet, strict.');
    await expect(start('strict', { input: { steps: 5 } })).rejects.toThrow(/input does not fit.*steps/);
    await expect(run([], { goal: 'x'.repeat(800_000) })).rejects.toThrow(/goal is over the limit of 262144 bytes/);
  });

  test('a tenant with quotes, slashes and wildcards stays text in IDs and in the inbox', async () => {
    const tenant = `o'brien/\\" OR 1=1 %_#`;
    const { id, pay } = desk.invoice();
    const task = await run([pay], { caller: { tenant }, id: "it's #1", batch: tenant });
    expect(task.taskId).toBe(`${encodeURIComponent(tenant)}/it's #1`);
    const [request] = await eventually(async () => {
      const open = await client.pending({ tenant, batch: tenant });
      return open.length === 1 && open;
    });
    await approve(request);
    await client.result(task);
    expect(desk.paid(id)).toMatchObject([{ tenant }]);
  });
});

test('no token or key is in any history, log, error or row', async () => {
  const token = await stack.token({ subject: 'watched' });
  const wrong = await mintToken({ ...stack.identity, audience: 'other' }, { tenant: 'acme', subject: 'a', scopes: [] });
  const task = await run([{ tool: 'leaky' }, desk.invoice().pay], { token });
  await approve(await requestOf(task));
  const result = await client.result(task);
  expect(told(result).results[0]).toMatchObject({
    status: 'failed',
    message: expect.stringContaining('401 for [redacted]'),
  });
  const refusal = await run([], { token: wrong, id: 'refused' }).catch((error) => error.stack);

  const histories = await Promise.all(
    [task.taskId, 'acme/refused'].map((id) => temporal.workflow.getHandle(id).fetchHistory()),
  );
  const { temporal: proto } = (await import('@temporalio/proto')).default;
  const bytes = histories.map((history) =>
    Buffer.from(proto.api.history.v1.History.encode(history).finish()).toString('latin1'),
  );
  const tables = await Promise.all(
    ['tasks', 'turns', 'calls', 'decisions', 'requests'].map((table) => rows(`select * from ${table}`)),
  );
  const everything = JSON.stringify([bytes, logged, refusal, result, tables]);

  expect(bytes[0]).toContain('awaiting_approval');
  expect(logged).toContainEqual([
    expect.objectContaining({ taskId: task.taskId, tenant: 'acme', step: 1 }),
    expect.any(String),
  ]);
  const secrets = [token, wrong].map((jwt) => jwt.split('.')[2]);
  secrets.push(stack.identity.secret, stack.env.COUNTERSIGN_DEPLOYMENT_KEYS, approver.key.split('\n')[1], BANK_KEY);
  for (const secret of secrets) expect(everything).not.toContain(secret);
});
