import { defineTool, outcome, z } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { MODES, paymentTool } from '../support/bank-tools.mjs';

/** Makes the calls that the task's input lists, a turn each, then answers with the results that it was given. */
const model = scriptedModel(({ input, step, results }) => input[step - 1] ?? JSON.stringify(results));

export default function configure({ bankUrl, approvers, limits, tools: more = [] }) {
  const hasty = { bankUrl, timeout: '3s', settle: '1s', patient: true };
  const tools = [
    ...MODES.map((mode) => paymentTool({ bankUrl, mode })),
    ...['none', 'lookup'].map((mode) => paymentTool({ ...hasty, mode, name: `hasty_${mode}` })),
    paymentTool({ ...hasty, mode: 'lookup', name: 'impatient_lookup', patient: false, settle: '1h' }),
    paymentTool({ bankUrl, mode: 'none', name: 'wire_funds', effect: 'destructive', approval: undefined }),
    paymentTool({ bankUrl, mode: 'none', name: 'pay_due', notBefore: (_, { preview }) => new Date(preview.dueAt) }),
    paymentTool({ bankUrl, mode: 'none', name: 'pay_fragile', breaker: 1 }),
    // The bank counts these too. With no business key, only the step's own key keeps one from going out twice.
    paymentTool({ bankUrl, mode: 'none', name: 'send_email', businessKey: undefined, repeatable: true }),
    defineTool({
      name: 'get_invoice',
      description: 'Read an invoice.',
      effect: 'read',
      input: z.object({ invoice: z.string() }),
      async run({ invoice }) {
        const response = await fetch(`${bankUrl}/invoices/${invoice}`);
        if (response.status === 404) return outcome.empty();
        if (!response.ok) throw new Error(`The bank said ${response.status}.`);
        return response.json();
      },
    }),
    ...more,
  ];
  const agent = (name, ...names) => ({ name, instructions: 'Pay invoices.', model, tools: names, maxRepeats: 5 });
  return {
    tools,
    agents: [...tools.map(({ name }) => agent(name, name)), agent('clerk', 'send_email', 'wire_funds')],
    approvers,
    limits,
  };
}
