// Charges and refunds with the idempotency that Stripe documents for its v1 API.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

export const API_KEY = 'sk_test_local';

const error = (status, type, message, code?) => ({ status, body: { error: { type, message, code } } });

/** What can go wrong with one request for a refund. */
export type Fault =
  | 'rate limit'
  | 'revoked key'
  | 'hang up before'
  | 'hang up after'
  | '500 before'
  | '500 after'
  | 'hang up during'
  | 'held for approval';

export async function startStripe() {
  const charges = new Map();
  const stored = new Map();

  function createRefund(charge, form) {
    const amount = Number(form.get('amount'));
    const left = charge.amount_captured - charge.refunds.reduce((sum, refund) => sum + refund.amount, 0);
    if (amount > left) return error(400, 'invalid_request_error', `Only ${left} is left to refund.`);
    const id = `re_${charge.id}_${charge.refunds.length + 1}`;
    const metadata = { countersign_key: form.get('metadata[countersign_key]') };
    const refund = { id, object: 'refund', amount, currency: charge.currency, status: charge.refundStatus, metadata };
    charge.refunds.push(refund);
    return { status: 200, body: { ...refund } };
  }

  async function post(key, raw, socket) {
    const form = new URLSearchParams(raw);
    const charge = charges.get(form.get('charge'));
    const fault: Fault | undefined = charge.faults.shift();
    charge.keys.push(key);
    // These come before the idempotency layer: they are not stored, and they hide what is.
    if (fault === 'rate limit') return error(429, 'invalid_request_error', 'Too many requests.', 'rate_limit');
    if (fault === 'revoked key') return error(401, 'invalid_request_error', `Invalid API key: ${API_KEY}`);
    if (fault === 'hang up before') return undefined;

    const first = stored.get(key);
    if (first && first.raw !== raw) return error(400, 'idempotency_error', 'The key was used with other parameters.');
    if (first?.reply) return { ...first.reply, headers: { 'idempotent-replayed': 'true' } };
    if (first) return error(409, 'invalid_request_error', 'The key is in use.', 'idempotency_key_in_use');

    if (fault === 'held for approval') {
      stored.set(key, { raw, reply: error(403, 'invalid_request_error', 'Needs approval.', 'approval_required') });
      return stored.get(key).reply;
    }
    stored.set(key, { raw });
    if (fault === 'hang up during') {
      socket.destroy();
      await new Promise((resolve) => Object.assign(charge, { finish: resolve }));
    }
    const result = fault === '500 before' ? undefined : createRefund(charge, form);
    const reply = fault?.startsWith('500') ? error(500, 'api_error', 'Something went wrong.') : result;
    stored.set(key, { raw, reply });
    return fault === 'hang up after' ? undefined : reply;
  }

  async function route(request) {
    if (request.headers.authorization !== `Bearer ${API_KEY}`) return error(401, 'invalid_request_error', 'Bad key.');
    if (request.method === 'POST') return post(request.headers['idempotency-key'], await text(request), request.socket);
    const { pathname, searchParams } = new URL(request.url, 'http://stripe');
    const id = searchParams.get('charge') ?? pathname.split('/').at(-1);
    const refund = [...charges.values()].flatMap(({ refunds }) => refunds).find((each) => each.id === id);
    if (refund) return { status: 200, body: refund };
    if (!charges.has(id)) return error(404, 'invalid_request_error', `No such charge: '${id}'`, 'resource_missing');
    const { refunds, faults, keys, ...charge } = charges.get(id);
    return {
      status: 200,
      body: pathname === '/v1/refunds' ? { object: 'list', data: refunds, has_more: false } : charge,
    };
  }

  const server = createServer(async (request, response) => {
    const reply = await route(request);
    if (reply)
      response
        .writeHead(reply.status, { 'content-type': 'application/json', ...reply.headers })
        .end(JSON.stringify(reply.body));
    else request.socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    address: { host: '127.0.0.1', port: server.address().port, protocol: 'http' as const },
    /** A charge of 100.00 EUR. `keys` has the idempotency key of each request for a refund of it. */
    charge(tenant, faults: Fault[] = []) {
      const id = `ch_${charges.size + 1}`;
      const facts = { amount_captured: 10_000, currency: 'eur', billing_details: { email: 'customer@example.com' } };
      charges.set(id, { id, ...facts, metadata: { tenant }, faults, refundStatus: 'succeeded', refunds: [], keys: [] });
      return charges.get(id);
    },
    stop: () => server.close().closeAllConnections(),
  };
}
