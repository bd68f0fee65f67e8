// Stand-ins for two approvers, who are operators too. They work from the inbox and the bank, and never see the ledger.
import { setTimeout as sleep } from 'node:timers/promises';
import { centsOf, FRAUD_ACCOUNT } from './terms.mjs';

/** Each decision polls for its receipt, and too many of those would starve the workers that give them. */
const MOST_IN_HAND = 10;

/** Signs until `signal` aborts. What an outage interrupts is still in the inbox afterwards. */
export async function staffInbox({ client, people, bank }, invoices, { signatures }, signal) {
  const secondThoughts = new Set();
  /** For each effect, the one request on which they are ready to have it sent again. */
  const retries = new Map();

  /** Noted before it is sent, since it may count though no receipt comes. */
  async function sign(request, person, choice) {
    const { id, openedAt, kind, preview } = request;
    const by = person.entry.subject;
    const signature = { request: `${id} of ${openedAt}`, kind, preview, verdict: choice.verdict, by, at: Date.now() };
    signatures.push(signature);
    const receipt = await client.decide({ request, key: person.key, ...choice });
    return Object.assign(signature, receipt);
  }

  function nextSigner({ signatures: given }, verdict) {
    const hasSigned = ({ entry }) => given.some((each) => each.subject === entry.subject && each.verdict === verdict);
    return people.find((person) => !hasSigned(person)) ?? people[0];
  }
  const decide = (request, choice) => sign(request, nextSigner(request, choice.verdict), choice);

  async function approval(request) {
    const { preview, policy, signatures: given } = request;
    const { id, cents, rejectAfterMs } = invoices.get(preview.invoice);
    if (preview.account === FRAUD_ACCOUNT || centsOf(preview.amount) !== cents)
      return decide(request, { verdict: 'reject' });
    const isLast = given.length + 1 >= policy.approve[0].quorum;
    if (rejectAfterMs === undefined || !isLast || secondThoughts.has(id))
      return decide(request, { verdict: 'approve' });
    secondThoughts.add(id);
    const regret = sleep(rejectAfterMs).then(() =>
      sign(request, people[1], { verdict: 'reject', reason: 'Second thoughts.' }),
    );
    return Promise.all([decide(request, { verdict: 'approve' }), regret]);
  }

  async function doubt(request) {
    const { id, detail, notBefore, policy } = request;
    const [key] = detail.match(/[\da-f]{64}/);
    const quiet = Date.now() > Date.parse(notBefore);
    const result = await bank.ask(`payments/${key}`);
    if (result) return decide(request, { verdict: 'applied', result });
    if (!quiet) return;
    if (!retries.has(key)) retries.set(key, policy.retry && key < '8' ? id : undefined);
    if (retries.get(key) !== id || !policy.retry) return decide(request, { verdict: 'not_applied' });
    const { message } = await decide(request, { verdict: 'retry' });
    if (message.includes('was stopped')) retries.set(key, undefined);
  }

  async function release(request) {
    const [key] = request.detail.match(/[\da-f]{64}/);
    const { back } = await bank.ask(`payments/${key}`);
    return decide(request, { verdict: back.length > 0 ? 'approve' : 'reject' });
  }

  const desks = { approval, unknown_outcome: doubt, release };
  const inHand = new Set();
  while (!signal.aborted) {
    const inbox = await client.pending().catch(() => []);
    // A doubt that may yet land comes last, so that it cannot crowd out what can be signed now.
    const isEarly = ({ notBefore }) => Date.parse(notBefore) > Date.now();
    for (const request of inbox.toSorted((a, b) => isEarly(a) - isEarly(b))) {
      if (inHand.size >= MOST_IN_HAND || inHand.has(request.id) || !desks[request.kind]) continue;
      inHand.add(request.id);
      const putDown = () => inHand.delete(request.id);
      desks[request.kind](request).then(putDown, putDown);
    }
    await sleep(500);
  }
}
