import { describe, expect, test } from 'vitest';
import {
  A,
  B,
  balance,
  batch,
  camt,
  day,
  entry,
  flawsIn,
  HEADER,
  MARCH,
  payment,
  read,
  summary,
  transaction,
} from './files.js';

const ledger = [payment(A, '10.00'), payment(B, '5.00')];
const bookedOn = (date, more = '') => ({ more: `<BookgDt><Dt>2026-${date}</Dt></BookgDt>${more}` });
const [a, b] = [entry('10', transaction(A), bookedOn('03-10')), entry('5', transaction(B), bookedOn('03-11'))];
const daily = (date, opening, entries, closing, options?) =>
  camt(entries, balance('OPBD', opening, date) + balance('CLBD', closing, date), options);
const [tenth, eleventh] = [daily('03-10', 8, [a], -2), daily('03-11', -2, [b], -7)];

describe('several statements', () => {
  test.each([
    ['in any order', [eleventh, tenth], '2 matched'],
    ['of one day, in any order', [daily('03-10', -2, [b], -7), tenth], '2 matched'],
    ['of two accounts', [tenth, daily('03-11', 50, [b], 45, { account: '2222' })], '2 matched'],
    ['with one that does not add up', [tenth, daily('03-11', -2, [b], -8)], '2 matched, statement'],
    ['with one missing', [tenth, daily('03-12', -3, [b], -8)], '2 matched, statement'],
    ['with one repeated', [tenth, eleventh, tenth], '2 matched, statement'],
    ['with a second debit that looks like the first', [tenth, daily('03-10', -2, [a, b], -17)], '1 matched, twice'],
    ['with a report of the same day', [camt([a], '', { type: 52 }), tenth, eleventh], '2 matched'],
    [
      'with two reports of like debits',
      [camt([a], '', { type: 52 }), camt([a, b], '', { type: 52 })],
      '1 matched, twice',
    ],
  ])('%s', async (_, files, expected) => {
    expect(await summary(ledger, files)).toBe(expected);
  });

  test("a notification gives the details of a statement's batch", async () => {
    const id = bookedOn('03-10', '<AcctSvcrRef>77</AcctSvcrRef>');
    const notification = camt([entry('15', transaction(A, '10') + transaction(B, '5'), id)], '', { type: 54 });
    expect(await summary(ledger, [notification, daily('03-10', 20, [entry('15', batch(2), id)], 5)])).toBe('2 matched');
  });

  test('tables that overlap are a flaw, and no second debit', async () => {
    const [first, both] = [`${HEADER}\n${A},-10,EUR`, `${HEADER}\n${A},-10,EUR\n${B},-5,EUR`];
    expect(await summary(ledger, [first, both])).toBe('2 matched, statement');
  });

  test('tables of two accounts may have the same other business', async () => {
    const files = [`${A},-10`, `${B},-5`].map((row) => `${HEADER}\n${row},EUR\nAccount keeping,-3,EUR`);
    expect(await summary(ledger, files)).toBe('2 matched, 2 other');
  });

  test('money that arrives on another account of ours has not come back', async () => {
    const arrival = entry('10', transaction(A), { direction: 'CRDT' });
    expect(await summary(ledger, [camt([a, b]), camt([arrival], undefined, { account: '2222' })])).toBe(
      '2 matched, 1 other',
    );
    const table = `Own account,${HEADER}\none,${A},-10,EUR\none,${B},-5,EUR\ntwo,${A},10,EUR`;
    expect(await summary(ledger, table)).toBe('2 matched, 1 other');
  });

  test('a debit on each of two accounts is twice', async () => {
    expect(await summary(ledger, [camt([a, b]), camt([a], undefined, { account: '2222' })])).toBe('1 matched, twice');
  });
});

describe.each(['MsgPgntn', 'StmtPgntn'])('pages by %s', (element) => {
  const page = (number, entries, balances = '') => {
    const paging = `<${element}><PgNb>${number}</PgNb><LastPgInd>${number === 3}</LastPgInd></${element}>`;
    return element === 'MsgPgntn' ? camt(entries, balances, { header: paging }) : camt(entries, paging + balances);
  };
  const pages = [page(1, [a], balance('OPBD', 20, '03-10')), page(2, [b]), page(3, [], balance('CLBD', 5, '03-11'))];

  test('are one statement, in any order', async () => {
    expect(await summary(ledger, pages.toReversed())).toBe('2 matched');
    expect(await flawsIn([pages[0], page(2, []), pages[2]])).toEqual([expect.stringContaining('come to 10.00 EUR')]);
  });

  test.each([1, 2, 3])('are missed if page %i is not there', async (number) => {
    expect(await flawsIn(pages.toSpliced(number - 1, 1))).toContainEqual(
      expect.stringContaining(`page ${number} is missing`),
    );
  });
});

describe('the period', () => {
  const closing = balance('CLBD', 0, '03-31');
  const midnights = '<FrToDt><FrDtTm>2026-03-01T00:00:00</FrDtTm><ToDtTm>2026-03-31T00:00:00</ToDtTm></FrToDt>';

  test.each([
    undefined,
    midnights + closing,
    ...['OPBD', 'PRCD'].flatMap((code) => ['02-28', '03-01'].map((date) => balance(code, 0, date) + closing)),
  ])('is March (%#)', async (head) => {
    expect((await read(camt([], head))).coverage).toMatchObject({ surelySince: MARCH.since, until: MARCH.until });
  });

  test.each([
    ['something was booked on it', [a], '1 matched, not_at_bank'],
    ['nothing was', [entry('10', transaction(A), bookedOn('03-11'))], '1 matched, 1 before'],
  ])("misses a payment of the opening balance's day only if it covers that day: %s", async (_, entries, expected) => {
    const content = camt(entries, balance('PRCD', 10, '03-10') + balance('CLBD', 0, '03-12'));
    expect(await summary(ledger, content)).toBe(expected);
  });

  test('of a report ends when it was made', async () => {
    const report = camt([], balance('OPBD', 0, '03-10'), {
      type: 52,
      header: '<CreDtTm>2026-03-10T12:00:00Z</CreDtTm>',
    });
    expect((await read(report)).coverage.until).toEqual(day('03-10'));
  });
});
