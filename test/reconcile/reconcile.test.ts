import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { sameAccount } from '../../reconcile/accounts.js';
import { prefixesToLookUp } from '../../reconcile/lines.js';
import {
  A,
  against,
  B,
  batch,
  C,
  camt,
  day,
  entry,
  HEADER,
  payment,
  read,
  ref,
  summary,
  transaction,
} from './files.js';

const table = (...rows) => [HEADER, ...rows.map((row) => `${row},EUR`)].join('\n');

describe("a payment's lines in March", () => {
  const returned = { state: 'released', settlement: 'returned', settledAt: day('03-11'), releasedAt: day('03-20') };
  const february = { sentAt: day('02-10') };
  const noticedEarly = { ...february, settledAt: day('02-11'), releasedAt: day('03-02') };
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
    ['booked in March, noticed in April', { ...returned, releasedAt: day('04-01') }, [-5, 5], '1 reversed'],
    ['noticed as March began', { ...returned, ...noticedEarly }, [], '1 before'],
    ['noticed as March began', { ...returned, ...noticedEarly }, [5], '1 reversed'],
    ['still settled in March', { ...returned, ...noticedEarly, settledAt: day('03-01') }, [], 'not_at_bank'],
    ['undone as March began', { state: 'released', ...noticedEarly }, [], 'not_at_bank'],
  ])('%s %j with %j: %s', async (_, more, amounts, expected) => {
    expect(await summary([payment(A, '5.00', more)], linesOf(amounts), { debits: 'negative' })).toBe(expected);
  });

  test('a debit that the ledger never heard of is named with its line', async () => {
    expect((await against([], linesOf([-5]))).differences).toMatchObject([
      { kind: 'not_in_ledger', reference: A, atBank: [{ line: 2, amount: { value: '5.00' } }] },
    ]);
  });

  test.each([
    ['its own reference', `${A},-5,EUR\n${B},5,EUR`],
    ["the original's", `${A},-5,EUR\n${A},5,EUR`],
    ['no sign', `${A},5,EUR\n${B},5,EUR`],
  ])('an undo comes back under %s', async (_, rows) => {
    const undone = payment(A, '5.00', { state: 'released', releasedAt: day('03-12') });
    expect(await summary([undone, payment(B, '5.00', { undoes: A })], `${HEADER}\n${rows}`)).toBe('1 reversed');
  });
});

describe('a reference', () => {
  const ledger = [payment(A, '10.00'), payment(B, '5.00')];

  test('is looked up and found from 12 characters on, however it is joined or broken', async () => {
    const written = fc.record({
      reference: fc.string().map(ref),
      length: fc.integer({ min: 12, max: 32 }),
      gap: fc.integer({ min: 1, max: 40 }),
      before: fc.constantFrom('', 'REF', 'EREF+', '2026 ', 'Invoice 17/'),
      after: fc.constantFrom('', ' 2026', '/ACME', ' ACME'),
    });
    const property = fc.asyncProperty(written, async ({ reference, length, gap, before, after }) => {
      const broken = reference.slice(0, length).replace(new RegExp(`^.{${gap}}`), '$& ');
      const content = table(`${before}${broken.toUpperCase()}${after},-5`);
      expect(prefixesToLookUp((await read(content)).statements, [])).toContain(reference.slice(0, 12));
      expect(await summary([payment(reference, '5.00')], content)).toBe('1 matched');
    });
    await fc.assert(property, { seed: 27, numRuns: 150 });
  });

  test.each([
    ['of 11 characters is none', [`${A},-10`, `${B.slice(0, 11)},-5`], '1 matched, 1 other, not_at_bank'],
    ['that ends otherwise is another', [`${A},-10`, `${B.slice(0, 31)}0,-5`], '1 matched, not_at_bank, not_in_ledger'],
    [
      'is unknown if it is cut like ours',
      [A, B, C].map((each, at) => `${each.slice(0, 18)},-${at ? 5 : 10}`),
      '2 matched, not_in_ledger',
    ],
    ['of the bank is no payment of ours', [`${A},-10`, `${B},-5`, `${C.slice(0, 18)},-7`], '2 matched, 1 other'],
    ['is missed once if no debit has one', ['Invoice 1,-10', 'Invoice 2,-5'], '2 other, statement'],
  ])('%s', async (_, rows, expected) => {
    expect(await summary(ledger, table(...rows))).toBe(expected);
  });

  test('that two payments start with is no guess', async () => {
    const twins = [payment(A, '5.00'), payment(`${A.slice(0, 20)}${'0'.repeat(12)}`, '5.00')];
    expect(await summary(twins, table(`${A.slice(0, 18)},-5`))).toBe('statement');
    expect(await summary(twins, table(`${A.slice(0, 24)},-5`))).toBe('1 matched, not_at_bank');
  });

  test("is not mistaken in a column of the bank's own IDs, and is missed in the column that holds ours", async () => {
    const rows = [
      `${ref('1')},${A},Paper,-10`,
      `${ref('2')},${B},Ink,-5`,
      `${ref('3')},,Rent,-7`,
      `${ref('4')},${C},Pens,-1`,
    ];
    const { differences } = await against(ledger, `Id,Viite,Text,Amount\n${rows.join('\n')}`, { currency: 'EUR' });
    expect(differences).toMatchObject([{ kind: 'not_in_ledger', reference: C }]);
  });
});

