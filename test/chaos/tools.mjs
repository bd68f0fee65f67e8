// The tools of one version of the config.
import { defineTool, outcome, z } from 'countersign';
import { outcomeOf, paymentTool } from '../support/bank-tools.mjs';
import {
  centsOf,
  decimal,
  KEYS_LAST_MS,
  LATEST_RETURN_MS,
  LIAR,
  nameOf,
  SETTLE_MS,
  signersNeeded,
  TIMEOUT_MS,
  takesAmount,
} from './terms.mjs';

const terms = { timeout: `${TIMEOUT_MS}ms`, settle: `${SETTLE_MS}ms`, resendWithin: `${KEYS_LAST_MS}ms` };

export function toolsOf({ bankUrl, version }) {
  const ask = (path, signal) => fetch(`${bankUrl}/${path}`, { signal });
  const amountIn = ({ amount }) => (version === 0 ? Number(amount).toFixed(2) : decimal(amount));

  /** A recall is a payment into the account `INVOICE.recall`. */
  function tool(name, mode, { account = (invoice) => invoice, ...overrides } = {}) {
    const amountOf = (args, preview) => (takesAmount(name) ? amountIn(args) : preview.amount);
    const base = paymentTool({ ...terms, bankUrl, mode });
    const { lookup } = base.recovery;
    return defineTool({
      ...base,
      name: nameOf(version, name),
      input: base.input.extend(takesAmount(name) ? { amount: version === 0 ? z.string() : z.int() } : {}),
      breaker: 4,
      concurrency: 4,
      // With the reference in it, what a person signed can be held against the statement without the ledger.
      async preview(args, { idempotencyKey, signal }) {
        const facts = await (await ask(`invoices/${args.invoice}`, signal)).json();
        return { ...facts, amount: amountOf(args, facts), reference: idempotencyKey };
      },
      approval(_, { preview }) {
        const quorum = signersNeeded(version, centsOf(preview.amount));
        // A signed call of the renamed tool waits for its old name until its approval lapses.
        const expiresIn = nameOf(0, name) === nameOf(1, name) ? '10m' : '30s';
        return quorum > 0 ? { role: 'approver', quorum, expiresIn } : 'none';
      },
      recovery: {
        ...base.recovery,
        ...(lookup && { lookup: (args, ctx) => lookup({ invoice: account(args.invoice) }, ctx) }),
      },
      async run(args, { preview, idempotencyKey: reference, signal }) {
        const keyed = mode === 'resend' || mode === 'both';
        const order = {
          reference,
          tool: name,
          amount: amountOf(args, preview),
          account: preview.account,
          of: args.payment,
        };
        const answer = await outcomeOf(
          await fetch(`${bankUrl}/invoices/${account(args.invoice)}/payments`, {
            method: 'POST',
            headers: { reference, of: args.payment ?? '', ...(keyed && { 'idempotency-key': reference }) },
            body: JSON.stringify(order),
            signal,
          }),
        );
        return overrides.settlement && answer.status === 'ok' ? outcome.accepted(answer.data) : answer;
      },
      ...overrides,
    });
  }

  async function check(_, { idempotencyKey, signal }) {
    const response = await ask(`payments/${idempotencyKey}`, signal);
    if (!response.ok) throw new Error(`The bank said ${response.status}.`);
    const { status } = await response.json();
    if (status === 'returned') return outcome.returned('The account is closed.');
    return status === 'settled' ? outcome.ok({}) : outcome.pending();
  }
  const queue = version === 1 ? 'bank' : undefined;
  const wire = (wait) => ({
    // A change that leaves stored arguments their meaning, so that checks go on across it.
    input: z.object({
      invoice: z.string(),
      memo: z.string().optional(),
      ...(version === 1 && { urgent: z.boolean().optional() }),
    }),
    settlement: { check, wait, expectWithin: '1m', watchFor: `${LATEST_RETURN_MS + 1000}ms` },
    undo: { tool: 'recall', args: ({ invoice }, { idempotencyKey }) => ({ invoice, payment: idempotencyKey }) },
  });

  return {
    pay_none: tool('pay_none', 'none'),
    pay_resend: tool('pay_resend', 'resend'),
    pay_lookup: tool('pay_lookup', 'lookup'),
    pay_both: tool('pay_both', 'both', { queue, direct: true }),
    sepa: tool('sepa', 'lookup', { ...wire(false), queue, direct: true }),
    sepa_waiting: tool('sepa_waiting', 'both', wire(true)),
    recall: tool('recall', 'lookup', {
      account: (invoice) => `${invoice}.recall`,
      input: z.object({ invoice: z.string(), payment: z.string() }),
      businessKey: ({ payment }) => `recall:${payment}`,
      settlement: { check, expectWithin: '1m' },
    }),
    // It says that a resend is safe, and sends the bank no key.
    [LIAR]: tool(LIAR, 'none', { recovery: { settle: terms.settle, resendWithin: terms.resendWithin } }),
  };
}
