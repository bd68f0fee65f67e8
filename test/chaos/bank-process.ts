// The bank's own process. It is sent the invoices, and answers with its URL.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { answers, lostAnswer, lostRequest, startBank, works } from '../support/bank.js';
import { KEYS_LAST_MS } from './terms.mjs';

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
const [invoices] = await once(process, 'message');
const bank = await startBank({ keysLastMs: KEYS_LAST_MS });
for (const { mishaps, ...facts } of invoices) {
  bank.invoice(facts).on('pay', ...mishaps.map(({ name, ms }) => BEHAVIOURS[name](ms)), works);
}
process.send(bank.url);
