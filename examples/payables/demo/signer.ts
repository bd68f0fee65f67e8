import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, OpenRequest } from 'countersign';
import { money } from '../invoice.js';
import type { PaymentOrder } from '../sandbox/bank.js';
import { ask, interactive, say } from './terminal.js';

export type Sign = (request: OpenRequest) => Promise<void>;

/** No typed answer has a capital letter. */
const IN_THE_INBOX = 'Decided in the inbox.';

/** Plays the treasury desk and the CFO. In production that is the inbox or `countersign approve`, and each holds their own key. */
export function signer(client: Pick<Client, 'decide' | 'pending'>, treasuryKey: string, cfoKey: string): Sign {
  let signsAll = !interactive;
  const rejected = new Set<OpenRequest['businessKey']>();

  /** Asks in the terminal, until the request is signed in the inbox. */
  async function answerTo({ id, batch }: OpenRequest): Promise<string> {
    const moot = new AbortController();
    const isUnsigned = async (): Promise<boolean> =>
      (await client.pending({ batch: batch ?? undefined })).some(
        (open) => open.id === id && open.signatures.length === 0,
      );
    if (!(await isUnsigned())) return IN_THE_INBOX;
    const asking = ask('Sign it? [y]es, [n]o, [a]ll:', moot.signal).then((answer) => answer ?? 'no');
    for (;;) {
      const answer = await Promise.race([asking, sleep(500)]);
      if (answer !== undefined) return answer;
      if (!(await isUnsigned())) break;
    }
    moot.abort();
    await asking;
    return IN_THE_INBOX;
  }

  async function approves(request: OpenRequest): Promise<boolean | typeof IN_THE_INBOX> {
    const { businessKey, warnings } = request;
    // A rejection ends one request, and a reminder for the same invoice has another.
    if (rejected.has(businessKey)) {
      say('sign', 'You rejected this invoice, so this copy is rejected too.', 'cyan');
      return false;
    }
    // As in a batch, "all" does not cover a warning.
    while (!signsAll || (warnings && interactive)) {
      const answer = await answerTo(request);
      if (answer === IN_THE_INBOX) return answer;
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
    const approved = await approves(request);
    if (approved === IN_THE_INBOX) {
      say('sign', approved, 'cyan');
      if (needsCfo) await client.decide({ request, key: cfoKey, verdict: 'approve' });
      return;
    }
    const verdict = approved ? 'approve' : 'reject';
    if (verdict === 'reject') rejected.add(request.businessKey);
    for (const key of needsCfo ? [treasuryKey, cfoKey] : [treasuryKey]) {
      const receipt = await client.decide({ request, key, verdict });
      if (receipt.closed) return;
      if (!receipt.counted && !receipt.message.includes('already signed')) throw new Error(receipt.message);
    }
  };
}
