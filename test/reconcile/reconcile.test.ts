import { describe, expect, test } from 'vitest';
import { limits } from '../../protocol/limits.js';
import { readStatement } from '../../reconcile/read.js';
import { reconcile } from '../../reconcile/reconcile.js';
import { camt, entry, keyOf, ref, transaction } from './files.js';

const [A, B, C] = ['a', 'b', 'c'].map(ref);
const day = (text) => new Date(`2026-${text}T12:00:00Z`);
const MARCH = { since: new Date('2026-03-01'), until: new Date('2026-04-01') };
const HEADER = 'reference,amount,currency';

const payment = (reference, value, more = {}) => ({
  ...{ reference, amount: { value, currency: 'EUR' }, state: 'applied', settlement: null, batch: null },
  ...{ sentAt: day('03-10'), settledAt: null, releasedAt: null, undoes: null, ...more },
});
const read = (content, options) => readStatement('file', Buffer.from(content), options);
const against = (ledger, content, options) => reconcile({ ...read(content, options), period: MARCH }, ledger, []);

/** What is not zero or empty, with each difference as its kind. */
const summary = ({ differences, ...rest }) =>
  [
    ...Object.entries(rest).map(([name, found]) => `${found.length ?? found} ${name}`),
    ...differences.map(({ kind }) => kind),
  ]
    .filter((part) => !part.startsWith('0 '))
    .join(', ');

describe('a statement in CSV', () => {
  const ledger = [payment(A, '1250.00'), payment(B, '80.50')];
  const uuid = B.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');

  test.each([
    ['clean', `${HEADER}\n${A},1250.00,EUR\n${B},80.50,EUR\n`],
    ['with negative debits', `${HEADER}\n${A},-1250.00,EUR\n${B},(80.50),eur`],
    ['with a title and bars', `sep=|\nMarch\n\nCcy|Amount|Ref.\nEUR|1250|${A}\n||\nCcy|Amount|Ref.\nEUR|80.5|${B}`],
    ['with a debit column', `Description,Paid out,Paid in,Currency\n${A},"1,250.00",,EUR\n${B},80.50,0.00,EUR`],
    ['with a direction', `${HEADER},D/C\n${A},1250.00,EUR,D\n${B},80.50,EUR,debit`],
    ['with a suffix', `${HEADER}\n${A},1250.00 DR,EUR\n${B},80.50DR,EUR`],
    ['with the currency in a heading', `Reference\tAmount (EUR)\n${A}\t1250\n${B}\t80.50`],
    ['in capitals and longer text', `${HEADER}\nSEPA EREF+${A.toUpperCase()} INV 7,1250,EUR\n${keyOf('b')},80.5,EUR`],
    ['wrapped or joined', `${HEADER}\n"REF${A.slice(0, 20)}\n${A.slice(20)}DATE",1250,EUR\n${uuid},80.50,EUR`],
    ['in two columns', `Text,${HEADER}\n${A},NONREF,1250,EUR\n${B},${B},80.50,EUR`],
    ['as one line for both', `${HEADER}\n${A} ${B},1330.50,EUR`],
    [
      'from a German bank',
      Buffer.from(`Verwendungszweck;Betrag;Währung\r\nMüller ${A};-1.250;EUR\r\n${B};80,50-;EUR\r\n`, 'latin1'),
    ],
  ])('reads the same %s', (_, content) => {
    expect(summary(against(ledger, content))).toBe('2 matched');
  });

  test('other business and totals are counted, and not read', () => {
    const content = `${HEADER}\n${A},-1250,EUR\n${B},-80.50,EUR\nRent,-900,EUR\n${C},70,EUR\nTotal,n/a,`;
    expect(summary(against(ledger, content))).toBe('2 matched, 3 other');
  });

  test('options say what the file does not', () => {
    const content = `reference,amount\n${A},1250\n${B},80.50\nRefund,-3`;
    expect(summary(against(ledger, content, { currency: 'eur', debits: 'positive' }))).toBe('2 matched, 1 other');
  });

  test.each([
    ['"1,250",JPY', '1250'],
    ['1.250,KWD', '1.250'],
  ])("a currency's decimals explain %s", (cells, value) => {
    expect(read(`${HEADER}\n${A},${cells}`).lines[0].amount.value).toBe(value);
  });

  test.each([
    ['the file is empty', ''],
    ['no header', `${A},5,EUR`],
    ['save the file as "CSV UTF-8"', Buffer.from(`${HEADER}\n${A},1,EUR`, 'utf16le').reverse()],
    ['no column "amount" or "debit"', 'reference,currency'],
    ['line 2: it names no currency', `reference,amount\n${A},5`],
    ['line 2: the amount "1.250" could be', `${HEADER}\n${A},1.250,EUR`],
    ['line 2: "80¹" is not an amount', `${HEADER}\n${A},80¹,EUR`],
    ['line 2: there are more cells', `${HEADER}\n${A},80,50,EUR`],
    ['line 2: it has a reference and no amount', `${HEADER}\n${A}`],
    ['both a debit and a credit', `reference,debit,credit,currency\n${A},5,5,EUR`],
    ['line 3: a negative debit', `reference,debit,credit,currency\n${A},5,,EUR\n${A},-5,,EUR`],
    ['neither "debit" nor "credit"', `${HEADER},direction\n${A},5,EUR,north`],
    ['the status "returned"', `${HEADER},status\n${A},5,EUR,returned`],
    ['--debits', `${HEADER}\n${A},5,EUR\n${B},6,EUR\n${B},-6,EUR`],
    [`longer than ${limits.tableLineChars}`, `${HEADER}\n${','.repeat(limits.tableLineChars)}x`],
  ])('is refused with its cause: %s', (cause, content) => {
    expect(() => read(content)).toThrow(cause);
  });
});

