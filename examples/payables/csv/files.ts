import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import { type Column, readAmount, readTable } from 'countersign';
import type { Invoice } from '../invoice.js';

export type OrderRow = { id: string; vendor: string; amount: string; currency: string; received: string };

const MAX_BYTES = 1024 * 1024;
const MAX_ROWS = 1000;

/** What a spreadsheet leaves of a long number, or of a broken formula. Many invoices would share it. */
const LOST_NUMBER = /^(\d([.,]\d+)?E\+\d+|#[A-Z/0]+[!?]|#+)$/i;

const SHARED_COLUMNS = {
  vendor: { headings: ['vendor', 'vendor name', 'supplier', 'supplier name'], otherwise: ['contact name', 'contact'] },
  purchaseOrder: { headings: ['po', 'po number', 'po no', 'purchase order', 'order'], otherwise: ['reference'] },
  amount: { headings: ['amount', 'total'] },
  currency: { headings: ['currency'] },
};

export function readInvoices(path: string): Invoice[] {
  const columns = {
    number: { headings: ['invoice', 'invoice number', 'invoice no', 'invoice id'] },
    ...SHARED_COLUMNS,
    memo: { headings: ['memo', 'note', 'notes'], optional: true },
  } satisfies Record<string, Column>;
  // An invoice with no number is read, and its task flags it: one such row must not hold up the others.
  return readRows(path, columns, ['number', 'memo'], (row) => {
    const amount = amountIn(row.amount, row.currency);
    if (!/[1-9]/.test(amount)) throw new Error('the amount is zero');
    return { ...row, number: row.number.replace(LOST_NUMBER, ''), amount, currency: row.currency.toUpperCase() };
  });
}

export function readOrders(path: string): OrderRow[] {
  const seen = new Set<string>();
  return readRows(path, { ...SHARED_COLUMNS, received: { headings: ['received'] } }, [], (row) => {
    const id = row.purchaseOrder.toUpperCase();
    if (seen.has(id)) throw new Error(`the order ${id} is listed twice`);
    seen.add(id);
    const currency = row.currency.toUpperCase();
    const amount = amountIn(row.amount, currency);
    return { id, vendor: row.vendor, amount, currency, received: amountIn(row.received, currency) };
  });
}

function amountIn(text: string, currency: string): string {
  const { value, negative } = readAmount(text, currency);
  if (negative) throw new Error(`the amount "${text}" is negative, and credit notes are not paid`);
  return value;
}

/** Throws one line that names the file, the line and the cause. */
function readRows<Name extends string, Row>(
  path: string,
  columns: Record<Name, Column>,
  mayBeEmpty: NoInfer<Name>[],
  toRow: (cells: Record<Name, string>) => Row,
): Row[] {
  return within(path, () => {
    const { headings, rows } = readTable(readText(path), columns);
    if (rows.length === 0) throw new Error('there are no rows below the header');
    if (rows.length > MAX_ROWS) throw new Error(`the demo takes ${MAX_ROWS} rows at most, and this has ${rows.length}`);
    return rows.map(({ line, cells }) =>
      within(`line ${line}`, () => {
        const empty = (Object.keys(columns) as Name[]).find((name) => !cells[name] && !mayBeEmpty.includes(name));
        if (empty)
          throw new Error(`the column "${headings[empty]}" is empty: fill it in, or delete a row of totals or notes`);
        return toRow(cells);
      }),
    );
  });
}

function within<Value>(place: string, work: () => Value): Value {
  try {
    return work();
  } catch (error) {
    throw new Error(`${place}: ${(error as Error).message}`);
  }
}

function readText(path: string): string {
  const file = statSync(path, { throwIfNoEntry: false });
  if (!file?.isFile()) throw new Error('there is no such file');
  if (file.size > MAX_BYTES) throw new Error('the demo takes files of 1 MiB at most');
  const bytes = readFileSync(path);
  if (!isUtf8(bytes)) throw new Error('this is not UTF-8 text: save it as "CSV UTF-8"');
  return bytes.toString();
}
