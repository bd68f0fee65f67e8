import { randomUUID } from 'node:crypto';
import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel } from 'countersign/testing';

/** Makes the calls listed in its task's input, a turn each, then answers with all that it was told. */
export function puppet(options = {}) {
  const model = scriptedModel(
    ({ input, step, results, notes, offered }) => input.steps[step - 1] ?? JSON.stringify({ results, notes, offered }),
  );
  return defineAgent({ name: 'puppet', instructions: 'Follow the script.', model, ...options });
}

/** What the puppet of a completed task was told. */
export const told = ({ output }) => JSON.parse(output);
export const statuses = (result) => told(result).results.map(({ status }) => status);

/** Invoices, and a destructive tool that pays them and keeps count. */
export function paymentDesk() {
  const invoices = new Map();
  const payments = [];
  return {
    invoices,
    paid: (invoice) => payments.filter((payment) => payment.invoice === invoice),
    /** A new invoice, and the call that pays it. */
    invoice(facts = {}) {
      const id = `INV-${randomUUID().slice(0, 8)}`;
      invoices.set(id, { total: '1250.00', account: 'DE-OLD', ...facts });
      return { id, pay: { tool: 'pay', args: { invoice: id } } };
    },
    tool: (overrides = {}) =>
      defineTool({
        name: 'pay',
        description: 'Pay a supplier invoice.',
        effect: 'destructive',
        input: z.object({ invoice: z.string() }),
        preview: ({ invoice }) => invoices.get(invoice) ?? outcome.failed('There is no such invoice.'),
        businessKey: ({ invoice }) => `pay:${invoice}`,
        amount: (_, { preview }) => ({ value: preview.total, currency: 'EUR' }),
        approval: (_, { preview }) => preview.policy ?? { role: 'approver' },
        run: ({ invoice }, { preview, identity }) => {
          payments.push({ invoice, account: preview.account, tenant: identity.tenant });
          return outcome.ok({ receipt: invoice });
        },
        ...overrides,
      }),
  };
}
