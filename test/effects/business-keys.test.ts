import { afterAll, describe, expect, test } from 'vitest';
import { requestRelease } from '../../engine/requests/release.js';
import { openDatabase } from '../../store/database.js';
import { answers, hold, lostAnswer, lostRequest, works } from '../support/bank.js';
import { call, openOffice, statuses, told } from './office.js';

const office = await openOffice();
const { client, forget, bank, approver, start, pay, requestOf, sign, reaches, effectOf, newTenant } = office;
const database = openDatabase(office.stack.databaseUrl);
afterAll(database.close);
await office.startWorker({
  limits: [
    { currency: 'EUR', max: '1000.00', per: '24h' },
    { currency: 'EUR', max: '150.00', per: '24h', tools: ['pay_lookup'] },
    { currency: 'JPY', max: '1000', per: '24h' },
    { currency: 'KWD', max: '1.000', per: '24h' },
  ],
});

/** Pays invoices of these amounts in turn, in one task, and returns what became of each. */
async function spend(tenant, tool, ...amounts) {
  const invoices = amounts.map((text) => bank.invoice({ amount: text.split(' ')[0], currency: text.split(' ')[1] }));
  const result = await client.result(
    await start(
      invoices.map((invoice) => call(tool, invoice)),
      { tenant },
    ),
  );
  expect(invoices.map(({ requests }) => requests.pay.length)).toEqual(
    statuses(result).map((status) => Number(status === 'applied')),
  );
  return result;
}

async function release(task, verdict, by) {
  await requestRelease(database, task.taskId, (await effectOf(task)).key, 'The transfer came back.', {
    subject: 'treasurer',
    verified: true,
  });
  return sign(await requestOf(task, 'release'), verdict, { by });
}

