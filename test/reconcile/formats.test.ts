import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { limits } from '../../protocol/limits.js';
import {
  A,
  against,
  B,
  batch,
  C,
  camt,
  entry,
  flawsIn,
  HEADER,
  payment,
  read,
  sheet,
  summary,
  transaction,
  workbook,
  zip,
} from './files.js';

const ledger = [payment(A, '10.00'), payment(B, '5.00')];
const [a, b] = [entry('10.00', transaction(A)), entry('5', transaction(B, '5.00'))];
const IBAN = 'DE89370400440532013000';

describe('camt', () => {
  const instructed = (currency, value) =>
    `<AmtDtls><InstdAmt><Amt Ccy="${currency}">${value}</Amt></InstdAmt></AmtDtls>`;
  const charges = (...values) =>
    `<Chrgs>${values.map((value) => `<Rcrd><Amt Ccy="EUR">${value}</Amt></Rcrd>`).join('')}</Chrgs>`;
  const reversal = entry('10.00', transaction(A), { direction: 'CRDT', more: '<RvslInd>true</RvslInd>' });
  const fee = '<BkTxCd><Domn><Fmly><SubFmlyCd>CHRG</SubFmlyCd></Fmly></Domn></BkTxCd>';
  const both = transaction(A, '10') + transaction(B, '5');
  const inRefs = (reference, more) => transaction(reference).replace('<Refs>', `<Refs>${more}`);

  test.each([
    ['single entries', [a, b], '2 matched'],
    ['a batch with details', [entry('15', batch(2) + both)], '2 matched'],
    ['a batch that is more than its details', [entry('600', batch(2) + both)], '2 matched, statement'],
    ['a batch with charges', [entry('17', batch(2) + both, { more: charges(2) })], '2 matched'],
    ['a batch whose details have no amounts', [entry('15', transaction(A) + transaction(B))], '2 matched'],
    ['a batch without details', [entry('15', batch(2))], '1 batches'],
    ['a batch with some', [entry('15', batch(2) + transaction(A, '10'))], '1 matched, 1 batches'],
    ['a batch of another sum', [entry('16', batch(2))], '1 batches, not_at_bank, not_at_bank'],
    ['a batch of another count', [entry('15', batch(3))], '1 batches, not_at_bank, not_at_bank'],
    ['a batch described as one', [entry('15', batch(2) + transaction('NOTPROVIDED', '15'))], '1 batches'],
    ['a batch twice', [entry('15', batch(2)), entry('15', batch(2))], '2 batches, twice'],
    ['an entry larger than its detail', [entry('60', transaction(A, '10')), b], '1 matched, statement, amount'],
    ['charges in the entry', [entry('12', transaction(A, '10'), { more: charges(1.5, 0.5) }), b], '2 matched'],
    ['charges that fall short', [entry('60', transaction(A, '10', charges(2))), b], '1 matched, statement, amount'],
    [
      'charges in the transaction',
      [entry('12', transaction(A, '12', instructed('EUR', 10) + charges(2))), b],
      '2 matched',
    ],
    [
      'more than was instructed',
      [entry('60', transaction(A, '60', instructed('EUR', 10) + charges(2))), b],
      '1 matched, amount',
    ],
    ['a fee as large as its payment', [a, b, entry('5', transaction(B), { more: fee })], '2 matched, 1 fees'],
    ['a direct debit', [a, b, entry('7', inRefs(C, '<MndtId>M</MndtId>'))], '2 matched, 1 other'],
    ["a bank's ID that looks like ours", [a, b, entry('7', inRefs('X', `<TxId>${C}</TxId>`))], '2 matched, 1 other'],
    ["a reference as the order's ID", [a, entry('5', inRefs('X', `<PmtInfId>${B}</PmtInfId>`))], '2 matched'],
    ["another payment's reference as the order's ID", [a, entry('5', inRefs(B, `<MsgId>${A}</MsgId>`))], '2 matched'],
    [
      'an odd amount in other business',
      [a, b, entry('7', transaction('X', '', instructed('DEM', 13.69081)))],
      '2 matched, 1 other',
    ],
    ['a pending copy', [a, entry('10', transaction(A), { status: 'PDNG' }), b], '2 matched'],
    ['a reversal and a new booking', [a, reversal, a, b], '2 matched'],
    ['other business', [a, b, entry('7', transaction('NOTPROVIDED')), entry('1.23000', '')], '2 matched, 2 other'],
    [
      'a remittance text',
      [a, entry('5', transaction('X', '', `<RmtInf><Ustrd>A &amp; ${B}</Ustrd></RmtInf>`))],
      '2 matched',
    ],
  ])('with %s', async (_, entries, expected) => {
    expect(await summary(ledger, camt(entries))).toBe(expected);
  });

  test('a payment in another currency matches by what was instructed', async () => {
    const dollars = payment(A, '', { amount: { value: '11.00', currency: 'USD' } });
    expect(await summary([dollars], camt([entry('10', transaction(A, '10', instructed('USD', 11)))]))).toBe(
      '1 matched',
    );
  });

  test.each([
    [
      'with prefixes and an old status',
      camt([a, b])
        .replaceAll('<Cd>BOOK</Cd>', 'BOOK')
        .replace(/<(\/?)(?=[A-Z])/g, '<$1c:'),
    ],
    ['after an empty line', `\ufeff\n${camt([a, b])}`],
    ['in UTF-16', Buffer.from(`\ufeff${camt([a, b])}`, 'utf16le')],
    ['as two documents in one file', `${camt([a])}\n\ufeff${camt([b])}`],
    ['as camt.052', camt([a, b], undefined, { type: 52 })],
    ['as camt.054', camt([a, b], undefined, { type: 54 })],
  ])('reads the same %s', async (_, content) => {
    expect(await summary(ledger, content)).toBe('2 matched');
  });

  test('a notification does not show that a payment is missing', async () => {
    expect(await summary(ledger, camt([a], undefined, { type: 54 }))).toBe('1 matched, statement');
  });

  test("a summary's count is checked", async () => {
    const head = '<TxsSummry><TtlNtries><NbOfNtries>2</NbOfNtries></TtlNtries></TxsSummry>';
    expect(await flawsIn(camt([a], head))).toEqual(['Its summary counts 2 entries, and it has 1.']);
  });

  test.each([
    ['DOCTYPE', `<!DOCTYPE d [<!ENTITY x "${A}">]><Stmt>&x;</Stmt>`],
    ['undefined entity', '<Stmt>&x;</Stmt>'],
    ['cut off', camt([a, b]).slice(0, -40)],
    ['cut off', camt([a]) + camt([b]).slice(0, -40)],
    ['text outside', `${camt([a])}\n${B},-5,EUR`],
    ['no camt.052, camt.053 or camt.054', '<Document><IdVrfctnRpt><Rpt/></IdVrfctnRpt></Document>'],
    ['nested more than', '<a>'.repeat(100)],
    ['longer than', `<a>${'x'.repeat(limits.xmlElementChars * 2)}</a>`],
    ['line 3: CdtDbtInd is "X"', camt([a.replace('DBIT', 'X')])],
    ['Amt has no Ccy', camt([a.replace(' Ccy="EUR"', '')])],
  ])('is refused with its cause: %s', async (cause, content) => {
    await expect(read(content)).rejects.toThrow(cause);
  });
});