describe('camt.053', () => {
  const ledger = [payment(A, '10.00'), payment(B, '5.00')];
  const [a, b] = [entry('10.00', transaction(A)), entry('5', transaction(B, '5.00'))];
  const batch = (count) => `<Btch><NbOfTxs>${count}</NbOfTxs></Btch>`;
  const instructed = (currency, value) =>
    `<AmtDtls><InstdAmt><Amt Ccy="${currency}">${value}</Amt></InstdAmt></AmtDtls>`;
  const charges = '<Chrgs><Amt Ccy="EUR">2</Amt></Chrgs>';
  const reversal = entry('10.00', transaction(A), { direction: 'CRDT', more: '<RvslInd>true</RvslInd>' });

  test.each([
    ['single entries', [a, b], '2 matched'],
    ['a batch with details', [entry('15', batch(2) + transaction(A, '10') + transaction(B, '5'))], '2 matched'],
    ['a batch without', [entry('15', batch(2))], '1 batches'],
    ['a batch with some', [entry('15', batch(2) + transaction(A, '10'))], '1 matched, 1 batches'],
    ['a batch of another sum', [entry('16', batch(2))], '1 batches, not_at_bank, not_at_bank'],
    ['a batch of another count', [entry('15', batch(3))], '1 batches, not_at_bank, not_at_bank'],
    ['charges in the entry', [entry('12', transaction(A, '10')), b], '2 matched'],
    [
      'charges in the transaction',
      [entry('12', transaction(A, '12', instructed('EUR', 10) + charges)), b],
      '2 matched',
    ],
    ['more than was instructed', [entry('12', transaction(A, '12', instructed('EUR', 10))), b], '1 matched, amount'],
    [
      'a direct debit',
      [a, b, entry('7', transaction(C).replace('<Refs>', '<Refs><MndtId>M</MndtId>'))],
      '2 matched, 1 other',
    ],
    ['a batch described as one', [entry('15', batch(2) + transaction('NOTPROVIDED', '15'))], '1 batches'],
    ['a pending copy', [a, entry('10', transaction(A), { status: 'PDNG' }), b], '2 matched'],
    ['a reversal and a new booking', [a, reversal, a, b], '2 matched'],
    ['other business', [a, b, entry('7', transaction('NOTPROVIDED')), entry('1.23456', '')], '2 matched, 2 other'],
    [
      'a remittance text',
      [a, entry('5', transaction('X', '', `<RmtInf><Ustrd>A &amp; ${B}</Ustrd></RmtInf>`))],
      '2 matched',
    ],
  ])('with %s', (_, entries, expected) => {
    expect(summary(against(ledger, camt(entries)))).toBe(expected);
  });

  test('a payment in another currency matches by what was instructed', () => {
    const dollars = payment(A, '', { amount: { value: '11.00', currency: 'USD' } });
    expect(against([dollars], camt([entry('10', transaction(A, '10', instructed('USD', 11)))])).matched).toBe(1);
  });

  test("each run's batch booking is found by its sum", () => {
    const runs = [payment(A, '10.00', { batch: 'one' }), payment(B, '5.00', { batch: 'one' }), payment(C, '3.00')];
    expect(against(runs, camt([entry('15', batch(2))]))).toMatchObject({
      batches: [{ references: [A, B] }],
      differences: [{ kind: 'not_at_bank', reference: C }],
    });
  });

  test('prefixes, a byte order mark and an old status read the same', () => {
    const old = camt([a, b])
      .replaceAll('<Cd>BOOK</Cd>', 'BOOK')
      .replace(/<(\/?)(?=[A-Z])/g, '<$1c:');
    expect(read(`\ufeff${old}`)).toEqual(read(camt([a, b])));
  });

  const balance = (code, date) =>
    `<Bal><Tp><CdOrPrtry><Cd>${code}</Cd></CdOrPrtry></Tp><Dt><Dt>${date}</Dt></Dt></Bal>`;
  const midnights = '<FrToDt><FrDtTm>2026-03-01T00:00:00</FrDtTm><ToDtTm>2026-03-31T00:00:00</ToDtTm></FrToDt>';
  test.each([
    undefined,
    balance('OPBD', '2026-03-01') + balance('CLBD', '2026-03-31'),
    balance('PRCD', '2026-02-28') + balance('CLBD', '2026-03-31'),
    midnights + balance('CLBD', '2026-03-31'),
  ])('gives its period (%#)', (period) => {
    expect(read(camt([], period)).period).toEqual(MARCH);
  });

  test.each([
    ['DOCTYPE', `<!DOCTYPE d [<!ENTITY x "${A}">]><Stmt>&x;</Stmt>`],
    ['undefined entity', '<Stmt>&x;</Stmt>'],
    ['cut off', camt([a, b]).slice(0, -40)],
    ['no camt.053', '<Document><CstmrCdtTrfInitn/></Document>'],
    ['nested more than', '<a>'.repeat(100)],
    ['longer than', `<a>${'x'.repeat(limits.xmlElementChars * 2)}</a>`],
    ['line 3: CdtDbtInd is "X"', camt([a.replace('DBIT', 'X')])],
    ['Amt has no Ccy', camt([a.replace(' Ccy="EUR"', '')])],
  ])('is refused with its cause: %s', (cause, content) => {
    expect(() => read(content)).toThrow(cause);
  });
});

