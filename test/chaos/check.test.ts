import { expect, test } from 'vitest';
import { newRecords } from './books.js';
import { check } from './check.js';

// One invoice of 8,500.00: started at 0, signed at 10, claimed at 20 and booked at 30.
const invoice = { id: 'A', cents: 850_000, account: 'DE01', owed: true, chased: false };
const payment = { kind: 'payment', invoice: 'A', cents: 850_000, account: 'DE01', reference: 'key', at: 30 };
const effect = { key: 'key', businessKey: 'pay:A', cents: 850_000, state: 'applied', settlement: null };
const preview = { invoice: 'A', amount: '8500.00', account: 'DE01', reference: 'key' };
const approval = { request: 'A#1', kind: 'approval', preview, verdict: 'approve', by: 'first', at: 10 };
const agreeing = {
  ...newRecords(),
  invoices: [invoice],
  starts: [{ invoice: 'A', taskId: 'acme/A', at: 0 }],
  deploys: [{ version: 0, from: 0, until: 9999 }],
  signatures: [approval],
  claims: [{ key: 'key', tool: 'pay', at: 20 }],
  arrivals: [{ reference: 'key', at: 30 }],
  statement: [payment],
  effects: [effect],
  inbox: [],
};

const withEffect = (changes) => ({ effects: [{ ...effect, ...changes }] });
const signedAs = (...changes) => ({ signatures: changes.map((change) => ({ ...approval, ...change })) });
const heard = (type, heardAt = 50, more = {}) => ({ type, heardAt, key: 'key', businessKey: 'pay:A', ...more });
const frozen = (from, prefix = '') => ({ freezes: [{ id: 'freeze', prefix, from, until: 9999 }] });
const unsent = { statement: [], effects: [] };
const back = (kind, at = 40) => ({ kind, invoice: 'A', cents: 850_000, of: 'key', at });
const returned = { statement: [payment, back('return')], ...withEffect({ state: 'released', settlement: 'returned' }) };
const backTwice = { ...returned, statement: [payment, back('return'), back('refund')] };

const again = { ...payment, reference: 'again', at: 60 };
const paidAgain = (first) => ({
  statement: [...first.statement, again],
  effects: [...first.effects, { ...effect, key: 'again' }],
  ...signedAs({}, { request: 'A#2', preview: { ...preview, reference: 'again' } }),
});
const costing = (cents, books) =>
  JSON.parse(
    JSON.stringify(books)
      .replaceAll('850000', cents)
      .replaceAll('8500.00', (cents / 100).toFixed(2)),
  );
const underQuorum = costing(950_000, { ...agreeing, deploys: [{ version: 1, from: 0, until: 9999 }] });
const [bigApproval] = underQuorum.signatures;

test.each([
  ['books that agree', {}, []],

  ['one order booked twice', { statement: [payment, { ...payment, at: 31 }] }, ['duplicated', 'net']],
  ['a second payment that the ledger has too', paidAgain(agreeing), ['duplicated']],
  ['a second payment after a return', paidAgain(returned), []],
  [
    'a second payment before the return',
    { ...paidAgain(returned), statement: [payment, again, back('return', 70)] },
    ['duplicated'],
  ],

  [
    'an applied effect that the bank lacks',
    { statement: [], invoices: [{ ...invoice, owed: false }] },
    ['lost', 'net'],
  ],
  ['a payment that the ledger denies', withEffect({ state: 'not_applied' }), ['lost', 'net']],
  ['an effect left unknown', withEffect({ state: 'unknown' }), ['lost', 'net']],
  ['an effect left pending', withEffect({ settlement: 'pending' }), ['lost']],
  [
    'an invoice that was chased in vain',
    { ...unsent, invoices: [{ ...invoice, chased: true }], events: [heard('effect.not_done')] },
    ['lost'],
  ],

  ['a payment with no effect', { effects: [] }, ['unapproved', 'net']],
  ['another amount in the ledger', withEffect({ cents: 100 }), ['unapproved', 'net']],
  ['no signature', signedAs(), ['unapproved']],
  ['a signature from before a restore', { restoredAt: [15] }, ['unapproved']],
  ['a restore after the claim', { restoredAt: [25] }, []],
  ['a signature after the payment', signedAs({ at: 31 }), ['unapproved']],
  ["another call's signature", signedAs({ preview: { ...preview, reference: 'other' } }), ['unapproved']],
  ['one signer twice, of two', { ...underQuorum, signatures: [bigApproval, bigApproval] }, ['unapproved']],
  [
    'two signers on two requests',
    { ...underQuorum, signatures: [bigApproval, { ...bigApproval, by: 'second', request: 'A#2' }] },
    ['unapproved'],
  ],
  ['two signers of two', { ...underQuorum, signatures: [bigApproval, { ...bigApproval, by: 'second' }] }, []],
  [
    'a small payment made again unsigned',
    costing(100, { ...agreeing, ...paidAgain(returned), signatures: [] }),
    ['unapproved'],
  ],

  ['another amount than was signed', signedAs({ preview: { ...preview, amount: '85.00' } }), ['other than signed']],
  ['another account than was signed', signedAs({ preview: { ...preview, account: 'DE02' } }), ['other than signed']],
  ['another account than the invoice has', { statement: [{ ...payment, account: 'XX99' }] }, ['other than signed']],
  ['a rejection that counted', signedAs({}, { verdict: 'reject', counted: true }), ['other than signed']],
  ['a rejection that came too late', signedAs({}, { verdict: 'reject', counted: false }), []],

  ['an unpaid invoice and no word', unsent, ['silently unpaid']],
  ['an unpaid invoice whose task completed', { ...unsent, events: [heard('task.completed')] }, ['silently unpaid']],
  [
    'word of another invoice',
    { ...unsent, events: [heard('effect.not_done', 50, { businessKey: 'pay:B' })] },
    ['silently unpaid'],
  ],
  ['an unpaid invoice and an event', { ...unsent, events: [heard('effect.not_done')] }, []],
  ['an unpaid invoice and an open request', { ...unsent, inbox: [{ businessKey: 'pay:A' }] }, []],
  ['a return, and word from before it', { ...returned, events: [heard('effect.not_done', 35)] }, ['silently unpaid']],
  ['a return that was announced', { ...returned, events: [heard('effect.returned')] }, []],
  ['a return that nobody noticed', { statement: returned.statement }, ['lost', 'silently unpaid', 'net']],

  ['a claim under a freeze', frozen(15), ['sent frozen']],
  ['a send that was claimed just before a freeze', frozen(25), []],
  ['a send that only the bank saw', { ...frozen(25), arrivals: [{ reference: 'key', at: 5000 }] }, ['sent frozen']],
  ["another tool's freeze", frozen(15, 'sepa'), []],

  ['money back twice', { ...backTwice, events: [heard('effect.returned')] }, ['net']],
  [
    'money back twice, and flagged',
    { ...backTwice, events: [heard('effect.returned'), heard('effect.contradicted')] },
    [],
  ],
])('the checker, given %s', (_, changes, kinds) => {
  expect(check({ ...agreeing, ...changes }).findings.map(({ kind }) => kind)).toEqual(kinds);
});
