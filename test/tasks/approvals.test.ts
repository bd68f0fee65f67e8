// Approvals with a real workflow. Whose signatures count is in test/engine/approvals.test.ts.
import { defineTool, outcome, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { readPrivateKey } from '../../auth/approver-keys.js';
import { signDecision } from '../../auth/decision.js';
import { paymentDesk, puppet, statuses, told } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, service, temporal, rows, start, requestOf, requestsOf, reset } = await sharedStack();
const desk = paymentDesk();
const people = {
  first: testApprover({ subject: 'first' }),
  second: testApprover({ subject: 'second' }),
  foreign: testApprover({ subject: 'foreign', tenants: ['globex'] }),
  controller: testApprover({ subject: 'controller', roles: ['controller'] }),
};
const note = defineTool({
  name: 'note',
  description: 'Write a note.',
  effect: 'write',
  input: z.object({}),
  repeatable: true,
  run: () => outcome.ok(),
});
await stack.startWorker(
  { tools: [desk.tool(), note], agents: [puppet()], approvers: Object.values(people).map(({ entry }) => entry) },
  { env: { COUNTERSIGN_LOG_LEVEL: 'silent' } },
);

const run = (...steps) => start('puppet', { input: { steps } });
const sign = (request, who, verdict = 'approve', reason = undefined) =>
  client.decide({ request, verdict, reason, key: people[who].key });
const jws = (request, who, verdict = 'approve') => signDecision(request, { verdict }, readPrivateKey(people[who].key));
const signal = (task, payload) => temporal.workflow.getHandle(task.taskId).signal('decision', payload);
const send = async (decision) => (await service.call('sendDecisions', { decisions: [decision] })).receipts[0];
const refusals = (task, count) =>
  eventually(async () => {
    const kept = await rows(
      'select receipt from decisions where task_id = $1 and not counted order by id',
      task.taskId,
    );
    return kept.length === count && kept.map(({ receipt }) => receipt.message);
  });

async function parked(facts) {
  const invoice = desk.invoice(facts);
  const task = await run(invoice.pay);
  return { invoice, task, request: await requestOf(task) };
}

