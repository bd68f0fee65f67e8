import { describe, expect, test } from 'vitest';
import { requestRelease } from '../../engine/requests/release.js';
import { answers, lostAnswer, lostRequest, works } from '../support/bank.js';
import { approver, openTeller, operator } from './teller.js';

const { bank, database, worker, follow, pay, payIn, pass, statuses, told, newTenant } = await openTeller({
  limits: [
    { currency: 'EUR', max: '1000.00', per: '24h' },
    { currency: 'EUR', max: '150.00', per: '24h', tools: ['pay_lookup'] },
    { currency: 'JPY', max: '1000', per: '24h' },
    { currency: 'KWD', max: '1.000', per: '24h' },
  ],
});

function invoiceOver(money) {
  const [amount, currency] = money.split(' ');
  return bank.invoice({ amount, currency });
}

/** Pays invoices of these amounts in turn, and returns what became of each. Only what was applied reached the bank. */
async function spend(tenant, tool, ...amounts) {
  const outcomes = [];
  for (const invoice of amounts.map(invoiceOver)) {
    const [status] = await statuses(await pay(tool, invoice, { tenant }));
    expect(invoice.requests.pay).toHaveLength(status === 'applied' ? 1 : 0);
    outcomes.push(status);
  }
  return outcomes;
}

const askForRelease = ({ taskId, key }) =>
  requestRelease(database, taskId, key, 'The transfer came back.', { subject: 'treasurer', verified: true });

describe('a business key', () => {
  test('replays a repeat, refuses a variation, and lets another invoice through', async () => {
    const invoice = bank.invoice().on('pay', lostAnswer, works);
    const other = bank.invoice();
    const task = await pay('pay_resend', invoice);
    const repeat = await payIn(task, 'pay_resend', invoice);
    const variation = await payIn(task, 'pay_resend', invoice, { memo: 'urgent' });
    await payIn(task, 'pay_resend', other);
    expect(await statuses(task)).toEqual(['applied', 'replayed', 'conflict', 'applied']);
    expect(await told(repeat)).toMatchObject({ status: 'ok', replayed: true, data: invoice.payments[0] });
    expect((await told(variation)).message).toContain('memo');
    expect([invoice.payments.length, other.payments.length]).toEqual([1, 1]);
  });

  test('is a conflict once the invoice has another amount', async () => {
    const invoice = bank.invoice({ amount: '200.00' });
    await pay('pay_none', invoice);
    invoice.facts.amount = '950.00';
    expect((await pay('pay_none', invoice)).effect).toMatchObject({ status: 'conflict', amount: { value: '950.00' } });
  });

  test("is one tenant's alone", async () => {
    const invoice = bank.invoice();
    for (const tenant of [newTenant(), newTenant()]) await pay('pay_none', invoice, { tenant });
    expect(invoice.payments).toHaveLength(2);
  });

  test('is freed by a signed release, and paying again needs a new approval', async () => {
    const invoice = bank.invoice({ amount: '900.00' });
    const payWithApproval = async () => {
      const call = await pay('wire_funds', invoice);
      expect(call.request).toMatchObject({ kind: 'approval' });
      await worker.sign(call, 'approve', { by: approver });
      await follow(call);
      await worker.complete(call);
      return call;
    };
    const first = await payWithApproval();
    await askForRelease(first);
    expect(await worker.sign(first, 'approve', { by: operator })).toMatchObject({ counted: false });
    expect(await statuses(await pay('wire_funds', invoice))).toEqual(['replayed']);
    await expect(askForRelease(first)).rejects.toThrow('already asked for');
    expect(await worker.sign(first, 'approve', { by: approver })).toMatchObject({ counted: true, closed: true });
    expect(await statuses(await payWithApproval())).toEqual(['applied']);
    expect(await statuses(first)).toEqual(['released']);
    expect(new Set(invoice.payments.map(({ reference }) => reference)).size).toBe(2);
  });

  test('stays held when its release is rejected', async () => {
    const invoice = bank.invoice();
    const first = await pay('pay_none', invoice);
    await askForRelease(first);
    expect(await worker.sign(first, 'reject', { by: operator })).toMatchObject({ counted: true, closed: true });
    expect(await statuses(await pay('pay_none', invoice))).toEqual(['replayed']);
  });

  test('cannot be released while its outcome is unknown', async () => {
    const call = await pay('pay_none', bank.invoice().on('pay', lostAnswer));
    await expect(askForRelease(call)).rejects.toThrow('this one is unknown');
  });
});

describe('a limit', () => {
  test.each([
    ['EUR', '999.99', '0.02', '0.01'],
    ['JPY', '999', '2', '1'],
    ['KWD', '0.999', '0.002', '0.001'],
  ])('in %s is exact to the minor unit', async (currency, ...amounts) => {
    const outcomes = await spend(newTenant(), 'pay_none', ...amounts.map((amount) => `${amount} ${currency}`));
    expect(outcomes).toEqual(['applied', 'limit_exceeded', 'applied']);
  });

  test('on one tool leaves the others to the wider limit, which counts them all', async () => {
    const tenant = newTenant();
    expect(await spend(tenant, 'pay_lookup', '100 EUR', '100 EUR')).toEqual(['applied', 'limit_exceeded']);
    expect(await spend(tenant, 'pay_none', '901 EUR', '900 EUR')).toEqual(['limit_exceeded', 'applied']);
  });

  test("is each tenant's own, and rolls with its window", async () => {
    const tenant = newTenant();
    await spend(tenant, 'pay_none', '1000 EUR');
    expect(await spend(newTenant(), 'pay_none', '1000 EUR')).toEqual(['applied']);
    await pass('23 h');
    expect(await spend(tenant, 'pay_none', '1 EUR')).toEqual(['limit_exceeded']);
    await pass('1 h');
    expect(await spend(tenant, 'pay_none', '1000 EUR')).toEqual(['applied']);
  });

  test('keeps the reservation of an unknown effect, however old', async () => {
    const tenant = newTenant();
    const doubtful = await pay('pay_none', invoiceOver('1000 EUR').on('pay', lostRequest), { tenant });
    expect(await statuses(doubtful)).toEqual(['unknown']);
    await pass('30 days');
    expect(await spend(tenant, 'pay_none', '1 EUR')).toEqual(['limit_exceeded']);
  });

  test('gets back what the bank refused', async () => {
    const tenant = newTenant();
    await pay('pay_none', invoiceOver('1000 EUR').on('pay', answers(400)), { tenant });
    expect(await spend(tenant, 'pay_none', '1000 EUR')).toEqual(['applied']);
  });

  test.each([
    ['1.00 USD', 'limit_exceeded', 'No limit on USD covers'],
    ['1.005 EUR', 'failed', 'more decimals than EUR'],
    ['1.5 JPY', 'failed', 'more decimals than JPY'],
    ['-5.00 EUR', 'failed', 'is negative'],
  ])('refuses %s', async (amount, status, cause) => {
    const invoice = invoiceOver(amount);
    expect(await told(await pay('pay_none', invoice))).toMatchObject({
      status,
      message: expect.stringContaining(cause),
    });
    expect(invoice.requests.pay).toEqual([]);
  });
});
