import { defineTool, outcome, z } from 'countersign';
import { invoiceIn } from '../pdf.js';
import { erp } from '../sandbox/client.js';

export const GOAL = 'Match this invoice to its vendor, purchase order and goods receipt. Pay it, or flag it.';

/** Many local models take no PDF, and a task is never sent to its model without its files. */
const attaches = !process.env.COUNTERSIGN_MODEL_URL || Boolean(process.env.COUNTERSIGN_MODEL_READS_PDF);

// Code makes this list, so no model retypes an invoice, and a poisoned one reaches only its own child.
export const splitMailbox = defineTool({
  name: 'split_mailbox',
  description: 'Give each invoice in the mailbox to a clerk of its own.',
  effect: 'read',
  direct: true,
  scopes: ['erp:read'],
  input: z.object({}),
  run: async (_, ctx) => {
    const messages = await erp.find(ctx, 'mailbox', {});
    return outcome.delegate(
      messages.map(({ id, attachment }) => {
        const data = Buffer.from(attachment, 'base64');
        const files = attaches ? [{ name: `${id}.pdf`, data }] : [];
        return { id, agent: 'payables', goal: GOAL, input: invoiceIn(data), files };
      }),
    );
  },
});
