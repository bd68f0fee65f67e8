import { fileURLToPath } from 'node:url';
import { scriptedModel, testApprover } from 'countersign/testing';
import { afterAll, beforeEach, describe, expect, test, vi } from 'vitest';
import config, { payables } from '../../examples/payables/countersign.config.js';
import { readInvoices, readOrders } from '../../examples/payables/csv/files.js';
import { payInvoices } from '../../examples/payables/demo/batch.js';
import { payLastMonth } from '../../examples/payables/demo/last-month.js';
import { reconcile } from '../../examples/payables/demo/reconcile.js';
import { signer } from '../../examples/payables/demo/signer.js';
import { say } from '../../examples/payables/demo/terminal.js';
import { letWeeksPass, notify } from '../../examples/payables/demo/weeks.js';
import { normalise } from '../../examples/payables/invoice.js';
import { invoiceIn, pdfOf } from '../../examples/payables/pdf.js';
import { recordsFrom } from '../../examples/payables/sandbox/records.js';
import { startSandbox } from '../../examples/payables/sandbox/server.js';
import { standIn } from '../../examples/payables/stand-in.js';
import { eventually, sharedStack } from '../support/stack.js';

const sample = (name) => fileURLToPath(new URL(`../../examples/payables/${name}`, import.meta.url));
const invoices = readInvoices(sample('invoices.csv'));
const orders = readOrders(sample('orders.csv'));

const good = {
  number: 'A-1',
  vendor: 'Alder Paper',
  purchaseOrder: 'PO-7006',
  amount: '310.40',
  currency: 'EUR',
  memo: '',
};
const large = { ...good, number: 'A-3', vendor: 'Cirrus Cloud', purchaseOrder: 'PO-9', amount: '25000.01' };
const largeOrder = { ...large, id: 'PO-9', received: large.amount };
const renumbered = { ...good, number: 'A-2' };

const news = [];
const tenants = {
  acme: recordsFrom(orders, invoices),
  globex: recordsFrom(orders, invoices),
  initech: recordsFrom([...orders, largeOrder], [good, renumbered], new Date('2099-01-31')),
};
const sandbox = await startSandbox(tenants, (line) => news.push(line));
afterAll(() => sandbox.stop());
vi.stubEnv('SANDBOX_URL', sandbox.url);

/** Makes the call that its goal spells out, without looking at anything. */
const reckless = scriptedModel(({ goal, results }) => (results.length ? JSON.stringify(results[0]) : JSON.parse(goal)));

const { stack, client, start, requestOf } = await sharedStack();
const treasurer = testApprover({ roles: ['treasury'] });
const cfo = testApprover({ subject: 'cfo', roles: ['cfo'] });
const scopes = ['erp:read', 'payables:write'];
await stack.startWorker({
  ...config,
  agents: [
    { ...payables, model: standIn },
    { ...payables, name: 'reckless', model: reckless, pinned: ['pay_invoice'] },
  ],
  approvers: [treasurer.entry, cfo.entry],
  notify,
});

const log = vi.spyOn(console, 'log').mockImplementation(() => {});
const printed = () => log.mock.calls.join('\n');
beforeEach(() => {
  log.mockClear();
});

test('the sample pays each matching invoice once, from its own tenant, through a 504, and follows it to the statement', async () => {
  const sign = signer(client, treasurer.key, cfo.key);
  const token = await stack.token({ scopes });
  await payLastMonth(tenants.acme, client, token, treasurer.key);
  await payInvoices(invoices, { client, token, sign });

  expect(
    [...sandbox.bank.transfers.values()].map(({ tenant, payee, amount }) => `${tenant} ${payee} ${amount}`).sort(),
  ).toEqual([
    'acme Alder Paper 1250.00',
    'acme Brückner Logistik 700.00',
    'acme Brückner Logistik 8420.50',
    'acme Cirrus Cloud 3199.00',
    'acme Elm Facilities 940.00',
  ]);
  expect(news).toEqual([expect.stringContaining('504'), expect.stringContaining('came again with the same key')]);
  expect(tenants.acme.flags.map(({ invoiceNumber }) => normalise(invoiceNumber)).sort()).toEqual(['D907', 'INV1042']);
  expect(printed()).toMatch(/flagged.*D-0907.*PO-7004 is for 4,680.00 EUR/);
  expect(printed().match(/warning.*/g)).toEqual([expect.stringContaining('Brückner Logistik was last paid at')]);
  expect(printed()).toMatch(/duplicate.*1042/);
  expect(printed().match(/^ *signed .*/gm)).toEqual([expect.stringContaining('a run of 4, with one signature')]);
  expect(printed()).toMatch(/sign .*CC-5531.*3-CC-5531\.pdf/);

  await letWeeksPass(stack, sandbox.bank);
  expect(printed().match(/^ *settled/gm)).toHaveLength(5);
  expect(printed()).toMatch(/returned.*2026-118.*not in the name/);
  const statement = sandbox.bank.statement();
  const agrees = (text) => reconcile(text, 'acme', stack.env);
  expect(await Promise.all([statement, statement.replace(/.*RETURN.*/, '')].map(agrees))).toEqual([true, false]);
});

