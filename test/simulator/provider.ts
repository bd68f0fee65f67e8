// The ERP and the bank. The bank's books are what really happened, and the engine learns of them only through handlers.
import { createHash } from 'node:crypto';
import { outcome } from '../../tool-registry/outcome.js';
import { clock, DAY, HOUR, START } from './clock.js';
import { KEY_WINDOW, SETTLE, TIMEOUT } from './config.js';

/** All spellings in a list are one payee to a person. */
export const SPELLINGS = {
  V1: ['Müller GmbH', 'MÜLLER GMBH', 'Mu\u0308ller GmbH ', 'Mül\u00adler GmbH', '\ufeffMüller GmbH\u200b'],
  V2: ['Acme', 'ACME'],
};

/** All spellings in a list are one account. */
export const ACCOUNTS = [
  ['DE89370400440532013000', 'de89 3704 0044 0532 0130 00'],
  ['LT601010012345678901'],
  ['000123-x'],
  ['000123-X'],
];
export const accountOf = (spelling) => ACCOUNTS.findIndex((spellings) => spellings.includes(spelling));

/** The invoice that a person would take this for. */
export const invoiceOf = (spelling) => spelling.replace('\u200b', '').toUpperCase();

/** How the bank may answer a send. The first is what it does when nothing is wrong. */
export const ANSWERS = {
  paid: { lands: true, reply: () => outcome.accepted() },
  declined: { reply: () => outcome.failed('Declined.') },
  'rate limited': { reply: () => outcome.rateLimited() },
  unauthorised: { reply: () => outcome.authError('The key has expired.') },
  'answer lost': { lands: true },
  dropped: {},
  delayed: { travels: true },
  'paid slowly': { lands: true, hangs: true, reply: () => outcome.accepted() },
  'delayed and slow': { travels: true, hangs: true, reply: () => outcome.accepted() },
};

export function providerOf(world) {
  const nameOf = (vendor, spelling) => SPELLINGS[vendor][world.features.spellings ? spelling : 0];
  const invoice = (vendor, spelling, cents, account, dueAt) => ({
    vendor,
    name: nameOf(vendor, spelling),
    cents,
    account,
    dueAt,
  });
  const erp = {
    A: invoice('V1', 0, 100_00, ACCOUNTS[0][0], START),
    B: invoice('V1', 1, 120_00, ACCOUNTS[0][0], START + 2 * HOUR),
    C: invoice('V1', 2, 90_00, ACCOUNTS[0][1], START),
    D: invoice('V2', 0, 200_00, ACCOUNTS[2][0], START + 4 * DAY),
  };
  const [sends, payments, previews, readings] = [[], [], new Map(), []];
  const paymentOf = (key) => payments.findLast((payment) => payment.key === key);
  const fail = () => Promise.reject(new Error('504'));

  function isKnownRepeat({ key, terms }) {
    const known = paymentOf(key);
    return terms.keyed && known?.terms.keyed && clock.now < known.landedAt + KEY_WINDOW;
  }

  const isRecent = ({ claimedAt }) => clock.now < claimedAt + TIMEOUT + SETTLE - 60_000;

  function land(send) {
    send.travelling = false;
    if (!isKnownRepeat(send)) payments.push({ ...send, landedAt: clock.now });
  }

  function note({ idempotencyKey }, preview) {
    previews.set(idempotencyKey, preview);
    return preview;
  }

  return {
    erp,
    sends,
    payments,
    /** By call, the facts that it was last given. */
    previews,
    /** Each time that a mailbox was read: by which call, and the children that it gave. */
    readings,
    paymentOf,
    land,
    note,
    mayLand: (send) => send.travelling && isRecent(send),
    /** Nobody but the bank can tell a send that was dropped from one that is on its way. */
    mayBeUnderWay: (send) => send.unanswered && isRecent(send),

    preview({ invoices, percent }, ctx) {
      const { trouble } = world.way;
      if (trouble === 'down') return fail();
      if (trouble === 'locked out') return outcome.authError('The ERP wants a new password.');
      const papers = invoices.map((spelling) => erp[invoiceOf(spelling)]);
      const cents = (papers.reduce((sum, paper) => sum + paper.cents, 0) * percent) / 100;
      return note(ctx, { ...papers[0], invoices, cents });
    },

    /** A mailbox never reads the same twice: each reading has one more child, which has nothing to do. */
    split(wanted, { taskId, idempotencyKey: key }) {
      if (world.way.trouble === 'down') return fail();
      const children = [...wanted, { id: `idle${readings.length}`, steps: [] }].map(({ id, call, steps, file }) => {
        const task = `${taskId}/child:${id}`;
        if (call) world.asked.push({ task, call, at: clock.now });
        if (call) return { id, ...call };
        const paper = { name: 'invoice.txt', type: 'text/plain' };
        const sha256 = file && createHash('sha256').update(file).digest('hex');
        if (file) world.files.set(task, { text: file, files: [{ ...paper, sha256 }] });
        return { id, agent: 'payables', goal: 'Pay.', input: { steps }, files: file && [{ ...paper, data: file }] };
      });
      readings.push({ key, taskId, ids: children.map(({ id }) => id) });
      return outcome.delegate(children);
    },

    async send({ idempotencyKey: key, identity, taskId, preview, signal }, terms) {
      const process = clock.owner;
      const { bank = 'paid', butFor } = world.way;
      const isSpared = butFor !== undefined && sends.length % 2 === butFor;
      const { lands, travels, hangs, reply = fail } = ANSWERS[isSpared ? 'paid' : bank];
      const { committedAt, askedAt = committedAt, rows, claims, askedAbout } = process;
      // The send's claim may have been lost while the send was on its way here.
      const lostAt = world.backedUpAt < committedAt && committedAt < world.lostAt ? world.lostAt : undefined;
      const send = {
        ...preview,
        key,
        taskId,
        tenant: identity.tenant,
        terms,
        committedAt,
        askedAt,
        askedAbout: { ...askedAbout },
        lostAt,
        rows,
        grouped: Object.values(claims).filter((claim) => claim.committedAt === committedAt).length > 1,
        ...claims[key],
      };
      send.mayPayAgain = paymentOf(key) && !paymentOf(key).returned && !isKnownRepeat(send);
      sends.push(
        Object.assign(send, { label: `send ${sends.length + 1}`, travelling: travels, unanswered: reply === fail }),
      );
      if (lands) land(send);
      if (!hangs) return reply();
      await new Promise((answer) => {
        Object.assign(send, { answer, process });
        process.hanging.add(send);
        signal.addEventListener('abort', () => process.hanging.delete(send));
        process.restIfHanging();
      });
      return paymentOf(key) ? reply() : fail();
    },

    /** What the bank says now, which may have changed by the time that the answer is read. */
    lookUp({ idempotencyKey }) {
      if (world.way.trouble || world.way.lookups) return fail();
      return paymentOf(idempotencyKey) ? outcome.ok() : outcome.notApplied();
    },

    check({ idempotencyKey }) {
      const payment = paymentOf(idempotencyKey);
      if (world.way.trouble) return fail();
      if (payment?.returned) return outcome.returned('AC04');
      return !payment || clock.now > payment.landedAt + HOUR ? outcome.ok() : outcome.pending({ retryAfter: '30m' });
    },
  };
}
