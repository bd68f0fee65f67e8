import { defineTool, outcome, z } from 'countersign';
import { Invoice } from '../invoice.js';
import { erp } from '../sandbox/client.js';

export const flagInvoice = defineTool({
  name: 'flag_invoice',
  description: 'Flag a supplier invoice for review by a person, when it does not match or cannot be paid.',
  examples: ['put a bill on hold', 'report a mismatch or a duplicate'],
  effect: 'write',
  scopes: ['payables:write'],
  input: z.object({ reason: z.string().min(1).max(1000) }),
  businessKey: (_, ctx) => `flag:${ctx.taskId}`,
  recovery: { resendWithin: '24h' },
  run: async ({ reason }, ctx) => {
    const { number, vendor } = Invoice.parse(ctx.input);
    return outcome.ok(await erp.add(ctx, 'flags', { invoiceNumber: number, vendor, reason }));
  },
});