describe.concurrent('approvals', () => {
  test('nothing runs until it is signed, and the status says what is awaited', async () => {
    const { invoice, task, request } = await parked();
    expect(await client.status(task)).toMatchObject({
      status: 'waiting',
      waitingFor: [{ what: 'approval', requestId: `${task.taskId}#1`, label: `pay ${invoice.id} 1,250.00 EUR` }],
      effects: [
        { status: 'proposed', businessKey: `pay:${invoice.id}`, amount: { value: '1250.00', currency: 'EUR' } },
      ],
    });
    expect(desk.paid(invoice.id)).toEqual([]);
    expect(await sign(request, 'first')).toMatchObject({ counted: true, closed: true });
    expect((await client.result(task)).effects).toMatchObject([{ status: 'applied' }]);
    expect(desk.paid(invoice.id)).toHaveLength(1);
  });

  test('three requests of one turn are answered in any order, while its other call goes on', async () => {
    const invoices = [desk.invoice(), desk.invoice(), desk.invoice()];
    const task = await run([...invoices.map(({ pay }) => pay), { tool: 'note', args: {} }]);
    const open = await requestsOf(task, 3);
    await eventually(async () => (await client.status(task)).effects[3]?.status === 'applied');
    const [one, two, three] = invoices.map(({ id }) => open.find(({ args }) => args.invoice === id));

    await sign(three, 'first');
    await eventually(() => desk.paid(invoices[2].id).length === 1);
    await sign(one, 'first', 'reject', 'The goods never came.');
    await sign(two, 'first');

    const result = await client.result(task);
    expect(statuses(result)).toEqual(['rejected', 'ok', 'ok', 'ok']);
    expect(told(result).results[0].message).toContain('The goods never came.');
    expect(invoices.map(({ id }) => desk.paid(id).length)).toEqual([0, 1, 1]);
    expect(result.effects.map(({ status }) => status)).toEqual(['rejected', 'applied', 'applied', 'applied']);
  });

  test('two approvals at once make one payment, and the second sender hears that it was decided', async () => {
    const { invoice, task, request } = await parked();
    const receipts = await Promise.all([sign(request, 'first'), sign(request, 'second')]);
    await client.result(task);
    expect(receipts.filter(({ counted }) => !counted)).toEqual([
      { counted: false, closed: true, message: expect.stringContaining('already decided') },
    ]);
    expect(desk.paid(invoice.id)).toHaveLength(1);
  });

  test('forged, foreign and altered decisions are refused and recorded, and a signal alone decides nothing', async () => {
    const { invoice, task, request } = await parked();
    const [header, payload] = (await jws(request, 'first')).split('.');
    const stranger = readPrivateKey(testApprover().key);
    const attempts = [
      [`${header}.${payload}.${(await jws(request, 'second')).split('.')[2]}`, /signature does not match/],
      [await signDecision(request, { verdict: 'approve' }, stranger), /no configured approver/],
      [await jws(request, 'foreign'), /does not sign for the tenant acme/],
      [await jws(request, 'controller'), /holds none of the roles/],
      [await jws({ ...request, preview: { total: '1.00' } }, 'first'), /not what the request holds/],
      [await jws({ ...request, deployment: 'staging' }, 'first'), /not what the request holds/],
      [await jws(request, 'first', 'applied'), /takes approve, reject/],
    ];
    for (const payload of [await jws(request, 'first'), request.id, { verdict: 'approve' }])
      await signal(task, payload);
    for (const early of [await stack.token(), await jws({ ...request, id: `${task.taskId}#2` }, 'first')])
      expect(await send(early)).toMatchObject({ counted: false });
    for (const [decision] of attempts) await send(decision);

    expect(await refusals(task, attempts.length)).toEqual(attempts.map(([, why]) => expect.stringMatching(why)));
    expect((await client.show(request.id)).signatures).toEqual([]);
    expect(desk.paid(invoice.id)).toEqual([]);
  });

  test('expiry is a no, and a late signature does not count', async () => {
    const [short, long] = [desk.invoice({ policy: { role: 'approver', expiresIn: '1s' } }), desk.invoice()];
    const task = await run(short.pay, long.pay);
    await eventually(() => client.show(`${task.taskId}#2`));
    const [{ body }] = await rows('select body from requests where id = $1', `${task.taskId}#1`);
    expect(await sign(body, 'first')).toMatchObject({ counted: false, message: expect.stringMatching(/expired/) });
    expect((await client.status(task)).effects[0].status).toBe('expired');
    expect(desk.paid(short.id)).toEqual([]);
  });

  test('resetting a task that was approved and paid brings no new request and no payment', async () => {
    const { invoice, task, request } = await parked();
    await sign(request, 'first');
    const first = await client.result(task);
    await reset(task);
    expect(await client.result(task)).toEqual(first);
    expect(await rows('select id from requests where task_id = $1', task.taskId)).toHaveLength(1);
    expect(desk.paid(invoice.id)).toHaveLength(1);
  });

  test('a reset while a request is half signed keeps the request and its signature', async () => {
    const { invoice, task, request } = await parked({ policy: { role: 'approver', quorum: 2 } });
    await sign(request, 'first');
    await reset(task);
    expect(await requestOf(task)).toMatchObject({ id: request.id, signatures: [{ subject: 'first' }] });
    await sign(request, 'second');
    await client.result(task);
    expect(desk.paid(invoice.id)).toHaveLength(1);
  });
});

test('a flood of bad signals fills neither history nor the database, and an approval amid it counts once', async () => {
  const { invoice, task, request } = await parked({ policy: { role: 'approver', quorum: 2 } });
  const handle = temporal.workflow.getHandle(task.taskId);
  const { runId } = await handle.describe();
  const wave = (size) => Promise.all(Array.from({ length: size }, () => signal(task, 'junk')));
  for (let count = 0; count < 800; count += 50) await wave(50);
  // These meet the run's end at 1,000 events.
  const [receipt] = await Promise.all([wave(70).then(() => sign(request, 'first')), wave(200)]);
  expect(receipt).toMatchObject({ counted: true });
  await eventually(async () => (await handle.describe()).runId !== runId);
  await sign(request, 'second');
  await client.result(task);

  expect(desk.paid(invoice.id)).toHaveLength(1);
  expect((await handle.describe()).historyLength).toBeLessThan(500);
  expect(await rows('select counted from decisions where task_id = $1', task.taskId)).toEqual([
    { counted: true },
    { counted: true },
  ]);
});

test('a decision whose signal was lost is judged all the same', async () => {
  const { invoice, task, request } = await parked();
  await rows(
    'insert into deliveries (task_id, request_id, jws) values ($1, $2, $3)',
    task.taskId,
    request.id,
    await jws(request, 'first'),
  );
  await client.result(task);
  expect(desk.paid(invoice.id)).toHaveLength(1);
});