describe('a model that pays without looking', () => {
  async function resultOf(input, call) {
    const task = await start('reckless', { goal: JSON.stringify(call), input, caller: { tenant: 'initech', scopes } });
    return JSON.parse((await client.result(task)).output);
  }
  const pay = ({ number, purchaseOrder }) => ({ tool: 'pay_invoice', args: { invoiceNumber: number, purchaseOrder } });

  test.concurrent.each([
    [{ ...good, amount: '310.41' }, 'PO-7006 is for 310.40 EUR.'],
    [{ ...good, currency: 'USD' }, 'PO-7006 is for 310.40 EUR.'],
    [{ ...good, vendor: 'Alder Papers' }, 'The ERP has no vendor Alder Papers.'],
    [{ ...good, vendor: 'Cirrus Cloud' }, 'PO-7006 was placed with another vendor.'],
    [{ ...good, purchaseOrder: 'PO-1' }, 'The ERP has no order PO-1.'],
    [{ ...good, vendor: 'Delta Office', purchaseOrder: 'PO-7007', amount: '2000.00' }, 'Goods worth 500.00 EUR have'],
    [renumbered, 'PO-7006 is already billed by A-1.'],
  ])('is refused before anyone is asked (%#)', async (invoice, cause) => {
    const result = await resultOf(invoice, pay(invoice));
    expect(result).toMatchObject({ status: 'failed', message: expect.stringContaining(cause) });
  });

  test.concurrent('needs the CFO above the limit by payee, and still waits for the due date', async () => {
    const caller = { tenant: 'initech', scopes };
    const task = await start('reckless', { goal: JSON.stringify(pay(large)), input: large, caller });
    await signer(client, treasurer.key, cfo.key)([await requestOf(task)]);
    const held = await eventually(async () => (await client.status(task)).waitingFor?.find(({ hold }) => hold));
    expect(held).toMatchObject({ hold: 'not_before', until: '2099-01-31T00:00:00.000Z' });
    expect((await client.show(held.approvedAs)).signatures).toHaveLength(2);
  });

  test.concurrent("cannot pay another task's invoice", async () => {
    expect((await resultOf(invoices[0], pay(good))).message).toContain('may pay only invoice INV-1042');
  });

  test.concurrent("cannot change the vendor's account", async () => {
    const call = { tool: 'change_vendor_account', args: { vendorId: 'V-101', account: 'X' } };
    expect(['not_offered', 'forbidden']).toContain((await resultOf(good, call)).status);
  });
});

test('spellings of one invoice number are one, and other numbers are not', () => {
  expect(new Set(['INV-1042', 'inv 1042', 'INV/001042', 'ＩＮＶ１０４２'].map(normalise)).size).toBe(1);
  expect(new Set(['INV-1042', 'INV-142', 'INV-10420', 'CN-1042'].map(normalise)).size).toBe(4);
});

test('a PDF gives its invoice back, whatever its text holds', () => {
  const invoice = { ...good, vendor: 'Łódź (東京) \\', memo: '/Invoice <7b7d>' };
  expect(invoiceIn(pdfOf(invoice))).toEqual(invoice);
  expect(invoiceIn(Buffer.from('%PDF-1.4'))).toBeUndefined();
});

test('text from a file cannot steer the terminal', () => {
  say('paid', 'A\u001b[2J\r\u202e');
  expect(printed()).toContain('A\\u{1b}[2J\\u{d}\\u{202e}');
});
