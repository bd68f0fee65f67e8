import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { parseAmount } from '../../examples/payables/csv/amount.js';
import { readInvoices, readOrders } from '../../examples/payables/csv/files.js';

const folder = mkdtempSync(join(tmpdir(), 'payables-csv-'));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(content) {
  const path = join(folder, 'file.csv');
  writeFileSync(path, content);
  return path;
}

const HEADER = 'invoice,vendor,po,amount,currency,memo';
const ROW = 'A-1,Müller,PO-1,1250.50,EUR,';

describe('an amount', () => {
  test.each([
    ['1250.5', 'EUR', '1250.50'],
    ['1250,50', 'EUR', '1250.50'],
    ['1,250.50', 'EUR', '1250.50'],
    ['1.250,50 €', 'EUR', '1250.50'],
    ['1 250,50', 'EUR', '1250.50'],
    ["CHF 1'250.50", 'CHF', '1250.50'],
    ['$1,250,000', 'USD', '1250000.00'],
    ['12,50,000.00', 'INR', '1250000.00'],
    ['100', 'EUR', '100.00'],
    ['0', 'EUR', '0.00'],
    ['1200', 'JPY', '1200'],
    ['0.125', 'KWD', '0.125'],
    ['9007199254740993.01', 'EUR', '9007199254740993.01'],
  ])('%s %s is %s', (text, currency, amount) => {
    expect(parseAmount(text, currency)).toBe(amount);
  });

  test.each([
    ['1.250', 'could be 1.25 or 1250'],
    ['1,250', 'could be 1250 or 1.25'],
    ['1250.505', 'more decimals'],
    ['-5.00', 'negative'],
    ['(5.00)', 'negative'],
    ['$90.00', 'not an amount of EUR'],
    ['1.25E+3', 'may have been rounded'],
    ['12,34,5', 'not an amount'],
  ])('%s is refused', (text, cause) => {
    expect(() => parseAmount(text, 'EUR')).toThrow(cause);
  });
});

describe('a file of invoices', () => {
  test.each([
    ['clean', `${HEADER}\n${ROW}\n`],
    ['from a German spreadsheet', '\ufeffINVOICE;VENDOR;PO;AMOUNT;CURRENCY\r\nA-1;Müller;PO-1;1.250,50;eur\r\n'],
    ['with a title and empty rows', `"Invoices, September"\n\n${HEADER}\n,,,,,\n${ROW}\n\n`],
    ['with tabs and other headings', 'Total\tCurrency\tSupplier\tInvoice No.\tPO #\n1250.5\tEUR\tMüller\tA-1\tPO-1'],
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
    [`${HEADER}\nA-1,Müller,PO-1,5,Euro,`, '"EURO" is not a currency code'],
    [`${HEADER}\nA-1,Müller,PO-1,0.00,EUR,`, 'the amount is zero'],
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
