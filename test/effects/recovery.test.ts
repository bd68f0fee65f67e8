import { describe, expect, test } from 'vitest';
import { answers, cached500, hold, lostAnswer, lostRequest, works } from '../support/bank.js';
import { eventually } from '../support/stack.js';
import { call, openOffice, statuses, told } from './office.js';

const office = await openOffice();
const { client, bank, approver, start, pay, requestOf, sign, reaches, waitsFor, effectOf, age, quiet } = office;
const alerts = [];
await office.startWorker({ notify: (event) => alerts.push(event) });

const alertFor = ({ taskId }) =>
  eventually(() => alerts.find((event) => event.taskId === taskId && event.type === 'effect.contradicted'));
const replies = (invoice) => invoice.requests.pay.map(({ status }) => status);

/** Waits until a lookup that began after this moment has been acted on. */
async function looksUpAgain(invoice) {
  const seen = invoice.requests.lookup.length;
  await eventually(() => invoice.requests.lookup.length > seen + 1);
}

async function expectPaidOnce(task, invoice) {
  const result = await client.result(task);
  expect(invoice.payments).toHaveLength(1);
  expect(statuses(result)).toEqual(['applied']);
  expect(told(result)).toMatchObject([{ status: 'ok', data: invoice.payments[0] }]);
}

describe.concurrent('an unknown outcome', () => {
  test.each([
    ['resend', [504, 201]],
    ['lookup', [504]],
    ['both', [504]],
  ])('after the commit is settled by %s', async (mode, expected) => {
    const invoice = bank.invoice().on('pay', lostAnswer, works);
    await expectPaidOnce(await pay(`pay_${mode}`, invoice), invoice);
    expect(replies(invoice)).toEqual(expected);
  });

  test.each(['pay_resend', 'pay_both', 'hasty_lookup'])('before the commit is sent again by %s', async (tool) => {
    const invoice = bank.invoice().on('pay', lostRequest, works);
    const task = await pay(tool, invoice);
    await expectPaidOnce(task, invoice);
    const { key } = await effectOf(task);
    expect(invoice.requests.pay).toMatchObject([{ reference: key }, { reference: key }]);
  });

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

  test('behind a cached 500 is found by a lookup', async () => {
    const invoice = bank.invoice().on('pay', cached500({ commits: true }), works);
    await expectPaidOnce(await pay('pay_both', invoice), invoice);
  });

  test('behind a cached 500 goes to a person when the key window closes', async () => {
    const invoice = bank.invoice().on('pay', cached500({ commits: true }), works);
    const task = await pay('pay_resend', invoice);
    await eventually(() => replies(invoice)[1]);
    await age(task, '22h');
    await requestOf(task);
    expect(new Set(replies(invoice))).toEqual(new Set([500]));
    expect(invoice.payments).toHaveLength(1);
  });

  test('is not sent again on "not found" while a stalled attempt may still commit', async () => {
    const stalled = hold('request');
    const invoice = bank.invoice().on('pay', stalled, works);
    const task = await pay('impatient_lookup', invoice);
    await looksUpAgain(invoice);
    expect(invoice.requests.lookup[0].status).toBe(404);
    stalled.open();
    await expectPaidOnce(task, invoice);
    expect(invoice.requests.pay).toHaveLength(1);
  });

  test('lands late under a key that its resend has used', async () => {
    const late = hold('landing');
    const invoice = bank.invoice().on('pay', late, works);
    const task = await pay('pay_resend', invoice);
    await client.result(task);
    late.open();
    await expectPaidOnce(task, invoice);
  });

  test('goes to a person when its lookup keeps failing', async () => {
    const invoice = bank.invoice().on('pay', lostRequest, works).on('lookup', answers(503));
    const task = await pay('pay_lookup', invoice);
    await reaches(task, 'unknown');
    await age(task, '5m');
    await requestOf(task);
    expect(replies(invoice)).toEqual([504]);
  });

  test.each([429, 401, 400])('stays unknown after a later %i, and keeps its business key', async (status) => {
    const invoice = bank.invoice().on('pay', lostAnswer, answers(status));
    const task = await pay('pay_resend', invoice);
    await eventually(async () => (await effectOf(task)).fence > 1);
    await reaches(task, 'unknown');
    await waitsFor(await pay('pay_none', invoice), 'blocked');
    expect((await client.status(task)).output).toBeUndefined();
    expect(invoice.payments).toHaveLength(1);
  });

  test('is resent with the signed preview, whatever the facts have become', async () => {
    const invoice = bank.invoice({ gated: true });
    const thenTheAccountChanges = (handle) => {
      invoice.facts.account = 'XX99';
      return lostAnswer(handle);
    };
    invoice.on('pay', thenTheAccountChanges, works);
    const task = await pay('pay_resend', invoice);
    await sign(await requestOf(task, 'approval'), 'approve', { by: approver });
    await expectPaidOnce(task, invoice);
    expect(invoice.requests.pay).toMatchObject([{ account: 'DE01' }, { account: 'DE01' }]);
  });
});