test.each([
  ['a fee', [`${A},-100`, `Fee for ${A},-0.35`], '1 matched, 1 fees'],
  ['a payment for a fee', [`Legal fee ${A},-100`], '1 matched'],
  ['a second payment called a fee', [`${A},-100`, `Fee ${A},-100`], 'twice'],
  ['a second payment for a fee', [`Legal fee ${A},-100`, `Legal fee ${A},-60`], 'twice'],
  ['a return less charges', [`${A},-100`, `Return less charges ${A},85`], 'amount'],
  ['a fee and its refund', [`${A},-100`, `Fee ${A},-2`, `Fee refund ${A},2`], '1 matched, 2 fees'],
  ['a small debit with no such word', [`${A},-100`, `${A},-0.35`], 'twice'],
])("%s under a payment's reference", async (_, rows, expected) => {
  expect(await summary([payment(A, '100.00')], table(...rows))).toBe(expected);
});

describe("the payee's account", () => {
  const [ours, theirs] = ['DE89370400440532013000', 'NL91ABNA0417164300'];
  const ledger = [payment(A, '10.00', { account: ours })];
  const paidTo = (account, options?) =>
    entry(
      '10',
      transaction(A, '10', `<RltdPties><CdtrAcct><Id><IBAN>${account}</IBAN></Id></CdtrAcct></RltdPties>`),
      options,
    );
  const back = paidTo('GB29NWBK60161331926819', { direction: 'CRDT' });

  test.each([
    ['is ours', [paidTo(ours)], '1 matched'],
    ['is not given', [entry('10', transaction(A))], '1 matched'],
    ['is a placeholder', [paidTo('NOTPROVIDED')], '1 matched'],
    ['is another', [paidTo(theirs)], 'payee'],
    ['is ours, whatever a return says', [paidTo(ours), back, paidTo(ours)], '1 matched'],
    ['is another after a return', [paidTo(ours), back, paidTo(theirs)], 'payee'],
  ])('%s', async (_, entries, expected) => {
    expect(await summary(ledger, camt(entries))).toBe(expected);
  });

  test.each([
    ['Counterparty IBAN', [theirs, theirs], 'payee, payee'],
    ['IBAN', [theirs, theirs], '2 matched'],
    ['IBAN', [ours, theirs], '1 matched, payee'],
  ])('under the heading %s with %j', async (heading, [first, second], expected) => {
    const content = `${HEADER},${heading}\n${A},-10,EUR,${first}\n${B},-5,EUR,${second}`;
    expect(await summary([...ledger, payment(B, '5.00', { account: ours })], content)).toBe(expected);
  });

  test('is known under a vague heading where most rows differ', async () => {
    const rows = [`${A},-10,EUR,${theirs}`, 'Rent,-5,EUR,GB29NWBK60161331926819', 'Tax,-7,EUR,LT601010012345678901'];
    expect(await summary(ledger, [`${HEADER},IBAN`, ...rows].join('\n'))).toBe('2 other, payee');
  });

  test.each([
    [ours, 'de89 3704 0044 0532 0130 00', true],
    [ours, '532013000', true],
    [ours, '37040044/532013000', true],
    [ours, '****3000', true],
    ['021000021/00123456', '123456', true],
    ['60-16-13 31926819', '60161331926819', true],
    [ours, '532013001', false],
    [ours, '****3001', false],
    ['123456', '9123456', false],
    ['acct_Ab12', 'acct_aB12', false],
  ])('%s and %s are one: %s', (one, other, same) => {
    expect([sameAccount(one, other), sameAccount(other, one)]).toEqual([same, same]);
  });
});

