import { randomBytes } from 'node:crypto';
import { createClient, defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel, testApprover } from 'countersign/testing';
import { afterAll, expect, test } from 'vitest';
import { parsePayloadKeys, payloadCodec } from '../../auth/payload-codec.js';
import { cli, startCli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, temporal, rows } = await sharedStack();
const [k1, k2] = ['k1', 'k2'].map((id) => `${id}:${randomBytes(32).toString('base64')}`);
const approver = testApprover();
const token = await stack.token();

const config = {
  approvers: [approver.entry],
  tools: [
    defineTool({
      name: 'pay',
      description: 'Pay a supplier.',
      effect: 'destructive',
      input: z.object({ invoice: z.string() }),
      preview: () => ({ iban: 'PRIVATE-iban' }),
      businessKey: ({ invoice }) => invoice.replace('PRIVATE', 'pay'),
      payee: () => ({ name: 'PRIVATE-payee', account: 'PRIVATE-account' }),
      run: () => outcome.ok({ receipt: 'PRIVATE-receipt' }),
    }),
  ],
  agents: [
    defineAgent({
      name: 'clerk',
      instructions: 'Pay.',
      model: scriptedModel(({ step, goal }) =>
        step === 1 ? { tool: 'pay', args: { invoice: goal } } : 'PRIVATE-answer',
      ),
    }),
    defineAgent({
      name: 'picky',
      instructions: 'Refuse.',
      input: z.string().refine(() => false, 'PRIVATE-refusal'),
      model: scriptedModel(['Done.']),
    }),
  ],
};

function clientWith(keys, extra = {}) {
  const client = createClient({ env: { ...stack.env, COUNTERSIGN_PAYLOAD_KEYS: keys, ...extra } });
  afterAll(client.close);
  return client;
}
const [keyless, client, rotated] = [clientWith(''), clientWith(k1), clientWith(`${k2},${k1}`)];
const plain = clientWith('', { COUNTERSIGN_TASK_QUEUE: 'plain' });
let worker = await stack.startWorker(config, { env: { COUNTERSIGN_PAYLOAD_KEYS: k1 } });

const readable = (value) =>
  JSON.stringify(value, function (key, each) {
    return this[key] instanceof Uint8Array ? Buffer.from(this[key]).toString('latin1') : each;
  });
/** Protobuf's own `toJSON` would hide plaintext in base64. */
const bare = (value) => structuredClone(value);

async function storedText(taskId) {
  const handle = temporal.workflow.getHandle(taskId);
  const execution = { namespace: stack.env.TEMPORAL_NAMESPACE, execution: { workflowId: taskId } };
  return readable(
    bare([await handle.fetchHistory(), await temporal.workflowService.describeWorkflowExecution(execution)]),
  );
}

async function closedText(taskId) {
  await temporal.workflow
    .getHandle(taskId)
    .result()
    .catch(() => {});
  return storedText(taskId);
}

async function park(client, goal) {
  const task = await client.start({ agent: 'clerk', goal, input: { note: 'PRIVATE-input' }, token });
  const request = await eventually(() => client.show(`${task.taskId}#1`));
  return { task, request };
}

async function approve(client, { task, request }) {
  await client.decide({ request, verdict: 'approve', key: approver.key, reason: 'PRIVATE-reason' });
  return client.result(task);
}

test('under `dev`, history shows the content that the next tests look for', async () => {
  const env = { COUNTERSIGN_TASK_QUEUE: 'dev', COUNTERSIGN_DEV: 'true' };
  await stack.startWorker(config, { env });
  const dev = clientWith('', env);
  const { taskId } = await approve(dev, await park(dev, 'PRIVATE-goal-dev'));
  expect(await closedText(taskId)).toMatch(/PRIVATE-goal.*PRIVATE-receipt.*PRIVATE-answer/);
});

test('without keys, history holds the tool and the business key, and no content', async () => {
  await stack.startWorker(config, { env: { COUNTERSIGN_TASK_QUEUE: 'plain' } });
  const text = await closedText((await approve(plain, await park(plain, 'PRIVATE-goal-0'))).taskId);
  expect(text).toContain('pay pay-goal-0');
  expect(text).not.toMatch(/PRIVATE/i);
});

