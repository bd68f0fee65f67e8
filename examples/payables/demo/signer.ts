import type { Client, OpenRequest } from 'countersign';
import { money } from '../invoice.js';
import type { PaymentOrder } from '../sandbox/server.js';
import { ask, interactive, say } from './terminal.js';

export type Sign = (request: OpenRequest) => Promise<void>;

/** Plays the treasury desk. In production that is `countersign approve`, with a key that only the approver holds. */
export function signer(client: Pick<Client, 'decide'>, key: string): Sign {
  let signsAll = !interactive;
  const rejected = new Set<OpenRequest['businessKey']>();

  async function approves({ businessKey }: OpenRequest): Promise<boolean> {
    // A rejection ends one request, and a reminder for the same invoice has another.
    if (rejected.has(businessKey)) {
      say('sign', 'You rejected this invoice, so this copy is rejected too.', 'cyan');
      return false;
    }
    while (!signsAll) {
      const answer = (await ask('Sign it? [y]es, [n]o, [a]ll:')) ?? 'no';
      if (/^y(es)?$/.test(answer)) return true;
      if (/^no?$/.test(answer)) return false;
      signsAll = /^a(ll)?$/.test(answer);
    }
    return true;
  }

  return async (request) => {
    const payment = request.preview as PaymentOrder;
    say('sign', `${payment.reference}: ${money(payment)} to ${payment.payee}, account ${payment.account}`, 'cyan');
    const verdict = (await approves(request)) ? 'approve' : 'reject';
    if (verdict === 'reject') rejected.add(request.businessKey);
    const receipt = await client.decide({ request, key, verdict });
    if (!receipt.counted && !receipt.closed) throw new Error(receipt.message);
  };
}
