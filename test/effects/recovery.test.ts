// Doubts and business keys under real workflows. Their rules are in test/engine/recovery.test.ts and business-keys.test.ts.
import { describe, expect, test } from 'vitest';
import { hold, lostAnswer, lostRequest, works } from '../support/bank.js';
import { eventually } from '../support/stack.js';
import { call, openOffice, statuses, told } from './office.js';

const office = await openOffice();
const { client, forget, bank, start, pay, requestOf, sign, reaches, effectOf } = office;
const alerts = [];
await office.startWorker({ notify: (event) => alerts.push(event) });

const alertFor = ({ taskId }) =>
  eventually(() => alerts.find((event) => event.taskId === taskId && event.type === 'effect.contradicted'));
const replies = (invoice) => invoice.requests.pay.map(({ status }) => status);

async function expectPaidOnce(task, invoice) {
  const result = await client.result(task);
  expect(invoice.payments).toHaveLength(1);
  expect(statuses(result)).toEqual(['applied']);
  expect(told(result)).toMatchObject([{ status: 'ok', data: invoice.payments[0] }]);
}

describe.concurrent('an unknown outcome', () => {
  test('is resent through 409s while the first attempt is still inside the bank', async () => {
    const inside = hold('commit');
    const gatewayGivesUp = (handle) => {
      void inside(handle);
      return lostRequest();
    };
    const invoice = bank.invoice().on('pay', gatewayGivesUp, works);
    const task = await pay('pay_resend', invoice);
    await eventually(() => replies(invoice).includes(409));
    inside.open();
    await expectPaidOnce(task, invoice);
  });
});

describe.concurrent('a person who is asked', () => {
  test('says applied, and the model gets their result', async () => {
    const invoice = bank.invoice().on('pay', lostAnswer, works);
    const task = await pay('pay_none', invoice);
    const request = await requestOf(task);
    expect(request).toMatchObject({ deadline: null, amount: { value: '100.00', currency: 'EUR' } });
    await sign(request, 'applied', { result: invoice.payments[0] });
    await expectPaidOnce(task, invoice);
    expect(replies(invoice)).toEqual([504]);
  });

  test('says abort, which ends the task and leaves the question open', async () => {
    const invoice = bank.invoice().on('pay', lostAnswer, works);
    const task = await pay('pay_none', invoice);
    await sign(await requestOf(task), 'abort');
    const result = await client.result(task);
    expect(result).toMatchObject({ status: 'failed', error: { code: 'aborted' }, effects: [{ status: 'unknown' }] });
    await sign(await requestOf(task), 'applied');
    await reaches(task, 'applied');
    expect(replies(invoice)).toEqual([504]);
  });
});

describe.concurrent('a success that comes late', () => {
  test('withdraws the question', async () => {
    const slow = hold('answer');
    const invoice = bank.invoice().on('pay', slow);
    const task = await pay('hasty_none', invoice);
    const request = await requestOf(task);
    slow.open();
    await expectPaidOnce(task, invoice);
    expect(await sign(request, 'not_applied')).toMatchObject({ counted: false, closed: true });
  });

  test('after a lookup found it absent and it was sent again raises an alert', async () => {
    const slow = hold('request');
    const invoice = bank.invoice().on('pay', slow, works);
    const task = await pay('hasty_lookup', invoice);
    await client.result(task);
    slow.open();
    await alertFor(task);
    expect([invoice.payments.length, (await effectOf(task)).contradicted]).toEqual([2, true]);
  });
});

describe.concurrent('a business key', () => {
  test('holds within one turn', async () => {
    const invoice = bank.invoice();
    const turn = ['a', 'b', 'c'].map((memo) => call('pay_none', invoice, { memo }));
    const result = await client.result(await start([turn], { agent: 'pay_none' }));
    expect(statuses(result).sort()).toEqual(['applied', 'conflict', 'conflict']);
    expect(invoice.payments).toHaveLength(1);
  });
});

describe.concurrent('a task ID that is submitted again', () => {
  test('returns the first task while it runs, once it has ended, and when Temporal has forgotten it', async () => {
    const slow = hold('answer');
    const invoice = bank.invoice().on('pay', slow);
    const submit = (more) => pay('send_email', invoice, { id: 'reminder', ...more });
    const { taskId } = await submit();
    await slow.reached;
    expect(await submit()).toMatchObject({ taskId, status: 'running' });
    await expect(submit({ goal: 'Pay twice.' })).rejects.toMatchObject({ code: 'conflict' });
    slow.open();
    const first = await client.result(taskId);
    expect(await submit()).toEqual(first);

    await forget(taskId);
    await expect(submit({ goal: 'Pay twice.' })).rejects.toMatchObject({ code: 'conflict' });
    expect(await client.result(await submit())).toEqual(first);
    expect(invoice.payments).toHaveLength(1);
  });
});
