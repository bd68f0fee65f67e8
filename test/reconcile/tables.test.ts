import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { limits } from '../../protocol/limits.js';
import { readTable } from '../../reconcile/table.js';
import { A, against, B, C, flawsIn, HEADER, keyOf, payment, read, sheet, summary, workbook } from './files.js';

const ledger = [payment(A, '1250.00'), payment(B, '80.50')];
const DATED = 'Date,Description,Amount,Currency';

describe('a statement in CSV', () => {
  const uuid = B.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  const clean = `${HEADER}\n${A},-1250.00,EUR\n${B},-80.50,EUR\n`;

  test.each([
    ['as a list of payments', `${HEADER}\n${A},1250.00,EUR\n${B},80.50,EUR\n`],
    ['with negative debits', `${HEADER}\n${A},-1250.00,EUR\n${B},(80.50),eur`],
    ['with a title and bars', `sep=|\nMarch\n\nCcy|Amount|Ref.\nEUR|1250|${A}\n||\nCcy|Amount|Ref.\nEUR|80.5|${B}`],
    ['under a summary', `Account,Currency,Balance,Date\n1111,EUR,5.00,2026-03-31\n\n${clean}`],
    ['with a debit column', `Description,Paid out,Paid in,Currency\n${A},"1,250.00",,EUR\n${B},80.50,0.00,EUR`],
    ['with a direction', `${HEADER},D/C\n${A},1250.00,EUR,D\n${B},80.50,EUR,debit`],
    ['with a suffix', `${HEADER}\n${A},1250.00 DR,EUR\n${B},80.50DR,EUR`],
    ['with the currency in a heading', `Reference\tAmount (EUR)\n${A}\t1250\n${B}\t80.50`],
    ['with the currency after a heading', `Item;Betrag in EUR\n${A};-1250\n${B};-80,50`],
    ['with the currency as a sign', `Item;Amount\n${A};-€1250\n${B};-80,50 €`],
    ['beside a foreign amount', `Text,Amount (EUR),Amount (foreign)\n${A},-1250,-7\n${B},-80.50,`],
    ['in capitals and longer text', `${HEADER}\nSEPA EREF+${A.toUpperCase()} INV 7,1250,EUR\n${keyOf('b')},80.5,EUR`],
    ['wrapped or joined', `${HEADER}\n"REF${A.slice(0, 20)}\n${A.slice(20)}DATE",1250,EUR\n${uuid},80.50,EUR`],
    ['in two columns', `Text,${HEADER}\n${A},NONREF,1250,EUR\n${B},${B},80.50,EUR`],
    ['under any heading', `Text,Amount,Currency,Viite\nInvoice,-1250,EUR,${A}\nInvoice,-80.50,EUR,${B}`],
    ['across two cells', `One,Amount,Currency,Two\n${A.slice(0, 9)},-1250,EUR,${A.slice(9)}\n${B},-80.50,EUR,`],
    ['in the next row', `${DATED}\n3/10,To ${A.slice(0, 5)},-1250,EUR\n,${A.slice(5)}\n3/10,To,-80.50,EUR\n3/10,${B}`],
    ['as one line for both', `${HEADER}\n${A} ${B},1330.50,EUR`],
    [
      'with totals and a footer',
      `${DATED}\n3/10,${A},-1250,EUR\n3/10,${B},-80.50,EUR\nTotal,,-1330.50,\n,,-1330.50,EUR\nPage 1`,
    ],
    ['in UTF-16', Buffer.from(`\ufeff${clean}`, 'utf16le')],
    ['in big-endian UTF-16', Buffer.from(`\ufeff${clean}`, 'utf16le').swap16()],
    [
      'from a German bank',
      Buffer.from(`Verwendungszweck;Betrag;Währung\r\nMüller ${A};-1.250;EUR\r\n${B};80,50-;EUR\r\n`, 'latin1'),
    ],
  ])('reads the same %s', async (_, content) => {
    expect(await summary(ledger, content)).toBe('2 matched');
  });

  test('other business is counted, and a company called Total is no sum', async () => {
    const rows = [
      `3/10,${A},-1250,EUR`,
      `3/10,${B},-80.50,EUR`,
      '3/11,Total,-90,EUR',
      `3/12,${C},70,EUR`,
      'Total,,n/a,',
    ];
    expect(await summary(ledger, [DATED, ...rows].join('\n'))).toBe('2 matched, 2 other');
    expect(await summary([], `${HEADER}\nTotal Energies,-90,EUR\nTotal:,-90,EUR`)).toBe('1 other');
  });

  test.each([
    ['a status', `${HEADER},State\n${A},-1250,EUR,COMPLETED\n${B},-80.50,EUR,REVERTED`],
    ['any other cell', `${HEADER},Info\n${A},-1250,EUR,Umsatz gebucht\n${B},-80.50,EUR,Umsatz vorgemerkt`],
    ['the date', `${DATED}\n3/10,${A},-1250,EUR\nPending,${B},-80.50,EUR`],
  ])('%s may say that no money moved', async (_, content) => {
    expect(await summary(ledger, content)).toBe('1 matched, not_at_bank');
  });

  test.each([
    ['a column with no heading', `${HEADER},\nx,5,EUR,\ny,6,EUR,CR`],
    ['a column with an unknown heading', `${HEADER},Richting\nx,5,EUR,Af\ny,6,EUR,Bij`],
    ['a plus', `${HEADER}\nx,5,EUR\ny,+6,EUR`],
    ['the lack of DR', `${HEADER}\nx,5 DR,EUR\ny,6,EUR`],
    ['a type', `${HEADER},Type\nx,5,EUR,debit\ny,6,EUR,credit`],
  ])('%s marks a credit among amounts with no minus', async (_, content) => {
    const { statements } = await read(content);
    expect(statements[0].entries.map(({ direction }) => direction)).toEqual(['debit', 'credit']);
  });

  test('balances show that amounts with no sign are credits', async () => {
    const { statements } = await read(`${HEADER},Balance\nx,5,EUR,105\ny,6,EUR,111`);
    expect(statements[0].entries.map(({ direction }) => direction)).toEqual(['credit', 'credit']);
  });

  test.each([
    [{ debits: 'positive' }, `reference,amount\n${A},1250\n${B},80.50\nRefund,-3`],
    [{ columns: { amount: 'Сумма' } }, `Скидка;Сумма;Текст\n1;-1250;${A}\n2;-80,50;${B}\n0;3;Refund`],
    [{ columns: { amount: '2', direction: '3' } }, `${A},1250,D\n${B},80.50,D\nRefund,3,C`],
    [{ columns: { debit: '3', credit: '2' } }, `Kontoutdrag\nTekst;Inn;Ut\n${A};;1250\n${B};;80,50\nRefund;3;`],
    [{ columns: { amount: '2' } }, `${A};-1250\n${B};-80,50;x\nRefund;3;x\nEnd;of;file`],
    [{ columns: { amount: '2' } }, `Tili;12345;\nViesti;Määrä;Nimi\n${A};-1250;\n${B};-80,50;\nRefund;3;`],
    [{ columns: { amount: 'Net' } }, `Text,Amount,Net\n${A},-1,-1250\n${B},-1,-80.50\nRefund,1,3`],
    [{ columns: { status: 'none' } }, `Text,Amount,State\n${A},-1250,NY\n${B},-80.50,CA\nRefund,3,TX`],
  ])('the options %j say what the file does not', async (options, content) => {
    expect(await summary(ledger, content, { currency: 'eur', ...options })).toBe('2 matched, 1 other');
  });

  test('--currency does not overrule a column of currencies', async () => {
    const content = `Text,Amount,Valuutta\n${A},-1250,USD`;
    await expect(read(content, { currency: 'EUR' })).rejects.toThrow('give --columns currency=3');
    expect(await summary([ledger[0]], content, { currency: 'EUR', columns: { currency: 'none' } })).toBe('1 matched');
  });

  test.each([
    ['"1,250",JPY', '1250'],
    ['1.250,KWD', '1.250'],
  ])("a currency's decimals explain %s", async (cells, value) => {
    expect((await read(`${HEADER}\n${A},${cells}`)).statements[0].entries[0].amount.value).toBe(value);
  });

  test.each([
    ['the file is empty', ''],
    ['no table with columns', 'Dear customer'],
    ['are 1 "Päivä", 2 "Määrä". Name or number them, as in --columns', 'Päivä;Määrä\n1.3.2026;-5,00'],
    ['2 "5", 3 "EUR"', `${A},5,EUR`],
    ['save the file as "CSV UTF-8"', Buffer.from(`${HEADER}\n${A},1,EUR`, 'utf16le')],
    ['has a sign that was lost', Buffer.from(`${HEADER}\n${A},£5,GBP`, 'latin1')],
    ['give --columns amount=2 or amount=4', `${HEADER},Betrag\n${A},5,EUR,6`],
    ['there is no column "Ccy2"', `${HEADER}\n${A},5,EUR`, { currency: 'Ccy2' }],
    ['there is no column "9"', `${HEADER}\n${A},5,EUR`, { direction: '9' }],
    ['line 2: it names no currency', `reference,amount\n${A},$5`],
    ['line 2: the amount "1.250" could be', `${HEADER}\n${A},1.250,EUR`],
    ['line 2: "80¹" is not an amount', `${HEADER}\n${A},80¹,EUR`],
    ['line 2: "####" is not an amount', `${DATED}\n3/10,Rent,####,EUR`],
    ['no row has an amount', 'Date,Amount,Net\n3/10,,-5\n3/11,,-6'],
    ['line 2: there are more cells', `${HEADER}\n${A},80,50,EUR`],
    ['line 3: it has a reference and no amount', `${HEADER}\n${A},5,EUR\n${B}`],
    ['line 3: it has no debit', `Text,Debit,Kredit,Currency\nx,5,,EUR\ny,,6,EUR`],
    ['both a debit and a credit', `reference,debit,credit,currency\n${A},5,5,EUR`],
    ['line 3: a negative debit', `reference,debit,credit,currency\n${A},5,,EUR\n${A},-5,,EUR`],
    ['neither "debit" nor "credit"', `${HEADER},direction\n${A},5,EUR,north`],
    ['column 4 ("Д", "К") may give their direction', `${HEADER},Тип\nx,5,EUR,Д\ny,6,EUR,К`],
    ['column 4 ("H") may give their direction', `${HEADER},\n${A},5,EUR,H`],
    ['line 3: other rows say whether', `${HEADER},Type\nx,5,EUR,deposit\ny,6,EUR,refund`],
    ['the balances do not show their direction', `${HEADER},Balance\n${A},5,EUR,100`],
    ['the status "returned"', `${HEADER},status\n${A},5,EUR,returned`],
    ['--debits', `${HEADER}\n${A},5,EUR\n${B},6,EUR\n${B},-6,EUR`],
    [`longer than ${limits.tableLineChars}`, `${HEADER}\n${','.repeat(limits.tableLineChars)}x`],
  ])('is refused with its cause: %s', async (cause, content, columns?) => {
    await expect(read(content, { columns })).rejects.toThrow(cause);
  });
});

