// An inbox whose approver has enrolled in the browser, before a worker that pays what it is told to.
import { defineTool, outcome, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { linkTo } from '../../protocol/links.js';
import { eventually, sharedStack } from '../support/stack.js';
import { openPhone } from './browser.js';

export const IBAN = 'DE89370400440532013000';

const toolsFor = (bank) => [
  defineTool({
    name: 'pay_invoice',
    description: 'Pay an invoice.',
    effect: 'destructive',
    direct: true,
    input: z.object({
      invoice: z.string(),
      payee: z.string().default('Nordwind GmbH'),
      account: z.string().default(IBAN),
      amount: z.string().default('100.00'),
      due: z.string().optional(),
    }),
    editable: ['amount'],
    preview: ({ invoice }) => ({ invoice, checked: 'against its order' }),
    businessKey: ({ invoice }) => invoice,
    amount: ({ amount }) => ({ value: amount, currency: 'EUR' }),
    payee: ({ payee, account }) => ({ name: payee, account }),
    notBefore: ({ due }) => (due ? new Date(due) : undefined),
    approval: { role: 'treasury' },
    mandate: { role: 'treasury' },
    run({ invoice }) {
      if (invoice.endsWith('504')) throw new Error('The bank answered 504.');
      return outcome.ok({ number: bank.push(invoice) });
    },
  }),
  defineTool({
    name: 'ask_cost_centre',
    description: 'Ask for a cost centre.',
    effect: 'read',
    direct: true,
    input: z.object({}),
    run: () => outcome.ask({ question: 'Which cost centre pays for the trade fair?', answer: z.int() }),
  }),
  defineTool({
    name: 'pay_all',
    description: 'Pay several invoices.',
    effect: 'read',
    input: z.object({ invoices: z.array(z.string()) }),
    run: ({ invoices }) =>
      outcome.delegate(
        invoices.map((invoice) => ({ id: invoice, tool: 'pay_invoice', args: { invoice, payee: invoice } })),
      ),
  }),
];

/** Await it at the top of a file. */
export async function openInbox(more = {}) {
  const [shared, phone] = await Promise.all([sharedStack(), openPhone()]);
  const { stack, client } = shared;
  const { page, press, see } = phone;
  const { url } = await stack.serveInbox();
  const visit = (screen) => page.goto(linkTo(url, screen));

  await visit({ name: 'enrol' });
  const form = { 'Your name': 'Treasury desk', 'user ID': 'treasurer', roles: 'treasury, operator', Companies: 'acme' };
  for (const [label, text] of Object.entries(form)) await page.getByLabel(label).fill(text);
  await press('Make a passkey');
  const entry = JSON.parse(await page.locator('pre').textContent());

  const colleague = testApprover({ subject: 'colleague', roles: ['treasury'] });
  const bank = [];
  const limits = [{ currency: 'EUR', max: '50000000.00', per: '24h' }];
  await stack.startWorker({ tools: toolsFor(bank), approvers: [entry, colleague.entry], limits, ...more });
  await visit({ name: 'inbox' });
  await press('Sign in with a passkey');
  await see('Nothing is waiting for you');

  const token = await stack.token({ subject: 'accounts-payable' });
  return {
    ...shared,
    ...phone,
    url,
    bank,
    entry,
    token,
    visit,
    /** Makes a direct call, and returns its request. */
    ask: async (id, args, tool = 'pay_invoice') => shared.requestOf(await client.call({ id, tool, args, token })),
    /** Starts a run, and waits until each of its lines asks. */
    async run(id, lines, timeout) {
      await client.run({ id, token, calls: lines.map((args) => ({ id: args.invoice, tool: 'pay_invoice', args })) });
      await eventually(
        async () => (await client.batch(id, { tenant: 'acme' })).counts.asking === lines.length,
        timeout,
      );
    },
  };
}
