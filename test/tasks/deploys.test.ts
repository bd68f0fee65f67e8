// A deploy under real workflows. What it does to a signature is in test/engine/approvals.test.ts.
import { defineTool, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { beforeAll, describe, expect, test } from 'vitest';
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { createClient } from '../../client/client.js';
import { paymentDesk, puppet, statuses } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, start, requestOf } = await sharedStack();
const desk = paymentDesk();
const [stays, leaves] = ['stays', 'leaves'].map((subject) => testApprover({ subject }));
const invoice = z.string();

// Each tool stands for one kind of change: its first form, then what the deploy makes of it.
const changes = {
  reworded: [{}, { description: 'Settle a bill.', input: z.object({ invoice: invoice.describe('Its ID') }) }],
  removed: [{}],
};
const catalog = (release) =>
  Object.entries(changes).flatMap(([name, forms]) => (forms[release] ? desk.tool({ name, ...forms[release] }) : []));
const agents = (release, instructions) =>
  Object.keys(changes).map((name) => puppet({ name, instructions, tools: changes[name][release] ? [name] : [] }));
const added = defineTool({ name: 'added', description: 'New.', effect: 'read', input: z.object({}), run: () => 1 });

const parked = {};
const nextSecret = newDeploymentSecret();
let queued;
const approve = (request) => client.decide({ request, verdict: 'approve', key: stays.key });

beforeAll(async () => {
  const approvers = [stays, leaves].map(({ entry }) => entry);
  const worker = await stack.startWorker({ tools: catalog(0), agents: agents(0, 'Old prompt.'), approvers });
  await Promise.all(
    Object.keys(changes).map(async (tool) => {
      const { id } = desk.invoice();
      const task = await start(tool, { input: { steps: [{ tool, args: { invoice: id } }] } });
      parked[tool] = { id, task, request: await requestOf(task) };
    }),
  );
  await worker.shutdown();

  queued = await start('reworded', { input: { steps: [] } });
  const env = { COUNTERSIGN_DEPLOYMENT_KEYS: `${nextSecret},${stack.env.COUNTERSIGN_DEPLOYMENT_KEYS}` };
  const config = { tools: [...catalog(1), added], agents: agents(1, 'New prompt.'), approvers: [stays.entry] };
  await stack.startWorker(config, { env });
});

describe.concurrent('after a deploy with a new prompt, catalog, approvers and deployment key', () => {
  test('a parked task goes on once approved, and new descriptions void nothing', async () => {
    const { id, task, request } = parked.reworded;
    await approve(request);
    expect(statuses(await client.result(task))).toEqual(['ok']);
    expect(desk.paid(id)).toHaveLength(1);
  });

  test('a call whose tool is gone waits for a worker that has it, and can be rejected meanwhile', async () => {
    const { id, task, request } = parked.removed;
    await approve(request);
    await eventually(async () => (await client.status(task)).waitingFor?.[0].what === 'worker');
    await client.decide({ request: await client.show(request.id), verdict: 'reject', key: stays.key });
    expect([statuses(await client.result(task)), desk.paid(id)]).toEqual([['rejected'], []]);
  });

  test('a task queued with no worker says so, and tasks sealed to the old key and the new both run', async () => {
    expect(queued).toMatchObject({ status: 'waiting', waitingFor: [{ what: 'worker' }] });
    expect((await client.result(queued)).status).toBe('completed');

    const rotated = createClient({
      env: { ...stack.env, COUNTERSIGN_PUBLIC_KEY: parseDeploymentKeys(nextSecret)[0].publicKey },
    });
    const task = await rotated.start({
      agent: 'reworded',
      goal: 'Go.',
      input: { steps: [] },
      token: await stack.token(),
    });
    await rotated.close();
    expect((await client.result(task)).status).toBe('completed');
  });
});
