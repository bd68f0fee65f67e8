import { randomUUID } from 'node:crypto';
import { testApprover } from 'countersign/testing';
import { readPrivateKey } from '../../auth/approver-keys.js';
import { signDecision } from '../../auth/decision.js';
import { paymentDesk, puppet } from '../support/desk.js';
import { sharedStack } from '../support/stack.js';

export const [ann, ben] = ['ann', 'ben'].map((subject) => testApprover({ subject, tenants: ['acme'] }));
export const approvers = [ann.entry, ben.entry];

export const signed = (request, verdict = 'approve', { key } = ann) =>
  signDecision(request, { verdict }, readPrivateKey(key));

/** A request as any HTTP client would make it: `{ status, headers, body }`. */
export async function ask(url, token, path, { body, headers, ...more } = {}) {
  const response = await fetch(url + path, {
    method: body === undefined ? 'GET' : 'POST',
    headers: { ...(token && { authorization: `Bearer ${token}` }), 'content-type': 'application/json', ...headers },
    body: body?.constructor === Object ? JSON.stringify(body) : body,
    ...more,
  });
  return { status: response.status, headers: response.headers, body: await response.json() };
}

/** A worker that pays invoices, and a door before it. `more` adds to the worker's config. */
export async function openOffice(more = () => ({})) {
  const shared = await sharedStack();
  const { stack } = shared;
  const desk = paymentDesk();
  await stack.startWorker({ tools: [desk.tool()], agents: [puppet()], approvers, ...more(desk) });
  const url = await stack.serve({ approvers });
  /** What starts a task that pays a new invoice. */
  const payment = (facts, id = randomUUID()) => {
    const { id: invoice, pay } = desk.invoice(facts);
    return { paid: () => desk.paid(invoice), id, work: { agent: 'puppet', goal: 'Pay.', input: { steps: [pay] }, id } };
  };
  return { ...shared, desk, url, payment };
}
