import { hasNumber, type Invoice, money } from './invoice.js';
import type { GoodsReceipt, PurchaseOrder, Vendor } from './sandbox/records.js';

export interface Papers {
  vendor: Vendor | undefined;
  order: PurchaseOrder | undefined;
  receipt: GoodsReceipt | undefined;
}

type Match = { matches: true; vendor: Vendor; order: PurchaseOrder } | { matches: false; reason: string };

/** What is billed must be what was ordered from this vendor, and what arrived. */
export function threeWayMatch(invoice: Invoice, { vendor, order, receipt }: Papers): Match {
  const no = (reason: string): Match => ({ matches: false, reason });
  if (!hasNumber(invoice)) return no('The invoice has no number, so a second copy could not be told from it.');
  if (!vendor) return no(`The ERP has no vendor ${invoice.vendor}.`);
  if (!order) return no(`The ERP has no order ${invoice.purchaseOrder}.`);
  if (order.vendorId !== vendor.id) return no(`${order.id} was placed with another vendor.`);
  if (money(order) !== money(invoice)) return no(`${order.id} is for ${money(order)}.`);
  if (!receipt) return no(`Nothing has arrived for ${order.id}.`);
  if (money(receipt) !== money(order)) return no(`Goods worth ${money(receipt)} have arrived for ${order.id}.`);
  return { matches: true, vendor, order };
}