test('with keys, history holds no goal, argument, preview, result or failure message', async () => {
  const parked = await park(client, 'PRIVATE-goal-1');
  expect(parked.request.preview).toEqual({ iban: 'PRIVATE-iban' });
  expect(await storedText(parked.task.taskId)).not.toContain('PRIVATE');
  expect(await approve(client, parked)).toMatchObject({ status: 'completed', output: 'PRIVATE-answer' });
  expect(await closedText(parked.task.taskId)).not.toContain('PRIVATE');

  const refused = client.start({ agent: 'picky', goal: 'PRIVATE-goal', input: 'x', id: 'refused', token });
  await expect(refused).rejects.toThrow('PRIVATE-refusal');
  expect(await closedText('acme/refused')).toContain('Encoded failure');
  expect(await storedText('acme/refused')).not.toContain('PRIVATE');
});

test("status shows an activity's last error, which Temporal holds encrypted", async () => {
  await rows(`alter table turns add constraint "PRIVATE-cause" check (task_id <> 'acme/stuck')`);
  await client.start({ agent: 'clerk', goal: 'PRIVATE-goal-2', id: 'stuck', token });
  await eventually(async () => (await client.status('acme/stuck')).waitingFor?.[0].lastError.includes('PRIVATE-cause'));
  expect(await storedText('acme/stuck')).not.toContain('PRIVATE');
  await rows('alter table turns drop constraint "PRIVATE-cause"');
  await client.cancel('acme/stuck');
});

test('a client needs no key, and puts no content into Temporal without one', async () => {
  const { taskId, output } = await approve(keyless, await park(keyless, 'PRIVATE-goal-keyless'));
  expect(output).toBe('PRIVATE-answer');
  expect(await closedText(taskId)).not.toContain('PRIVATE');
});

test('a task parked under one key ends under the next', async () => {
  const parked = await park(client, 'PRIVATE-goal-3');
  await worker.shutdown();
  worker = await stack.startWorker(config, { env: { COUNTERSIGN_PAYLOAD_KEYS: `${k2},${k1}` } });
  expect((await approve(rotated, parked)).status).toBe('completed');
});

test('a wrong or malformed key is named, and never printed', async () => {
  const [sealed] = await payloadCodec(parsePayloadKeys(k1)).encode([{ data: Buffer.from('x') }]);
  const other = payloadCodec(parsePayloadKeys(k2.replace('k2', 'k1')));
  await expect(other.decode([sealed])).rejects.toThrow('The key "k1" in COUNTERSIGN_PAYLOAD_KEYS does not open');
  expect(() => parsePayloadKeys(`${k1},k2:hunter2`)).toThrow(/^Entry 2 (?!.*hunter2).* is not ID:KEY/);
  expect(() => parsePayloadKeys(`${k1},${k1}`)).toThrow('repeats an ID');
});

test('the codec endpoint answers only its secret, and only the UI among browsers', async () => {
  const ui = 'http://localhost:8233';
  const env = { COUNTERSIGN_PAYLOAD_KEYS: k1, COUNTERSIGN_UI_URL: `${ui}/` };
  const server = startCli(['codec', '--address', '127.0.0.1:0', '--json'], { env });
  const { endpoint } = await eventually(() => JSON.parse(server.stdout));
  const post = (url, body, origin = ui) =>
    fetch(url, { method: 'POST', headers: { origin }, body: JSON.stringify(body) });
  const clear = { payloads: [{ metadata: { encoding: btoa('json/plain') }, data: btoa('"PRIVATE"') }] };

  const sealed = await (await post(`${endpoint}/encode`, clear)).json();
  expect(atob(sealed.payloads[0].data)).not.toContain('PRIVATE');
  const opened = await post(`${endpoint}/decode`, sealed);
  expect(opened.headers.get('access-control-allow-origin')).toBe(ui);
  expect(await opened.json()).toEqual(clear);

  expect((await post(new URL('/decode', endpoint), sealed)).status).toBe(401);
  expect((await post(`${endpoint}x/decode`, sealed)).status).toBe(401);
  expect((await post(`${endpoint}/decode`, sealed, 'http://localhost:1')).status).toBe(403);
  expect((await post(`${endpoint}/decode`, { payloads: 1 })).status).toBe(400);
  server.child.kill('SIGTERM');
  expect((await server.ended).code).toBe(0);
  expect((await cli(['codec'])).stderr).toContain('COUNTERSIGN_PAYLOAD_KEYS is not set');
});
