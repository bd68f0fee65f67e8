// Plain JavaScript, so that a worker process loads it with no compiler.
import { defineTool, outcome, z } from 'countersign';

export const MODES = ['none', 'resend', 'lookup', 'both'];

export async function outcomeOf(response) {
  const body = await response.json();
  if (response.ok) return outcome.ok(body);
  if (response.status === 400 || response.status === 404) return outcome.failed(`The bank said ${response.status}.`);
  if (response.status === 401) return outcome.authError('The bank said 401.');
  if (response.status === 429) return outcome.rateLimited(body);
  throw new Error(`The bank said ${response.status}.`);
}

/**
 * Pays an invoice of the test bank. Only the modes `resend` and `both` send a key, so in the others the bank pays
 * every request that reaches it. An invoice with `gated: true` needs an approver. `tool` overrides any field.
 */
export function paymentTool({ bankUrl, mode, resendWithin = '24h', settle, patient = false, ...tool }) {
  const keyed = mode === 'resend' || mode === 'both';
  const lookup = async ({ invoice }, { idempotencyKey, signal }) => {
    const response = await fetch(`${bankUrl}/invoices/${invoice}/payments/${idempotencyKey}`, { signal });
    return response.status === 404 ? outcome.notApplied() : outcomeOf(response);
  };
  return defineTool({
    name: `pay_${mode}`,
    description: 'Pay an invoice.',
    effect: 'write',
    input: z.object({ invoice: z.string(), memo: z.string().optional() }),
    timeout: '2m',
    preview: async ({ invoice }, { signal }) => outcomeOf(await fetch(`${bankUrl}/invoices/${invoice}`, { signal })),
    businessKey: ({ invoice }) => `pay:${invoice}`,
    amount: (_, { preview }) => ({ value: preview.amount, currency: preview.currency }),
    approval: (_, { preview }) => (preview.gated ? { role: 'approver' } : 'none'),
    recovery: { settle, ...(keyed && { resendWithin }), ...((mode === 'lookup' || mode === 'both') && { lookup }) },
    run: async ({ invoice }, { preview: { amount, currency, account }, idempotencyKey, signal }) =>
      outcomeOf(
        await fetch(`${bankUrl}/invoices/${invoice}/payments`, {
          method: 'POST',
          headers: keyed ? { 'idempotency-key': idempotencyKey } : {},
          body: JSON.stringify({ reference: idempotencyKey, amount, currency, account }),
          // A patient handler ignores its timeout, and so can report a success long after it.
          signal: patient ? undefined : signal,
        }),
      ),
    ...tool,
  });
}