describe.concurrent('a definite refusal', () => {
  test('reaches the model and frees the business key', async () => {
    const invoice = bank.invoice().on('pay', answers(400), works);
    const result = await client.result(await start([call('pay_none', invoice), call('pay_none', invoice)]));
    expect(statuses(result)).toEqual(['not_applied', 'applied']);
    expect(told(result)).toMatchObject([{ status: 'failed', message: 'The bank said 400.' }, { status: 'ok' }]);
    expect(invoice.payments).toHaveLength(1);
  });

  test('by a rate limit is sent again without the model', async () => {
    const invoice = bank.invoice().on('pay', answers(429), answers(429), works);
    await expectPaidOnce(await pay('pay_none', invoice), invoice);
    expect(replies(invoice)).toEqual([429, 429, 201]);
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

  test.each(['not_applied', 'retry'])('cannot say %s while the attempt may still land', async (verdict) => {
    const invoice = bank.invoice().on('pay', hold('landing'), works);
    const task = await pay('pay_none', invoice);
    const receipt = await sign(await requestOf(task), verdict);
    expect(receipt).toMatchObject({
      counted: false,
      closed: false,
      message: expect.stringContaining('may still land'),
    });
    expect((await effectOf(task)).state).toBe('unknown');
    expect(invoice.requests.pay).toHaveLength(1);
  });

  test('says not applied once it cannot land, which frees the business key', async () => {
    const invoice = bank.invoice().on('pay', lostRequest);
    const task = await pay('hasty_none', invoice);
    const request = await requestOf(task);
    await quiet(request);
    await sign(request, 'not_applied', { reason: 'Not on the statement.' });
    const result = await client.result(task);
    expect(statuses(result)).toEqual(['not_applied']);
    expect(told(result)).toMatchObject([
      { status: 'failed', message: expect.stringContaining('Not on the statement') },
    ]);
    await expectPaidOnce(await pay('pay_none', invoice.on('pay', works)), invoice);
  });

  test('says retry, which is one send, and needs the policy that approved it', async () => {
    const invoice = bank.invoice({ gated: true }).on('pay', lostRequest, lostAnswer, works);
    const task = await pay('hasty_none', invoice);
    await sign(await requestOf(task, 'approval'), 'approve', { by: approver });
    const first = await requestOf(task);
    await quiet(first);
    expect(await sign(first, 'retry')).toMatchObject({ counted: false });
    expect(await sign(first, 'retry', { by: approver })).toMatchObject({ counted: true });
    const second = await requestOf(task);
    expect(second.fence).toBe(2);
    await sign(second, 'applied', { result: invoice.payments[0] });
    await expectPaidOnce(task, invoice);
    expect(replies(invoice)).toEqual([504, 504]);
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

  test('over "not applied" raises an alert, and takes the business key back', async () => {
    const slow = hold('request');
    const invoice = bank.invoice().on('pay', slow, works);
    const task = await pay('hasty_none', invoice);
    const request = await requestOf(task);
    await quiet(request);
    await sign(request, 'not_applied');
    await client.result(task);
    slow.open();
    expect(await alertFor(task)).toMatchObject({ businessKey: `pay:${invoice.id}` });
    expect(statuses(await client.status(task))).toEqual(['applied']);
    expect(statuses(await client.result(await pay('hasty_none', invoice)))).toEqual(['replayed']);
    expect(invoice.payments).toHaveLength(1);
  });
});