describe("a payment's lines in March", () => {
  const returned = { state: 'released', settlement: 'returned', settledAt: day('03-11'), releasedAt: day('03-20') };
  const february = { sentAt: day('02-10') };
  const linesOf = (amounts) => [HEADER, ...amounts.map((amount) => `${A},${amount},EUR`)].join('\n');

  test.each([
    ['applied', {}, [-5], '1 matched'],
    ['applied', {}, [], 'not_at_bank'],
    ['applied', {}, [-50], 'amount'],
    ['applied', {}, [-5, -5], 'twice'],
    ['applied', {}, [-5, 5], 'not_at_bank'],
    ['applied', {}, [-50, 50, -5], '1 matched'],
    ['from February', february, [-5], '1 matched, 1 earlier'],
    ['from February', february, [5], 'not_at_bank'],
    ['pending', { settlement: 'pending' }, [], '1 inTransit'],
    ['settled in April', { settlement: 'settled', settledAt: day('04-02') }, [], '1 inTransit'],
    ['settled', { settlement: 'settled', settledAt: day('03-11') }, [], 'not_at_bank'],
    ['unknown', { state: 'unknown' }, [], 'in_doubt'],
    ['in flight', { state: 'in_flight' }, [-5], 'in_doubt'],
    ['unknown', { state: 'unknown' }, [-5, -5], 'twice'],
    ['not applied', { state: 'not_applied' }, [-5], 'not_in_ledger'],
    ['returned', returned, [-5, 5], '1 reversed'],
    ['returned', returned, [-5], 'not_in_ledger'],
    ['returned', returned, [-5, 4], 'amount'],
    ['returned', returned, [5], 'not_at_bank'],
    ['returned', returned, [-5, 5, 5, 5], 'twice'],
    ['returned unbooked', { ...returned, settledAt: null }, [], ''],
    ['returned in April', { ...returned, releasedAt: day('04-03') }, [-5], '1 matched'],
    ['returned in April', { ...returned, releasedAt: day('04-03') }, [], 'not_at_bank'],
    ['returned from February', { ...returned, ...february }, [5], '1 reversed'],
    ['returned from February', { ...returned, ...february }, [], 'not_at_bank'],
  ])('%s %j with %j: %s', (_, more, amounts, expected) => {
    expect(summary(against([payment(A, '5.00', more)], linesOf(amounts), { debits: 'negative' }))).toBe(expected);
  });

  test('a debit that the ledger never heard of is named with its line', () => {
    expect(against([], linesOf([-5])).differences).toMatchObject([
      { kind: 'not_in_ledger', reference: A, atBank: [{ line: 2, amount: { value: '5.00' } }] },
    ]);
  });

  test.each([
    ['its own reference', `${A},-5,EUR\n${B},5,EUR`],
    ["the original's", `${A},-5,EUR\n${A},5,EUR`],
    ['no sign', `${A},5,EUR\n${B},5,EUR`],
  ])('an undo comes back under %s', (_, rows) => {
    const undone = payment(A, '5.00', { state: 'released', releasedAt: day('03-12') });
    expect(summary(against([undone, payment(B, '5.00', { undoes: A })], `${HEADER}\n${rows}`))).toBe('1 reversed');
  });
});