describe("a table's balances", () => {
  const table = (rows) =>
    [`${HEADER},Balance`, ...rows.map(([amount, after]) => `x,${amount},EUR,${after}`)].join('\n');

  test('add up in any order, and not with a row left out', async () => {
    // Debits alone, so that no balance recurs and each row in the middle is needed.
    const histories = fc.array(fc.integer({ min: 1, max: 999 }), { minLength: 5, maxLength: 12 }).chain((debits) => {
      let balance = 5000;
      const rows = debits.map((debit) => {
        balance -= debit;
        return [-debit, balance];
      });
      const lost = fc.constantFrom(...rows.slice(1, -1));
      return fc.tuple(fc.shuffledSubarray(rows, { minLength: rows.length }), lost);
    });
    const property = fc.asyncProperty(histories, async ([rows, lost]) => {
      expect(await read(table(rows))).toMatchObject({ flaws: [], statements: [{ balancesAddUp: true }] });
      expect(await flawsIn(table(rows.filter((row) => row !== lost)))).toHaveLength(1);
    });
    await fc.assert(property, { seed: 27, numRuns: 40 });
  });

  test.each([
    [
      'only at the end of a day',
      table([
        [-1, 99],
        [-2, ''],
        [-3, 94],
      ]),
    ],
    [
      'repeated through a day',
      table([
        [-1, 99],
        [-2, 94],
        [-3, 94],
      ]),
    ],
    ['after fees', `${HEADER},Fee,Balance\nx,-1,EUR,0,99\ny,-2,EUR,0.50,96.50`],
    ['of two currencies', `${HEADER},Balance\nx,-1,EUR,99\nx,-1,USD,9\ny,-2,EUR,97\ny,-2,USD,7`],
    ['of two accounts', `${HEADER},Balance,IBAN\nx,-1,EUR,99,one\nx,-1,EUR,9,two\ny,-2,EUR,97,one\ny,-2,EUR,7,two`],
    ['in rows of their own', `${DATED}\n3/1,Opening balance,100,EUR\n3/2,x,-5,EUR\n3/31,Closing balance,95,EUR`],
  ])('may stand %s', async (_, content) => {
    expect(await read(content)).toMatchObject({ flaws: [], statements: [{ balancesAddUp: true }] });
  });

  test('a break is a difference that names its line', async () => {
    expect(
      (
        await against(
          [],
          table([
            [-1, 99],
            [-2, 90],
          ]),
        )
      ).differences,
    ).toMatchObject([
      { kind: 'statement', detail: 'file1, line 3: The balance is 90.00 EUR, and the rows lead to 97.00 EUR.' },
    ]);
  });
});

