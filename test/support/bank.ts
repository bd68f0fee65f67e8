// A bank that counts what it pays, with the ledger of invoices beside it. It honours `Idempotency-Key` as Stripe does.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

// A behaviour stands between a request and the bank. It gets `handle`, the bank's own work, and returns the reply.
export const works = (handle) => handle();
export const answers = (status, body) => () => ({ status, body });
export const lostRequest = answers(504);
export const lostAnswer = (handle) => handle().then(lostRequest);
/** The bank fails on its own side, and repeats that 500 for as long as it keeps the key. */
export const cached500 =
  ({ commits }) =>
  (handle) =>
    handle({ commits, failure: 500 });

const HOLDS = {
  /** On the network: the bank has not seen it. */
  request: (handle, wait) => wait().then(() => handle()),
  /** Inside the bank, where a second use of the key meets a 409. */
  commit: (handle, wait) => handle({ wait }),
  answer: (handle, wait) => handle().then((reply) => wait().then(() => reply)),
  /** The caller gets a 504 at once, and the request lands later. */
  landing: (handle, wait) => {
    void wait().then(() => handle());
    return lostRequest();
  },
};

/** A behaviour that stops requests at a point of `HOLDS` until `open()`. `reached` resolves when one is there. */
export function hold(point) {
  let arrive = () => {};
  let open = () => {};
  const reached = new Promise((resolve) => {
    arrive = resolve;
  });
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  const wait = () => {
    arrive();
    return opened;
  };
  return Object.assign((handle) => HOLDS[point](handle, wait), { reached, open });
}

class Invoice {
  /** What was paid. */
  payments = [];
  /** Every request that was sent, by kind, with the status of its reply once it has one. */
  requests = { read: [], pay: [], lookup: [] };
  keys = new Map();
  scripts = { read: [works], pay: [works], lookup: [works] };

  constructor({ id = randomUUID(), ...facts }) {
    this.id = id;
    this.facts = { invoice: id, amount: '100.00', currency: 'EUR', account: 'DE01', ...facts };
  }

  /** Sets how requests of one kind are met, in order. The last behaviour repeats. */
  on(kind, ...behaviours) {
    this.scripts[kind] = behaviours;
    return this;
  }

  async serve(kind, request, handle) {
    const script = this.scripts[kind];
    this.requests[kind].push(request);
    const reply = await (script.length > 1 ? script.shift() : script[0])(handle);
    request.status = reply.status;
    return reply;
  }
}

/**
 * `GET /invoices/ID` gives the facts. `POST /invoices/ID/payments` pays, and takes a `reference` by which
 * `GET /invoices/ID/payments/REFERENCE` finds the payment. `GET /statement` lists every payment.
 * `front` meets each request first, and may answer in the bank's place. `onPayment` hears of each commit.
 */
export async function startBank({ keysLastMs = 86_400_000, front = (_) => undefined, onPayment = (_) => {} } = {}) {
  const invoices = new Map();
  const statement = [];

  async function pay(invoice, key, order, { wait, commits = true, failure } = {}) {
    const known = invoice.keys.get(key);
    if (known && Date.now() < known.expiresAt) {
      return known.order === JSON.stringify(order) ? (known.reply ?? { status: 409 }) : { status: 400 };
    }
    const use = { order: JSON.stringify(order), expiresAt: Date.now() + keysLastMs, reply: undefined };
    if (key) invoice.keys.set(key, use);
    await wait?.();
    const payment = { ...order, id: `payment-${statement.length + 1}`, invoice: invoice.id };
    if (commits) {
      for (const list of [statement, invoice.payments]) list.push(payment);
      onPayment(payment);
    }
    use.reply = failure ? { status: failure } : { status: 201, body: payment };
    return use.reply;
  }

  async function route(request) {
    const early = front(request);
    if (early) return early;
    if (request.url === '/statement') return { status: 200, body: statement };
    const [, , id, payments, reference] = request.url.split('/');
    const invoice = invoices.get(id);
    const found = async (body) => ({ status: body ? 200 : 404, body });
    if (!invoice) return found(undefined);
    if (!payments) return invoice.serve('read', {}, () => found(invoice.facts));
    if (reference) {
      return invoice.serve('lookup', {}, () => found(invoice.payments.find((paid) => paid.reference === reference)));
    }
    const order = await json(request);
    return invoice.serve('pay', { ...order }, (how) => pay(invoice, request.headers['idempotency-key'], order, how));
  }

  const server = createServer(async (request, response) => {
    const { status, body = {} } = await route(request).catch(answers(500));
    // A connection that is kept could be closed just as it is used again, which is a fault that no test asked for.
    response.writeHead(status, { 'content-type': 'application/json', connection: 'close' }).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    url: `http://127.0.0.1:${server.address().port}`,
    /** Adds an invoice, by default of 100.00 EUR. */
    invoice(facts = {}) {
      const invoice = new Invoice(facts);
      invoices.set(invoice.id, invoice);
      return invoice;
    },
    async stop() {
      server.close();
      server.closeAllConnections();
      await once(server, 'close');
    },
  };
}
