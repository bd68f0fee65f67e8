import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { readInvoices, readOrders } from '../../examples/payables/csv/files.js';
import { normalise } from '../../examples/payables/invoice.js';
import { threeWayMatch } from '../../examples/payables/match.js';

const folder = mkdtempSync(join(tmpdir(), 'payables-csv-'));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(content) {
  const path = join(folder, 'file.csv');
  writeFileSync(path, content);
  return path;
}

const HEADER = 'invoice,vendor,po,amount,currency,memo';
const ROW = 'A-1,Müller,PO-1,1250.50,EUR,';

describe('a file of invoices', () => {
  test.each([
    ['clean', `${HEADER}\n${ROW}\n`],
    ['from a German spreadsheet', '\ufeffINVOICE;VENDOR;PO;AMOUNT;CURRENCY\r\nA-1;Müller;PO-1;1.250,50;eur\r\n'],
    ['with a title and empty rows', `"Invoices, September"\n\n${HEADER}\n,,,,,\n${ROW}\n\n`],
    ['with tabs and other headings', 'Total\tCurrency\tSupplier\tInvoice No.\tPO #\n1250.5\tEUR\tMüller\tA-1\tPO-1'],
    [
      'from an accounting package',
      '*ContactName,*InvoiceNumber,Reference,Total,Currency\nMüller,A-1,PO-1,1250.5000,EUR',
    ],
    ['with a reference beside its order', `${HEADER},reference,contact\n${ROW},R-9,Front desk`],
    ['typed with spaces', `${HEADER}\nA-1, "Mu\u0308ller", PO-1 , "1,250.50", EUR`],
  ])('reads the same %s', (_, content) => {
    expect(readInvoices(saved(content))).toEqual([
      { number: 'A-1', vendor: 'Müller', purchaseOrder: 'PO-1', amount: '1250.50', currency: 'EUR', memo: '' },
    ]);
  });

  test.each([
    ['', 'there is no header'],
    [HEADER, 'no rows below the header'],
    ['invoice,vendor,po,amount\nA,B,C,1', 'line 1: the header has no column "currency"'],
    [`${HEADER},total\n${ROW},1`, 'both "amount" and "total"'],
    [`Title\n${HEADER}\n\nA-1,Müller,PO-1,1.250,EUR,`, 'line 4: the amount "1.250" could be'],
    [`${HEADER}\nA-1,Müller,PO-1,1,250.50,EUR,Paper`, 'line 2: there are more cells than headings'],
    [`${HEADER}\n${ROW}\nA-2,,PO-1,5,EUR,`, 'line 3: the column "vendor" is empty'],
    [`${HEADER}\nA-1,Müller,PO-1,5,Euro,`, '"EURO" is not an ISO 4217 currency code'],
    [`${HEADER}\nA-1,Müller,PO-1,0.00,EUR,`, 'the amount is zero'],
    [`${HEADER}\nA-1,Müller,PO-1,(5.00),EUR,`, 'credit notes are not paid'],
    ['vendor,po,amount,currency\nA,B,1,EUR', 'the header has no column "invoice"'],
    [`${HEADER}\n${ROW}"never closed\n${ROW}`, 'Quote Not Closed'],
    [Buffer.from(`${HEADER}\n${ROW}`, 'latin1'), 'save it as "CSV UTF-8"'],
    [`${HEADER}\n${`${ROW}\n`.repeat(1001)}`, '1000 rows at most'],
  ])('is refused with its cause (%#)', (content, cause) => {
    expect(() => readInvoices(saved(content))).toThrow(cause);
  });
});

test('an order that is listed twice is refused', () => {
  const file = saved('po,vendor,amount,currency,received\nPO-1,A,5,EUR,5\npo-1,A,6,EUR,6');
  expect(() => readOrders(file)).toThrow('line 3: the order PO-1 is listed twice');
});

test.each(['', '-', 'n/a', '2.02601E+11', '#REF!'])(
  'a row numbered "%s" is read with the others, and matches nothing',
  (number) => {
    const invoices = readInvoices(saved(`${HEADER}\n${ROW.replace('A-1', number)}\n${ROW}`));
    const money = { amount: '1250.50', currency: 'EUR' };
    const papers = { vendor: { id: 'V' }, order: { id: 'PO-1', vendorId: 'V', ...money }, receipt: money };
    expect(invoices.map((invoice) => threeWayMatch(invoice, papers))).toMatchObject([
      { matches: false, reason: expect.stringContaining('has no number') },
      { matches: true },
    ]);
  },
);

test('a break between digits tells invoices apart, however it is typed', () => {
  expect(new Set(['26-1-12', '26-11-2', '261-12', '26112'].map(normalise)).size).toBe(4);
  expect(new Set(['26-1-12', '26/01/012', '26 – 1 – 12', '2\u200b6.1.12'].map(normalise)).size).toBe(1);
});