describe('a workbook', () => {
  const rows = sheet([
    ['March'],
    ['Reference', 'Amount', 'Currency'],
    [A, { stored: '-1.25E+3' }, 'EUR'],
    [B, { stored: '-80.499999999999986' }, 'EUR'],
  ]);

  test.each([
    ['Pending', '1 matched, not_at_bank'],
    ['Pending transactions', '1 matched, not_at_bank'],
    ['Vorgemerkte Umsätze', '1 matched, not_at_bank'],
    ['Booked and pending', '2 matched'],
  ])('the name %s speaks for the rows of its sheet that have no status', async (name, expected) => {
    const mixed = sheet([
      ['Reference', 'Amount', 'Currency', 'Status'],
      [A, '-1250', 'EUR', 'Booked'],
      [B, '-80.50', 'EUR'],
    ]);
    expect(await summary(ledger, workbook([mixed], {}, [name]))).toBe(expected);
  });

  test('gives the amounts that Excel shows, and a sheet of notes is passed over', async () => {
    expect(await summary(ledger, workbook([sheet([['Exported by', 'clerk']]), rows, '']))).toBe('2 matched');
  });

  test.each([
    [
      'sheet S2: no heading says',
      [
        rows,
        sheet([
          ['Viite', 'Määrä'],
          [C, '5'],
        ]),
      ],
    ],
    ['more decimals than EUR', [sheet([HEADER.split(','), [A, { stored: '1.234' }, 'EUR']])]],
    ['the workbook is empty', ['']],
    [`more than ${limits.tableCells} cells`, [`${rows}<row r="9000"><c r="XFD9000"><v>1</v></c></row>`]],
    ['nested more than', ['<a>'.repeat(100)]],
    ['outside of its sheet', [`${rows}<row r="1e9"></row>`]],
    ['the workbook is damaged', ['<row r="2"></row><row r="1"></row>']],
  ])('is refused with its cause: %s', async (cause, sheets) => {
    await expect(read(workbook(sheets))).rejects.toThrow(cause);
  });

  test('is refused for what it unpacks to', async () => {
    const styles = new Uint8Array(limits.workbookOtherBytes + 1);
    await expect(read(workbook([rows], { 'xl/styles.xml': styles }))).rejects.toThrow('a workbook may unpack to');
  });
});

test.each([
  ['Сумма', 'Скидка,Сумма'],
  ['金額', '手数料,金額'],
  ['Address 2', 'Address 1,Address 2'],
  ['#', '%,#'],
  ['Débit', 'Credit,DEBIT (EUR)'],
  ['कल', 'काल,कल'],
])('readTable tells the heading %s from its neighbour', (heading, header) => {
  const { rows } = readTable(`id,${header}\n7,wrong,right`, { id: { headings: ['id'] }, it: { headings: [heading] } });
  expect(rows[0].cells.it).toBe('right');
});