describe('one business key', () => {
  const rivalOf = ({ reference, state, sentAt }) => [{ reference, state, sentAt, businessKey: 'pay:7' }];
  const returned = { state: 'released', settlement: 'returned', settledAt: day('03-11'), releasedAt: day('03-20') };

  test.each([
    ['debited under two references', {}, [`${A},-5`, `${B},-5`], 'twice, twice'],
    ['paid again after a return', returned, [`${A},-5`, `${A},5`, `${B},-5`], '1 matched, 1 reversed'],
    ['paid again with no money back', returned, [`${A},-5`, `${B},-5`], 'twice, twice'],
    ['debited once, though the ledger has both', {}, [`${B},-5`], '1 matched, not_at_bank'],
  ])('%s', async (_, more, rows, expected) => {
    const [first, second] = [payment(A, '5.00', more), payment(B, '5.00')];
    const ledger = [
      { ...first, rivals: rivalOf(second) },
      { ...second, rivals: rivalOf(first) },
    ];
    expect(await summary(ledger, table(...rows))).toBe(expected);
  });

  test.each([
    ['applied', 'twice'],
    ['released', '1 matched'],
  ])('that a payment of February has too, which is %s', async (state, expected) => {
    const rivals = rivalOf(payment(A, '5.00', { state, sentAt: day('02-10') }));
    expect(await summary([payment(B, '5.00', { rivals })], table(`${B},-5`))).toBe(expected);
  });
});

describe('a batch booking', () => {
  const run = (more) => [payment(A, '10.00', { batch: 'one' }), payment(B, '5.00', { batch: 'one', ...more })];
  const returned = { state: 'released', settlement: 'returned', settledAt: day('03-11'), releasedAt: day('03-20') };
  const back = entry('5', transaction(B), { direction: 'CRDT' });

  test.each([
    ['holds a payment whose check lags', { settlement: 'pending' }, camt([entry('15', batch(2))]), '1 batches'],
    [
      'leaves out one that is pending',
      { settlement: 'pending' },
      camt([entry('10', '<Btch><PmtInfId>1</PmtInfId></Btch>')]),
      '1 inTransit, 1 batches',
    ],
    ['holds one that came back', returned, camt([entry('15', batch(2)), back]), '1 reversed, 1 batches'],
    ['does not hide a return', {}, camt([entry('15', batch(2)), back]), '1 batches, not_at_bank'],
    ['may be a plain debit in a table', {}, table('Bulk payment,-15', 'Rent,-10'), '1 batches, 1 other'],
  ])('%s', async (_, more, content, expected) => {
    expect(await summary(run(more), content)).toBe(expected);
  });

  test('that repeats payments which other entries name is a second debit', async () => {
    const named = entry('15', transaction(A, '10') + transaction(B, '5'));
    const bulk = entry('15', batch(2));
    expect(await summary(run({}), camt([named, bulk]))).toBe('2 matched, 1 batches, twice');
    expect(await summary(run({}), camt([named, entry('15', batch(3))]))).toBe('2 matched, 1 batches');
    const itemised = camt([entry('10', transaction(A)), entry('5', transaction(B))], '', { type: 54 });
    expect(await summary(run({}), [camt([bulk]), itemised])).toBe('2 matched, 1 batches');
  });

  test('of no stated size is the payment that its own text names', async () => {
    const again = entry('10', '<Btch><PmtInfId>1</PmtInfId></Btch>', { more: `<AddtlNtryInf>${A}</AddtlNtryInf>` });
    expect(await summary([payment(A, '10.00')], camt([entry('10', transaction(A)), again]))).toBe('twice');
  });

  test('is found for each run by its sum', async () => {
    expect(await against([...run({}), payment(C, '3.00')], camt([entry('15', batch(2))]))).toMatchObject({
      batches: [{ references: [A, B] }],
      differences: [{ kind: 'not_at_bank', reference: C }],
    });
  });

  test('is no guess from a plain debit and payments of no batch', async () => {
    expect(await summary([payment(A, '10.00'), payment(B, '5.00')], table('Rent,-15'))).toBe('1 other, statement');
  });
});

