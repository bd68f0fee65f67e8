// Countersign's side of the example: one tool, and no agent or model.
import { defineConfig, defineTool, outcome, webhook, z } from 'countersign';

/** In place of an ERP. */
const INVOICES = new Map([
  ['INV-1001', { payee: 'Nordlicht GmbH', total: '1250.00' }],
  ['INV-1002', { payee: 'Atelier Dubois', total: '89.90' }],
]);

const payInvoice = defineTool({
  name: 'pay_invoice',
  description: "Pay a supplier's invoice.",
  effect: 'destructive',
  direct: true,
  scopes: ['payments:write'],
  input: z.object({ invoiceId: z.string() }),
  // The caller only names an invoice. What is signed and paid comes from here.
  preview: ({ invoiceId }) => INVOICES.get(invoiceId) ?? outcome.failed('There is no such invoice.'),
  businessKey: ({ invoiceId }) => `pay:${invoiceId}`,
  amount: (_, { preview }) => ({ value: preview.total, currency: 'EUR' }),
  payee: (_, { preview }) => preview.payee,
  // In place of a bank, which would be sent `idempotencyKey` with the payment.
  run: (_, { idempotencyKey }) => outcome.ok({ transfer: `tr_${idempotencyKey.slice(0, 12)}` }),
});

const { WEBHOOK_SECRET: secret, WEBHOOK_PORT: port = '8701' } = process.env;

export default defineConfig({
  tools: [payInvoice],
  notify: secret ? webhook({ url: `http://127.0.0.1:${port}/`, secret }) : undefined,
});
