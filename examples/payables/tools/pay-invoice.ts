import { defineTool, outcome, z } from 'countersign';
import { hasNumber, Invoice, money, normalise } from '../invoice.js';
import { threeWayMatch } from '../match.js';
import { bank, erp } from '../sandbox/client.js';

export const payInvoice = defineTool({
  name: 'pay_invoice',
  description: 'Pay a supplier invoice from the operating account.',
  examples: ['settle the bill from a vendor'],
  effect: 'destructive',
  scopes: ['payables:write'],
  input: z.object({ invoiceNumber: z.string(), purchaseOrder: z.string() }),

  // The model only proposes. Whether to pay, whom and how much is decided here, from the task's input and the ERP.
  preview: async (args, ctx) => {
    const invoice = Invoice.parse(ctx.input);
    if (args.invoiceNumber !== invoice.number || args.purchaseOrder !== invoice.purchaseOrder) {
      return outcome.failed(`This task may pay only invoice ${invoice.number} on order ${invoice.purchaseOrder}.`);
    }

    const [[vendor], [order], [receipt], billed] = await Promise.all([
      erp.find(ctx, 'vendors', { name: invoice.vendor }),
      erp.find(ctx, 'purchase-orders', { id: invoice.purchaseOrder }),
      erp.find(ctx, 'goods-receipts', { purchaseOrder: invoice.purchaseOrder }),
      erp.find(ctx, 'invoices', { vendor: invoice.vendor, purchaseOrder: invoice.purchaseOrder }),
    ]);
    const match = threeWayMatch(invoice, { vendor, order, receipt });
    if (!match.matches) return outcome.failed(match.reason);

    // A new number would make a new business key, so an order belongs to the first invoice that bills it in full.
    const first = billed.find((other) => hasNumber(other) && money(other) === money(invoice));
    if (first && normalise(first.number) !== normalise(invoice.number)) {
      return outcome.failed(`${match.order.id} is already billed by ${first.number}.`);
    }

    const { id: vendorId, name: payee, account } = match.vendor;
    const { amount, currency, number: reference } = invoice;
    return { vendorId, payee, account, amount, currency, reference, dueAt: match.order.dueAt ?? null };
  },

  businessKey: (_, { preview }) => `pay:${preview.vendorId}:${normalise(preview.reference)}`,
  amount: (_, { preview }) => ({ value: preview.amount, currency: preview.currency }),
  // A changed account is how invoice fraud looks. The ledger notices one, and no batch signs it.
  payee: (_, { preview }) => ({ id: preview.vendorId, name: preview.payee, account: preview.account }),
  approval: { role: 'treasury' },
  // The CFO may sign bounds once, inside which a payment needs nobody.
  mandate: { role: 'cfo' },
  notBefore: (_, { preview }) => (preview.dueAt ? new Date(preview.dueAt) : undefined),

  // A 504 throws, which makes the outcome unknown. The bank honours a key for a day, so sending it again is safe.
  recovery: { resendWithin: '24h' },
  run: async (_, ctx) => outcome.accepted(await bank.transfer(ctx, ctx.preview)),

  // By the reference, and not by `ctx.result`: that is null if a person had to say that the transfer was made.
  settlement: {
    check: async (_, ctx) => {
      const { status, returnReason } = await bank.find(ctx, ctx.reference);
      if (status === 'returned') return outcome.returned(returnReason ?? 'The bank gave no reason.');
      return status === 'settled' ? outcome.ok() : outcome.pending();
    },
    expectWithin: '3d',
    watchFor: '60d',
  },
});