describe('MT940', () => {
  const mt940 = (lines, closing = '85,', [opens, closes] = 'FF') =>
    [
      ':20:MARCH',
      ':25:1111',
      ':28C:3',
      `:60${opens}:C260301EUR100,00`,
      ...lines,
      `:62${closes}:C260331EUR${closing}`,
      '-',
    ].join('\r\n');
  const debit = (amount, reference = 'NONREF', type = 'TRF') => `:61:2603100310DR${amount}N${type}${reference}`;
  const second = [debit('5,'), `:86:${B}`];

  test.each([
    ['in field 61, cut to 16 characters', [debit('10,00', `${A.slice(0, 16)}//77`)]],
    ['wrapped', [debit('10,'), `:86:/EREF/${A.slice(0, 7)}`, `${A.slice(7)}/REMI/Paper`]],
    ['in numbered parts', [debit('10,'), `:86:116?00SEPA?20EREF+${A.slice(0, 6)}?2`, `1${A.slice(6)}?22SVWZ+Paper`]],
    ['after a line of dashes', [debit('10,'), ':86:Paper', '---', A]],
    ['after a wrapped time', [debit('10,'), ':86:Paid at 12', `:20:33 ${A}`]],
    [
      'taken back and booked again',
      [debit('10,'), `:86:${A}`, ':61:260311RD10,NTRFNONREF', `:86:${A}`, debit('10,'), `:86:${A}`],
    ],
  ])('finds a reference %s', async (_, lines) => {
    expect(await summary(ledger, mt940([...lines, ...second]))).toBe('2 matched');
  });

  test("SWIFT's envelope, a fee and an original amount are read", async () => {
    const lines = [debit('9,'), '/OCMT/USD10,00/', `:86:${A}`, debit('1,', 'NONREF', 'CHG'), `:86:${A}`, ...second];
    const dollars = payment(A, '', { amount: { value: '10.00', currency: 'USD' } });
    expect(await summary([dollars, ledger[1]], `{1:F01BANK}{2:O940}{4:\r\n${mt940(lines)}}`)).toBe('2 matched, 1 fees');
  });

  test.each([`:86:116?20${A}?30COBADEFF?31${IBAN}`, `:86:/EREF/${A}//CNTP/${IBAN}/COBADEFF/`])(
    'gives the account that was paid: %s',
    async (narrative) => {
      const owed = [payment(A, '10.00', { account: 'NL91ABNA0417164300' })];
      expect(await summary(owed, mt940([debit('10,'), narrative], '90,'))).toBe('payee');
    },
  );

  test('a booking date may lie across New Year', async () => {
    const { statements } = await read(mt940([':61:2512310102D15,NTRFNONREF']));
    expect(statements[0].entries[0].day).toBe('2026-01-02');
  });

  test.each([
    ['come to 95.00 EUR, and the closing balance is 85.00 EUR', mt940(second)],
    ['page 2 is missing', mt940(second, '95,', 'FM')],
    ['page 1 is missing', mt940(second, '95,', 'MF')],
  ])('checks itself: %s', async (detail, content) => {
    expect(await flawsIn(content)).toEqual([expect.stringContaining(detail)]);
  });

  test.each([
    ['cut off', mt940(second).replace(/:62F.*/s, '')],
    ['cut off', `${mt940(second)}\r\n:20:APRIL\r\n:25:1111`],
    ['line 5: "2603X" is not a statement line', mt940([':61:2603X'])],
    ['"261340" is not a date', mt940([':61:261340D5,NTRFNONREF'])],
    ['is not a balance', mt940([], 'many')],
  ])('is refused with its cause: %s', async (cause, content) => {
    await expect(read(content)).rejects.toThrow(cause);
  });
});

