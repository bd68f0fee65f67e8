import { defineTool, outcome, type ToolDefinition, z } from 'countersign';
import type Stripe from 'stripe';
import { definite } from './stripe.js';

/** The task's input. The help desk names the ticket and the charge, and the model chooses only how much. */
export const Ticket = z.object({ ticketId: z.string(), chargeId: z.string() });

/** Stripe's smallest unit is not ISO 4217's in every currency. Check one before you add it. */
const CURRENCIES = ['eur', 'gbp', 'usd'];

const receipt = ({ id, amount, currency, status }: Stripe.Refund): object => ({ id, amount, currency, status });

/** Stripe has accepted the refund. The money has gone back, or will. */
const stands = ({ status }: Stripe.Refund): boolean =>
  ['succeeded', 'pending', 'requires_action'].includes(status ?? '');

/** Why a refund does not stand. A status that is new to this code throws, since it proves nothing. */
function whyFailed({ id, status, failure_reason: reason }: Stripe.Refund): string {
  const account = `The refund ${id} has the status ${status}`;
  if (status !== 'failed' && status !== 'canceled') throw new Error(account);
  return `${account}: ${reason ?? 'Stripe gave no reason'}.`;
}

/** A 200 says only that there is a refund. `ok` is for one that has settled. */
function outcomeOf(refund: Stripe.Refund): ReturnType<(typeof outcome)['ok' | 'accepted' | 'failed']> {
  if (refund.status === 'succeeded') return outcome.ok(receipt(refund));
  return stands(refund) ? outcome.accepted(receipt(refund)) : outcome.failed(whyFailed(refund));
}

/** The refund that was made under a key. A signed retry can make a second, and then one that stands counts. */
async function refundUnder(stripe: Stripe, charge: string, key: string): Promise<Stripe.Refund | undefined> {
  const refunds = await stripe.refunds.list({ charge, limit: 100 }).autoPagingToArray({ limit: 10_000 });
  const ours = refunds.filter(({ metadata }) => metadata?.countersign_key === key);
  return ours.find(stands) ?? ours[0];
}

export const refundCharge = (stripe: Stripe): ToolDefinition =>
  defineTool({
    name: 'refund_charge',
    description: "Refund all or part of the charge on this ticket to the customer's card.",
    effect: 'destructive',
    scopes: ['refunds:write'],
    input: z.object({ amount: z.int().positive().describe('In cents: 1250 is 12.50.') }),

    // What has been refunded so far is left out. It changes with each refund, which would void the other's signatures.
    preview: async ({ amount }, ctx) => {
      const { ticketId, chargeId } = Ticket.parse(ctx.input);
      const charge = await stripe.charges.retrieve(chargeId).catch(definite);
      if (!('id' in charge)) return charge;
      if (charge.metadata.tenant !== ctx.identity.tenant) return outcome.failed(`No such charge: '${chargeId}'`);
      if (!CURRENCIES.includes(charge.currency)) return outcome.failed(`Refunds in ${charge.currency} are manual.`);
      if (amount > charge.amount_captured) return outcome.failed(`Only ${charge.amount_captured} was charged.`);
      const { currency, amount_captured: charged, billing_details: customer } = charge;
      return { ticketId, chargeId, currency, charged, customer: customer.email ?? 'unknown' };
    },

    // The charge alone would forbid a second partial refund. With the amount, a model could refund twice by varying it.
    businessKey: (_, { preview }) => `refund:${preview.chargeId}:${preview.ticketId}`,
    amount: ({ amount }, { preview }) => ({ minor: amount, currency: preview.currency }),
    payee: (_, { preview }) => preview.customer,
    approval: { role: 'support-lead' },

    recovery: {
      resendWithin: '24h',
      // Stripe replays a 500 for as long as it keeps the key, so only the metadata can tell that the refund was made.
      lookup: async (_, { preview, idempotencyKey }) => {
        const refund = await refundUnder(stripe, preview.chargeId, idempotencyKey);
        if (refund && stands(refund)) return outcome.ok(receipt(refund));
        // Never notApplied(): Stripe may finish a request that answered 500 at any later time.
        return outcome.pending();
      },
    },

    // Even `succeeded` can become `failed`, when the card's bank sends the money back.
    settlement: {
      check: async (_, { preview, idempotencyKey }) => {
        const refund = await refundUnder(stripe, preview.chargeId, idempotencyKey);
        if (!refund) throw new Error('The charge has no refund with this key.');
        if (refund.status === 'succeeded') return outcome.ok(receipt(refund));
        return stands(refund) ? outcome.pending() : outcome.returned(whyFailed(refund));
      },
      expectWithin: '10d',
      watchFor: '45d',
    },

    run: async ({ amount }, { preview, idempotencyKey }) => {
      const refund = await stripe.refunds
        .create({ charge: preview.chargeId, amount, metadata: { countersign_key: idempotencyKey } }, { idempotencyKey })
        .catch(definite);
      if (!('id' in refund)) return refund;
      // A replayed answer shows the refund as it was at first.
      const isStale = refund.lastResponse.headers['idempotent-replayed'] === 'true';
      return outcomeOf(isStale ? await stripe.refunds.retrieve(refund.id) : refund);
    },
  });
