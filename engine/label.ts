import { isObject, type Json } from '../protocol/json.js';
import { formatMoney, type Money } from '../protocol/money.js';
import { excerpt } from '../protocol/text.js';

/** `pay_invoice INV-1042 1,250.00 EUR`: the tool, its first plain arguments, and the amount once that is known. */
export function labelOf(tool: string, args: Json, amount: Money | null = null): string {
  const plain = (isObject(args) ? Object.values(args) : []).filter((value) => typeof value !== 'object');
  // An amount's parts are often arguments too, and need not be said twice.
  const said = (value: Json): boolean => value === amount?.value || value === amount?.currency;
  const words = plain.filter((value) => !said(value)).map((value) => excerpt(String(value), 40));
  return [excerpt(tool, 128), ...words.slice(0, 2), ...(amount ? [formatMoney(amount)] : [])].join(' ');
}