describe.concurrent('a business key', () => {
  test('replays a repeat, refuses a variation, and lets another invoice through', async () => {
    const [invoice, other] = [bank.invoice().on('pay', lostAnswer, works), bank.invoice()];
    const again = call('pay_resend', invoice);
    const turns = [again, again, call('pay_resend', invoice, { memo: 'urgent' }), call('pay_resend', other)];
    const result = await client.result(await start(turns, { tenant: newTenant() }));
    expect(statuses(result)).toEqual(['applied', 'replayed', 'conflict', 'applied']);
    expect(told(result)[1]).toMatchObject({ status: 'ok', replayed: true, data: invoice.payments[0] });
    expect(told(result)[2].message).toContain('memo');
    expect([invoice.payments.length, other.payments.length]).toEqual([1, 1]);
  });

  test('is a conflict once the invoice has another amount', async () => {
    const [invoice, tenant] = [bank.invoice({ amount: '200.00' }), newTenant()];
    await client.result(await pay('pay_none', invoice, { tenant }));
    invoice.facts.amount = '950.00';
    const { effects } = await client.result(await pay('pay_none', invoice, { tenant }));
    expect(effects).toMatchObject([{ status: 'conflict', amount: { value: '950.00' } }]);
  });

  test('holds within one turn', async () => {
    const invoice = bank.invoice();
    const turn = ['a', 'b', 'c'].map((memo) => call('pay_none', invoice, { memo }));
    const result = await client.result(await start([turn], { agent: 'pay_none', tenant: newTenant() }));
    expect(statuses(result).sort()).toEqual(['applied', 'conflict', 'conflict']);
    expect(invoice.payments).toHaveLength(1);
  });

  test("is one tenant's alone", async () => {
    const invoice = bank.invoice();
    for (const tenant of [newTenant(), newTenant()]) await client.result(await pay('pay_none', invoice, { tenant }));
    expect(invoice.payments).toHaveLength(2);
  });

  test('is freed by a signed release, and paying again needs a new approval', async () => {
    const [invoice, tenant] = [bank.invoice({ amount: '900.00' }), newTenant()];
    const payWithApproval = async () => {
      const task = await pay('wire_funds', invoice, { tenant });
      await sign(await requestOf(task, 'approval'), 'approve', { by: approver });
      return client.result(task);
    };
    const first = await payWithApproval();
    expect(await release(first, 'approve', office.operator)).toMatchObject({ counted: false });
    expect(statuses(await client.result(await pay('wire_funds', invoice, { tenant })))).toEqual(['replayed']);
    await expect(release(first, 'approve', approver)).rejects.toThrow('already asked for');
    const request = await requestOf(first, 'release');
    expect(await sign(request, 'approve', { by: approver })).toMatchObject({ counted: true, closed: true });
    expect(statuses(await payWithApproval())).toEqual(['applied']);
    expect(statuses(await client.status(first))).toEqual(['released']);
    expect(new Set(invoice.payments.map(({ reference }) => reference)).size).toBe(2);
  });

  test('stays held when its release is rejected', async () => {
    const [invoice, tenant] = [bank.invoice(), newTenant()];
    const first = await client.result(await pay('pay_none', invoice, { tenant }));
    expect(await release(first, 'reject')).toMatchObject({ counted: true, closed: true });
    expect(statuses(await client.result(await pay('pay_none', invoice, { tenant })))).toEqual(['replayed']);
  });

  test('cannot be released while its outcome is unknown', async () => {
    const task = await pay('pay_none', bank.invoice().on('pay', lostAnswer), { tenant: newTenant() });
    await reaches(task, 'unknown');
    await expect(release(task, 'approve')).rejects.toThrow('this one is unknown');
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

describe.concurrent('a limit', () => {
  test.each([
    ['EUR', '999.99', '0.02', '0.01'],
    ['JPY', '999', '2', '1'],
    ['KWD', '0.999', '0.002', '0.001'],
  ])('in %s is exact to the minor unit', async (currency, ...amounts) => {
    const result = await spend(newTenant(), 'pay_none', ...amounts.map((amount) => `${amount} ${currency}`));
    expect(statuses(result)).toEqual(['applied', 'limit_exceeded', 'applied']);
  });

  test('on one tool leaves the others to the wider limit, which counts them all', async () => {
    const tenant = newTenant();
    expect(statuses(await spend(tenant, 'pay_lookup', '100 EUR', '100 EUR'))).toEqual(['applied', 'limit_exceeded']);
    expect(statuses(await spend(tenant, 'pay_none', '901 EUR', '900 EUR'))).toEqual(['limit_exceeded', 'applied']);
  });

  test("is each tenant's own, and rolls with its window", async () => {
    const tenant = newTenant();
    const first = await spend(tenant, 'pay_none', '1000 EUR');
    expect(statuses(await spend(newTenant(), 'pay_none', '1000 EUR'))).toEqual(['applied']);
    await office.age(first, '23h');
    expect(statuses(await spend(tenant, 'pay_none', '1 EUR'))).toEqual(['limit_exceeded']);
    await office.age(first, '1h');
    expect(statuses(await spend(tenant, 'pay_none', '1000 EUR'))).toEqual(['applied']);
  });

  test('keeps the reservation of an unknown effect, however old', async () => {
    const tenant = newTenant();
    const doubtful = await pay('pay_none', bank.invoice({ amount: '1000' }).on('pay', lostRequest), { tenant });
    await reaches(doubtful, 'unknown');
    await office.age(doubtful, '30d');
    expect(statuses(await spend(tenant, 'pay_none', '1 EUR'))).toEqual(['limit_exceeded']);
  });

  test('gets back what the bank refused', async () => {
    const tenant = newTenant();
    await client.result(await pay('pay_none', bank.invoice({ amount: '1000' }).on('pay', answers(400)), { tenant }));
    expect(statuses(await spend(tenant, 'pay_none', '1000 EUR'))).toEqual(['applied']);
  });

  test.each([
    ['1.00 USD', 'limit_exceeded', 'No limit on USD covers'],
    ['1.005 EUR', 'failed', 'more decimals than EUR'],
    ['1.5 JPY', 'failed', 'more decimals than JPY'],
    ['-5.00 EUR', 'failed', 'is negative'],
  ])('refuses %s', async (amount, status, cause) => {
    const result = await spend(newTenant(), 'pay_none', amount);
    expect(told(result)).toMatchObject([{ status, message: expect.stringContaining(cause) }]);
  });
});
