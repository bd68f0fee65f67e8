import { scriptedModel } from 'countersign/testing';
import { MODES, paymentTool } from '../support/bank-tools.mjs';
import { KEYS_LAST_MS, LIAR, SETTLE_MS, TIMEOUT_MS } from './terms.mjs';

/** Makes its planned calls whatever it is told, then asks for its invoice until it hears that this has been paid. */
const model = scriptedModel(({ input: { owes, tool, calls }, step, results }) => {
  const paid = results.some(({ args, status }) => args.invoice === owes && ['ok', 'conflict'].includes(status));
  return calls[step - 1] ?? (paid ? 'Paid.' : { tool, args: { invoice: owes } });
});

export default function configure({ bankUrl, approvers }) {
  const terms = { bankUrl, timeout: `${TIMEOUT_MS}ms`, settle: `${SETTLE_MS}ms`, resendWithin: `${KEYS_LAST_MS}ms` };
  const { settle, resendWithin } = terms;
  const tools = [
    ...MODES.map((mode) => paymentTool({ ...terms, mode })),
    // It says that a resend is safe, and sends the bank no key.
    paymentTool({ ...terms, mode: 'none', name: LIAR, recovery: { settle, resendWithin } }),
  ];
  const agents = tools.map(({ name }) => ({ name, instructions: 'Pay.', model, tools: [name], maxRepeats: 20 }));
  // Never reached, but every claim takes its lock.
  const limits = [{ currency: 'EUR', max: '1000000000.00', per: '24h' }];
  return { tools, agents, approvers, limits };
}
