// The bank's own process. It is sent the invoices, and answers with its URL. To the tests' bank it adds time:
// payments settle late and come back, and the bank goes down.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { answers, lostAnswer, lostRequest, startBank, works } from '../support/bank.js';
import { centsOf, decimal, KEYS_LAST_MS, WIRES } from './terms.mjs';

const BEHAVIOURS = {
  lostRequest: () => lostRequest,
  lostAnswer: () => lostAnswer,
  rateLimit: () => answers(429),
  slowCommit: (ms) => (handle) => handle({ wait: () => sleep(ms) }),
  slowAnswer: (ms) => (handle) => handle().then((reply) => sleep(ms, reply)),
  lateCommit: (ms) => (handle) => {
    void sleep(ms).then(() => handle());
    return lostRequest();
  },
};

process.on('disconnect', () => process.exit());
// A run that is interrupted still reads the books.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => {});
const [planned] = await once(process, 'message');
const invoices = new Map(planned.map((invoice) => [invoice.id, invoice]));

/** A line is a `payment`, or money that came back `of` one: a `return`, a `recall` or a `refund`. */
const statement = [];
/** Every order that arrived, whatever became of it. */
const arrivals = [];
let returnsDue = 0;
let downUntil = 0;

const book = (line) => statement.push({ ...line, at: Date.now() });
const sendBack = (kind, { invoice, cents, reference }) => book({ kind, invoice, cents, of: reference });
const backOf = (reference) => statement.filter(({ of }) => of === reference).map(({ kind }) => kind);

function onPayment({ invoice: payee, amount, reference, tool, account, of }) {
  const [invoice] = payee.split('.');
  const line = { kind: of ? 'recall' : 'payment', invoice, cents: centsOf(amount), reference, tool, account, of };
  const isFirst = !statement.some((earlier) => earlier.invoice === invoice);
  book(line);
  const { returnAfterMs } = invoices.get(invoice);
  if (!isFirst || !returnAfterMs || !WIRES.includes(tool)) return;
  returnsDue++;
  // Also if it has been recalled by then.
  setTimeout(() => {
    sendBack('return', line);
    returnsDue--;
  }, returnAfterMs);
}

function standing(line) {
  const back = backOf(line.reference);
  const settled = Date.now() > line.at + invoices.get(line.invoice).settleAfterMs;
  if (back.includes('return')) return { ...line, back, status: 'returned' };
  return { ...line, back, status: settled ? 'settled' : 'pending' };
}

function front({ url, method, headers }) {
  const [, part, id] = url.split('/');
  const reply = (body) => ({ status: body ? 200 : 404, body });
  if (part === 'books') return reply({ statement, arrivals, returnsDue });
  if (part === 'outage') {
    downUntil = Date.now() + Number(id);
    return reply({});
  }
  if (headers.reference) arrivals.push({ reference: headers.reference, at: Date.now() });
  // An invoice's facts are the company's own, so calls get as far as the send.
  if (part === 'invoices' && !url.includes('/payments')) return undefined;
  if (Date.now() < downUntil) return { status: 503 };

  if (part === 'paid')
    return reply(statement.filter((line) => line.kind === 'payment' && line.invoice === id).map(standing));
  if (part === 'payments') {
    const line = statement.find(({ reference }) => reference === id);
    if (line && method === 'DELETE' && backOf(id).length === 0) sendBack('refund', line);
    return reply(line && standing(line));
  }
  const tooLate = headers.of && backOf(headers.of).includes('return');
  return tooLate && !invoices.get(id.split('.')[0]).careless ? { status: 400 } : undefined;
}

const bank = await startBank({ keysLastMs: KEYS_LAST_MS, front, onPayment });
const scriptOf = (mishaps) => [...mishaps.map(({ name, ms }) => BEHAVIOURS[name](ms)), works];
for (const { id, cents, account, mishaps, recallMishaps = [] } of planned) {
  bank.invoice({ id, amount: decimal(cents), account }).on('pay', ...scriptOf(mishaps));
  bank.invoice({ id: `${id}.recall` }).on('pay', ...scriptOf(recallMishaps));
}
process.send(bank.url);