describe('BAI2', () => {
  const bai2 = (records, { total = 20_000, status = 1 } = {}) =>
    [
      '01,BANK,ACME,260311,0600,1,,,2/',
      `02,ACME,BANK,${status},260310,,EUR,2/`,
      '03,1111,,010,10000,,/',
      '88,015,8500,,/',
      ...records,
      ...['49', '98', '99'].map((code) => `${code},${total},1/`),
    ].join('\n');
  const records = [
    `16,451,1000,V,260310,,77,${A.slice(0, 15)},ACH/`,
    `16,495,500,S,500,0,0,,,WIRE, ${B.slice(0, 9)}`,
    `88,${B.slice(9)}`,
  ];

  test.each([
    ['a record on each line', bai2(records)],
    ['records side by side', bai2(records).replaceAll('/\n', '/ ')],
    ['a note among them', bai2([...records, '16,890,,,,,Closed on Friday/'])],
  ])('is read with %s', async (_, content) => {
    expect(await summary(ledger, content)).toBe('2 matched');
  });

  test('a lost record breaks the control total and the balances', async () => {
    expect(await flawsIn(bai2(records.slice(0, 1)))).toEqual([
      "The account's control total is 20000, and its amounts come to 19500.",
      expect.stringContaining('come to 90.00 EUR'),
    ]);
  });

  test.each([
    ['cut off', bai2(records).replace(/\n49.*/s, '')],
    ['its group is a test', bai2(records, { status: 4 })],
    ['line 5: "10.00" is not a whole number', bai2(['16,451,10.00,,,,/'])],
    ['"721" is neither a credit nor a debit', bai2(['16,721,1000,,,,/'])],
  ])('is refused with its cause: %s', async (cause, content) => {
    await expect(read(content)).rejects.toThrow(cause);
  });
});

