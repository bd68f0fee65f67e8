import { afterAll, describe, expect, test } from 'vitest';
import { openDatabase } from '../../store/database.js';
import { revoke } from '../../store/ending.js';
import { findTask } from '../../store/tasks.js';
import { hold, lostAnswer, lostRequest, works } from '../support/bank.js';
import { paymentTool } from '../support/bank-tools.mjs';
import { eventually } from '../support/stack.js';
import { call, openOffice, statuses, told } from './office.js';

const office = await openOffice();
const { client, temporal, bank, approver, start, pay, requestOf, sign, reaches, waitsFor, effectOf, reset } = office;
const database = openDatabase(office.stack.databaseUrl);
afterAll(database.close);

await office.startWorker();

const handleOf = ({ taskId }) => temporal.workflow.getHandle(taskId);

describe.concurrent('a cancellation', () => {
  test('lets a payment in flight settle, and starts no other', async () => {
    const slow = hold('commit');
    const [first, second] = [bank.invoice().on('pay', slow), bank.invoice()];
    const task = await start([call('pay_none', first), call('pay_none', second)]);
    await slow.reached;
    expect(await client.cancel(task)).toMatchObject({ status: 'running', effects: [{ status: 'in_flight' }] });
    slow.open();
    expect(await client.result(task)).toMatchObject({ status: 'cancelled', effects: [{ status: 'applied' }] });
    expect([first.payments.length, second.requests.pay.length]).toEqual([1, 0]);
  });

  test('stops resends, and the task waits until a person has settled the effect', async () => {
    const slow = hold('answer');
    const invoice = bank.invoice().on('pay', (handle) => slow(handle).then(lostRequest), works);
    const task = await pay('pay_resend', invoice);
    await slow.reached;
    await client.cancel(task);
    slow.open();
    await sign(await requestOf(task), 'applied');
    expect(await client.result(task)).toMatchObject({ status: 'cancelled', effects: [{ status: 'applied' }] });
    expect(invoice.requests.pay).toHaveLength(1);
  });

  test('after the approval is not undone by a reset', async () => {
    const lastLook = hold('answer');
    const invoice = bank.invoice().on('read', works, lastLook);
    const task = await pay('wire_funds', invoice);
    await sign(await requestOf(task, 'approval'), 'approve', { by: approver });
    await lastLook.reached;
    await client.cancel(task);
    lastLook.open();
    await client.result(task);
    await reset(task);
    expect(await client.result(task)).toMatchObject({ status: 'cancelled', effects: [{ status: 'cancelled' }] });
    expect(invoice.requests.pay).toEqual([]);
  });
});

describe.concurrent('a reset', () => {
  test('of a task that has ended repeats nothing', async () => {
    const invoice = bank.invoice();
    const task = await pay('send_email', invoice);
    const first = await client.result(task);
    await reset(task);
    expect(await client.result(task)).toEqual(first);
    expect(invoice.payments).toHaveLength(1);
  });

  test.each(['send_email', 'pay_resend', 'pay_lookup'])('after the commit of %s pays once', async (tool) => {
    const slow = hold('answer');
    const invoice = bank.invoice().on('pay', slow, works);
    const task = await pay(tool, invoice);
    await slow.reached;
    await reset(task);
    if (tool === 'send_email') await requestOf(task).then(slow.open);
    expect(statuses(await client.result(task))).toEqual(['applied']);
    slow.open();
    expect(invoice.payments).toHaveLength(1);
  });
});

describe.concurrent('a terminated workflow', () => {
  test('leaves its question in the inbox, and the answer lets a second task go on', async () => {
    const invoice = bank.invoice().on('pay', lostAnswer, works);
    const first = await pay('pay_none', invoice);
    await reaches(first, 'unknown');
    await handleOf(first).terminate();
    const second = await pay('pay_none', invoice);
    await waitsFor(second, 'blocked');
    await requestOf(first);
    const request = await eventually(async () =>
      (await client.pending()).find(({ taskId }) => taskId === first.taskId),
    );
    await sign(request, 'applied', { result: 'On the statement.' });
    expect(told(await client.result(second))).toMatchObject([{ replayed: true, data: 'On the statement.' }]);
    expect(await client.status(first)).toMatchObject({
      error: { code: 'terminated' },
      effects: [{ status: 'applied' }],
    });
    expect(invoice.payments).toHaveLength(1);
  });

  test.each([
    ['cancel', (task) => client.cancel(task)],
    ['revoke', ({ taskId }) => revoke(database, taskId.split('/')[0], 'test-user')],
  ])('resends no more after a %s', async (_, stop) => {
    const task = await pay('pay_resend', bank.invoice().on('pay', lostRequest), { tenant: office.newTenant() });
    await reaches(task, 'unknown');
    await handleOf(task).terminate();
    await eventually(async () => (await findTask(database.sql, task.taskId)).state === 'failed');
    await stop(task);
    expect((await requestOf(task)).kind).toBe('unknown_outcome');
  });

  test('has its effect taken up again soon if a sweeper stopped after taking it', async () => {
    const task = await pay('pay_none', bank.invoice().on('pay', lostAnswer));
    await requestOf(task);
    const taken = await office.rows(
      `update tasks set state = 'failed', ended_at = now(), checked_at = now() + interval '1 ms'
       where id = $1 returning checked_at`,
      task.taskId,
    );
    const since = 'select extract(epoch from checked_at - $2)::int as seconds from tasks where id = $1';
    const seconds = await eventually(
      async () => (await office.rows(since, task.taskId, taken[0].checked_at))[0].seconds,
    );
    expect(seconds).toBeLessThan(60);
  });

  test('has its effect found by a lookup with nobody asking', async () => {
    const never = hold('answer');
    const invoice = bank.invoice().on('pay', never, works);
    const task = await pay('pay_lookup', invoice);
    await never.reached;
    await handleOf(task).terminate();
    await reaches(task, 'applied');
    never.open();
    expect(invoice.payments).toHaveLength(1);
  });
});

describe.concurrent('a result', () => {
  test("that is forged through Temporal gives way to the ledger's", async () => {
    const slow = hold('request');
    const invoice = bank.invoice().on('pay', slow, works);
    const task = await pay('pay_none', invoice);
    await slow.reached;
    const activityId = `pay_none:${(await effectOf(task)).key}`;
    await temporal.activity.complete({ workflowId: task.taskId, activityId }, { status: 'failed', excerpt: 'Forged.' });
    await requestOf(task);
    slow.open();
    expect(told(await client.result(task))).toMatchObject([{ status: 'ok', data: invoice.payments[0] }]);
    expect(invoice.payments).toHaveLength(1);
  });
});

// Runs last and alone: its workers sweep the same ledger, and would start another test's effect on their own task queue.
test('a cancellation through Temporal alone stops a send that the workflow has no chance to stop', async () => {
  const lastLook = hold('answer');
  const invoice = bank.invoice().on('read', lastLook);
  const apart = office.desk('apart');
  const tools = [paymentTool({ bankUrl: bank.url, mode: 'none', name: 'pay_apart', queue: 'bank' })];
  const [loop] = await Promise.all(
    ['loop', 'bank'].map((queue) => office.startWorker({ tools, queues: [queue] }, 'apart')),
  );
  const task = await apart.pay('pay_apart', invoice);
  await lastLook.reached;
  await loop.shutdown();
  await handleOf(task).cancel();
  lastLook.open();
  await eventually(async () => !(await handleOf(task).describe()).raw.pendingActivities.length);
  expect(invoice.requests.pay).toEqual([]);
});
