// What the sandbox ERP knows.
import type { OrderRow } from '../csv/files.js';
import type { Invoice } from '../invoice.js';
import { pdfOf } from '../pdf.js';

export type Vendor = { id: string; name: string; account: string };
export type PurchaseOrder = { id: string; vendorId: string; amount: string; currency: string; dueAt?: string };
export type GoodsReceipt = { purchaseOrder: string; amount: string; currency: string };
/** A mail's attachment is a PDF, in base64. */
export type Message = { id: string; attachment: string };
export type Fields = Record<string, string>;

/** Records behind the tools that a payables task has no need of. */
const BACK_OFFICE = {
  accounts: [{ id: '4400', name: 'Trade payables' }],
  articles: [{ topic: 'returns', text: 'Unused goods can be returned within 30 days.' }],
  budgets: [{ costCentre: 'sales', amount: '80000.00', currency: 'EUR' }],
  contracts: [{ vendorId: 'V-101', terms: '30 days net', renews: '2027-03-01' }],
  customers: [{ id: 'C-1', name: 'Harbour Books', country: 'IE' }],
  'exchange-rates': [{ currency: 'USD', perEuro: '1.10' }],
  'expense-claims': [{ id: 'EX-31', costCentre: 'sales', amount: '84.20', currency: 'EUR' }],
  'sales-invoices': [{ id: 'SI-1042', customerId: 'C-1', amount: '1250.00', currency: 'EUR', status: 'overdue' }],
  'sales-orders': [{ id: 'SO-7001', customerId: 'C-1', amount: '1250.00', currency: 'EUR' }],
  shipments: [{ salesOrderId: 'SO-7001', status: 'delivered' }],
  subscriptions: [{ id: 'SUB-9', customerId: 'C-1', plan: 'team' }],
  'tax-rates': [{ country: 'IE', percent: '23' }],
  tickets: [{ id: 'T-204', customerId: 'C-1', title: 'Invoice sent to the wrong address' }],
};

interface Payables {
  vendors: Vendor[];
  'purchase-orders': PurchaseOrder[];
  'goods-receipts': GoodsReceipt[];
  /** Oldest first. */
  invoices: Invoice[];
  mailbox: Message[];
}

/** A collection that is not listed here starts empty. */
export type Records = Payables & Record<string, Fields[]>;

/** This vendor was last paid at another account, and the payment to its new one comes back. */
export const MOVED_VENDOR = 'Brückner Logistik';
export const OLD_ACCOUNT = 'SANDBOX-0000-0017';

export const messageIdOf = ({ number }: Invoice, index: number): string =>
  `${index + 1}-${number.replace(/\W+/g, '-').slice(0, 40)}`;

/** One vendor of the sample has terms by which it is paid at `dueAt`. */
export function recordsFrom(orders: OrderRow[], invoices: Invoice[], dueAt = new Date()): Records {
  const vendors = new Map<string, Vendor>();
  const vendorNamed = (name: string): Vendor => {
    const number = 101 + vendors.size;
    const vendor = vendors.get(name.toLowerCase()) ?? { id: `V-${number}`, name, account: `SANDBOX-0000-0${number}` };
    vendors.set(name.toLowerCase(), vendor);
    return vendor;
  };
  const purchaseOrders = orders.map(({ id, vendor, amount, currency }) => {
    const terms = vendor === 'Cirrus Cloud' && { dueAt: dueAt.toISOString() };
    return { id, vendorId: vendorNamed(vendor).id, amount, currency, ...terms };
  });
  return {
    ...structuredClone(BACK_OFFICE),
    vendors: [...vendors.values()],
    'purchase-orders': purchaseOrders,
    'goods-receipts': orders.map(({ id, received, currency }) => ({ purchaseOrder: id, amount: received, currency })),
    invoices,
    mailbox: invoices.map((invoice, index) => ({
      id: messageIdOf(invoice, index),
      attachment: pdfOf(invoice).toString('base64'),
    })),
  };
}