describe('a ZIP', () => {
  test('is read with all that it holds, but for what a desktop leaves in it', async () => {
    const inner = zip({ 'b.xlsx': workbook([sheet([HEADER.split(','), [B, '-5', 'EUR']])]) });
    const content = zip({ 'march/a.xml': camt([a]), 'more.zip': inner, '__MACOSX/._a.xml': '\0', '.DS_Store': '\0' });
    expect(await summary(ledger, content)).toBe('2 matched');
  });

  test('names the member in a difference', async () => {
    const { differences } = await against([], zip({ 'a.xml': camt([a]) }));
    expect(differences[0].atBank[0].file).toBe('file1/a.xml');
  });

  const stored = Buffer.from(zip({ 'a.csv': `${HEADER}\n${A},-10,EUR` }, { level: 0 }));
  function claiming(size) {
    const bytes = Buffer.from(zip({ 'a.xml': camt([a, b]) }));
    bytes.writeUInt32LE(size, bytes.indexOf('PK\x01\x02') + 24);
    return bytes;
  }
  test.each([
    ['a checksum is wrong', Buffer.from(stored.toString('latin1').replace('-10', '-90'), 'latin1')],
    ['cut off or damaged', stored.subarray(0, -30)],
    ['more than 512 MiB of files, once unpacked', claiming(2 ** 30)],
    ['too many bytes', claiming(100)],
    ['nested more than 3 deep', [1, 2, 3].reduce((inner) => zip({ 'z.zip': inner }), stored)],
    ['the ZIP is empty', zip({})],
    ['file1/a.pdf: this is a PDF', zip({ 'a.pdf': '%PDF-1.7' })],
  ])('is refused with its cause: %s', async (cause, content) => {
    await expect(read(content)).rejects.toThrow(cause);
  });
});

test('the limit on transactions holds over all files', async () => {
  const original = { ...limits };
  onTestFinished(() => Object.assign(limits, original));
  Object.assign(limits, { tableRows: 3 });
  await expect(read([camt([a, b]), `${HEADER}\nx,-1,EUR\ny,-1,EUR`])).rejects.toThrow('more than 3 transactions');
});

test.each([
  ['an old Excel workbook', Buffer.from('d0cf11e0a1b11ae10000', 'hex')],
  ['a gzip archive', gzipSync(HEADER)],
  ['an image', Buffer.from('89504e470d0a1a0a', 'hex')],
  ['an OpenDocument', zip({ 'META-INF/manifest.xml': '<a/>' })],
  ['OFX', 'OFXHEADER:100\nDATA:OFXSGML'],
  ['QIF', '!Type:Bank\nD3/10/2026'],
  ['a web page', '<html><table></table></html>'],
  ['a payment order', '<Document><CstmrCdtTrfInitn/></Document>'],
  ['an interim report (MT942)', ':20:A\n:25:1111\n:28C:1\n:34F:EUR0,'],
  ['JSON', '[{"amount":5}]'],
])('%s is refused by its name', async (name, content) => {
  await expect(read(content)).rejects.toThrow(`this is ${name}`);
});

describe('a sound ZIP is not called damaged', () => {
  const statement = camt([entry('10', transaction(A))]);

  test.each(['/out/märz.xml', '../march.xml'])('for the name %s', async (name) => {
    expect((await read([zip({ [name]: statement })])).statements).toMatchObject([{ file: `file1/${name}` }]);
  });

  test('for Deflate64, which Windows uses on large files', async () => {
    const bytes = Buffer.from(zip({ 'march.xml': statement }));
    bytes.writeUInt16LE(9, bytes.indexOf('PK\x01\x02') + 10);
    await expect(read([bytes])).rejects.toThrow('another method than Deflate: unpack it first');
  });
});