test.each([
  [['Commission,-100'], '1 matched'],
  [['Transfer,-100', 'Commission,-100'], 'twice'],
  [['Transfer,-100', 'Commission,-3'], '1 matched, 1 fees'],
])("the payment's own amount is no fee, whatever a table's type: %j", async (rows, expected) => {
  const content = ['type,amount,reference,currency', ...rows.map((row) => `${row},${A},EUR`)].join('\n');
  expect(await summary([payment(A, '100.00')], content)).toBe(expected);
});

test.each([
  ['-200', '2 matched'],
  ['-100', 'statement'],
  ['-150', 'amount, amount'],
])('one debit of %s that names two payments of 100', async (amount, expected) => {
  expect(await summary([payment(A, '100.00'), payment(B, '100.00')], table(`${A} ${B},${amount}`))).toBe(expected);
});

describe('a second debit in a table', () => {
  const cut = A.slice(0, 18);
  const first = `date,amount EUR,note,reference\n2026-03-10,-100,,${A}`;

  test.each([
    ['for a "final balance"', `2026-03-11,-100,Final balance,${A}`],
    ['to a firm called Total, with no date and a cut reference', `,-100,Total Energies,${cut}`],
  ])('%s counts', async (_, row) => {
    expect(await summary([payment(A, '100.00')], `${first}\n${row}`)).toBe('twice');
  });

  test.each([
    ['with a cut reference and no amount', `2026-03-11,,,${cut}`, 'line 3: it has a reference and no amount'],
    ['with its reference in a note and no amount', `2026-03-11,,${A},`, 'line 3: it has a reference and no amount'],
    [
      'under a fuller header',
      `date,amount EUR,balance,reference\n2026-03-11,-100,5,${A}`,
      'line 2: it looks like a payment',
    ],
    ['inside an open quote', `2026-03-10,-5,,"Rent\n2026-03-11,-100,,"${A}`, 'line 3: a quote is not closed'],
  ])('%s is refused', async (_, rows, message) => {
    await expect(read(`${first}\n${rows}`)).rejects.toThrow(message);
  });

  test('is not seen in a closing balance beside an IBAN', async () => {
    const closing = '2026-03-31,900,Closing balance,DE89370400440532013000';
    expect(await summary([payment(A, '100.00')], `${first}\n${closing}`)).toBe('1 matched');
  });
});

describe('a table that leaves it open', () => {
  const ledger = [payment(A, '100.00')];

  test.each([
    ['Scheduled', '-100', 'twice'],
    ['Rejected', '100', 'not_at_bank'],
  ])('whether a row of the type %s moved money', async (type, amount, ifBooked) => {
    const rows = ['type,amount EUR,reference', `Transfer,-100,${A}`, `${type},${amount},${A}`];
    const content = rows.join('\n');
    await expect(read(content)).rejects.toThrow(`line 3: the type "${type}" does not say whether the money moved`);
    expect(await summary(ledger, content, { columns: { status: 'none' } })).toBe(ifBooked);
    expect(await summary(ledger, content, { columns: { type: 'none' } })).toBe('1 matched');
    expect(await summary(ledger, rows.map((row, at) => `${row},${at ? 'booked' : 'status'}`).join('\n'))).toBe(
      ifBooked,
    );
  });

  test("which of two currencies is the amount's", async () => {
    const content = `reference,original,currency,amount,currency\n${A},92,EUR,-100,USD`;
    await expect(read(content)).rejects.toThrow('--columns currency=3 or currency=5');
    expect(await summary(ledger, content, { columns: { currency: '5' } })).toBe('amount');
  });
});

test.each([
  ['-100.50', '1 matched'],
  ['-100', '1 matched'],
  ['-101', 'amount'],
])('a debit of %s beside a fee of 0.50 in its own column', async (amount, expected) => {
  expect(await summary([payment(A, '100.00')], `${HEADER},fee\n${A},${amount},EUR,0.50`)).toBe(expected);
});
