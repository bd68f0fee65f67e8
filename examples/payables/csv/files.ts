import { type Invoice, normalise } from '../invoice.js';
import { parseAmount } from './amount.js';
import { readTable } from './table.js';

export type OrderRow = { id: string; vendor: string; amount: string; currency: string; received: string };

const SHARED_COLUMNS = {
  vendor: { headings: ['vendor', 'vendorname', 'supplier', 'suppliername'] },
  purchaseOrder: { headings: ['po', 'ponumber', 'pono', 'purchaseorder', 'order'] },
  amount: { headings: ['amount', 'total'] },
  currency: { headings: ['currency'] },
};

export function readInvoices(path: string): Invoice[] {
  return readTable(
    path,
    {
      number: { headings: ['invoice', 'invoicenumber', 'invoiceno', 'invoiceid'] },
      ...SHARED_COLUMNS,
      memo: { headings: ['memo', 'note', 'notes'], optional: true },
    },
    (row) => {
      const currency = row.currency.toUpperCase();
      const amount = parseAmount(row.amount, currency);
      if (!/[1-9]/.test(amount)) throw new Error('the amount is zero');
      if (!normalise(row.number)) throw new Error(`"${row.number}" is not an invoice number`);
      return { ...row, amount, currency };
    },
  );
}

export function readOrders(path: string): OrderRow[] {
  const seen = new Set<string>();
  return readTable(path, { ...SHARED_COLUMNS, received: { headings: ['received'] } }, (row) => {
    const id = row.purchaseOrder.toUpperCase();
    if (seen.has(id)) throw new Error(`the order ${id} is listed twice`);
    seen.add(id);
    const currency = row.currency.toUpperCase();
    const amount = parseAmount(row.amount, currency);
    return { id, vendor: row.vendor, amount, currency, received: parseAmount(row.received, currency) };
  });
}
