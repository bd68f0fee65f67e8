// What the recorded release ran, and what every later one must be able to carry on.
import { createPrivateKey, createPublicKey } from 'node:crypto';
import { defineTool, outcome, z } from 'countersign';
import { paymentDesk, puppet } from '../support/desk.js';

export const RECORDED = 'test/fixtures/recorded';

/** The same key on every run, because the recorded signatures must still verify. */
function approver(subject, byte) {
  const der = Buffer.concat([Buffer.from('302e020100300506032b657004220420', 'hex'), Buffer.alloc(32, byte)]);
  const key = createPrivateKey({ key: der, format: 'der', type: 'pkcs8' });
  const publicKey = createPublicKey(key).export({ type: 'spki', format: 'pem' });
  return { key, entry: { subject, publicKey, roles: ['approver', 'operator'], tenants: ['acme'] } };
}
export const [first, second] = [approver('first', 1), approver('second', 2)];

export const desk = paymentDesk();
for (const [id, quorum] of Object.entries({ paid: 1, parked: 2, cancelled: 1, long: 1, returned: 1 })) {
  desk.invoices.set(id, { total: '1250.00', account: 'DE-1', policy: { role: 'approver', quorum, expiresIn: '100y' } });
}

let polls = 0;
const input = z.object({ id: z.string() });
export const config = {
  tools: [
    desk.tool(),
    defineTool({
      name: 'poll',
      description: 'Poll.',
      effect: 'read',
      input,
      run: () => (polls++ ? 'ready' : outcome.pending()),
    }),
    defineTool({
      name: 'lose',
      description: 'Lose.',
      effect: 'write',
      input,
      businessKey: ({ id }) => id,
      run: () => Promise.reject(new Error('504')),
    }),
  ],
  agents: [puppet({ budget: { steps: 200 } })],
  approvers: [first.entry, second.entry],
};

const pay = (invoice) => ({ tool: 'pay', args: { invoice } });
const lose = (id) => ({ tool: 'lose', args: { id } });
export const steps = {
  paid: [{ tool: 'find_tools', args: { query: 'pay' } }, [{ tool: 'poll', args: { id: 'a' } }, pay('paid')]],
  parked: [pay('parked')],
  cancelled: [pay('cancelled')],
  aborted: [lose('lost')],
  // Long enough to continue as new before it asks.
  long: [...Array.from({ length: 90 }, (_, id) => ({ tool: 'poll', args: { id: String(id) } })), pay('long')],
  holder: [lose('held')],
  blocked: [lose('held')],
  returned: [pay('returned')],
};
