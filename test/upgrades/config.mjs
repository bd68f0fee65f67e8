// One config for an older release's workers and for today's.
import { defineAgent } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { paymentTool } from '../support/bank-tools.mjs';

export default ({ bankUrl, approvers }) => ({
  approvers,
  // The bank gets no idempotency key, so it pays every request that reaches it.
  tools: [
    paymentTool({
      bankUrl,
      mode: 'none',
      approval: (_, { preview: { quorum } }) => (quorum ? { role: 'approver', quorum } : 'none'),
    }),
    paymentTool({ bankUrl, mode: 'lookup' }),
    paymentTool({ bankUrl, mode: 'none', name: 'pay_frozen' }),
  ],
  agents: [
    defineAgent({
      name: 'payer',
      instructions: 'Pay the invoice.',
      model: scriptedModel(({ input: { tool, invoice }, step }) =>
        step === 1 ? { tool, args: { invoice } } : 'Done.',
      ),
    }),
  ],
});
