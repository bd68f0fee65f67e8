import type { Client, OpenRequest } from 'countersign';
import { money } from '../invoice.js';
import type { PaymentOrder } from '../sandbox/bank.js';
import { ask, interactive, say } from './terminal.js';

export type Sign = (request: OpenRequest) => Promise<void>;

/** Plays the treasury desk and the CFO. In production that is `countersign approve`, and each holds their own key. */
export function signer(client: Pick<Client, 'decide'>, treasuryKey: string, cfoKey: string): Sign {
  let signsAll = !interactive;
  const rejected = new Set<OpenRequest['businessKey']>();

  async function approves({ businessKey, warnings }: OpenRequest): Promise<boolean> {
    // A rejection ends one request, and a reminder for the same invoice has another.
    if (rejected.has(businessKey)) {
      say('sign', 'You rejected this invoice, so this copy is rejected too.', 'cyan');
      return false;
    }
    // As in a batch, "all" does not cover a warning.
    while (!signsAll || (warnings && interactive)) {
      const answer = (await ask('Sign it? [y]es, [n]o, [a]ll:')) ?? 'no';
      if (/^y(es)?$/.test(answer)) return true;
      if (/^no?$/.test(answer)) return false;
      if (!/^a(ll)?$/.test(answer)) continue;
      signsAll = true;
      break;
    }
    return true;
  }

  return async (request) => {
    const payment = request.preview as PaymentOrder;
    say('sign', `${payment.reference}: ${money(payment)} to ${payment.payee}, account ${payment.account}`, 'cyan');
    for (const warning of request.warnings ?? []) say('warning', warning, 'yellow');
    const needsCfo = request.policy.approve?.some(({ role }) => role === 'cfo');
    if (needsCfo) say('sign', `The CFO signs too. ${request.detail}`, 'cyan');
    const verdict = (await approves(request)) ? 'approve' : 'reject';
    if (verdict === 'reject') rejected.add(request.businessKey);
    for (const key of needsCfo ? [treasuryKey, cfoKey] : [treasuryKey]) {
      const receipt = await client.decide({ request, key, verdict });
      if (receipt.closed) return;
      if (!receipt.counted) throw new Error(receipt.message);
    }
  };
}
