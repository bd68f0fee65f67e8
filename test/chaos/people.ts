// A stand-in for the approver and the operator. It works from the inbox and the bank, and never sees the ledger.
import { setTimeout as sleep } from 'node:timers/promises';
import { FRAUD_ACCOUNT } from './terms.mjs';

async function choiceFor({ kind, args, preview, detail, notBefore }, bankUrl) {
  if (kind === 'approval') return { verdict: preview.account === FRAUD_ACCOUNT ? 'reject' : 'approve' };
  if (kind !== 'unknown_outcome') return undefined;
  const [key] = detail.match(/[\da-f]{64}/);
  const quiet = Date.now() > Date.parse(notBefore);
  const response = await fetch(`${bankUrl}/invoices/${args.invoice}/payments/${key}`);
  const result = await response.json();
  if (response.ok) return { verdict: 'applied', result };
  if (response.status === 404 && quiet) return { verdict: key < '8' ? 'retry' : 'not_applied' };
  return undefined;
}

/** Signs until `signal` aborts. What an outage interrupts is still in the inbox afterwards. */
export async function staffInbox({ client, key, bankUrl, signal }) {
  const inHand = new Set();
  const answer = async (request) => {
    const choice = await choiceFor(request, bankUrl);
    if (choice) await client.decide({ request, key, ...choice });
  };
  while (!signal.aborted) {
    for (const request of await client.pending().catch(() => [])) {
      if (inHand.has(request.id)) continue;
      inHand.add(request.id);
      const putDown = () => inHand.delete(request.id);
      answer(request).then(putDown, putDown);
    }
    await sleep(500);
  }
}
