import { currencies } from 'countries-list/currencies';
import { excerpt } from './text.js';

/** An exact amount. `value` is a decimal string such as `'1250.00'`. */
export interface Money {
  value: string;
  currency: string;
}

/** What a tool's `amount` returns: a decimal string, or a whole number of minor units. */
export type Amount = Money | { minor: number | bigint | string; currency: string };

// ISO 4217, because the digits in Intl are for display and differ for currencies such as HUF and IQD.
const DIGITS = new Map<string, number>([
  // Currencies that are withdrawn and gone from the list, but that a ledger may still hold.
  ['BGN', 2],
  ['CUC', 2],
  ...Object.entries(currencies).map(([code, { decimals }]) => [code, decimals] as const),
]);

export const isCurrency = (code: string): boolean => DIGITS.has(code);

function digitsOf(currency: string): number {
  const digits = DIGITS.get(currency);
  if (digits === undefined) throw new RangeError(`"${excerpt(currency, 20)}" is not an ISO 4217 currency code`);
  return digits;
}

function wholeUnits(minor: number | bigint | string, currency: string, digits: number): bigint {
  const shown = excerpt(String(minor), 40);
  const [, whole, zeros] = /^0*(\d{1,30})(?:\.(0+))?$/.exec(String(minor)) ?? [];
  if (!whole || (typeof minor === 'number' && !Number.isSafeInteger(minor))) {
    throw new RangeError(`${shown} is not a whole, non-negative number of minor units`);
  }
  // Were 80.00 euros read as cents, the signer and the limits would see a hundredth of what is paid.
  if (zeros?.length === digits && whole !== '0') {
    throw new RangeError(`${shown} could be ${currency} or its minor units. Give it as "value", or drop the decimals`);
  }
  return BigInt(whole);
}

/** Throws a RangeError for anything that is not an exact, non-negative amount. Nothing is rounded. */
export function toMinor(amount: Amount): bigint {
  const currency = String(amount.currency).toUpperCase();
  const digits = digitsOf(currency);
  if ('minor' in amount) return wholeUnits(amount.minor, currency, digits);
  const { value } = amount;
  if (typeof value !== 'string') throw new RangeError(`the amount must be a decimal string, not a ${typeof value}`);
  if (value.startsWith('-')) throw new RangeError(`the amount ${excerpt(value, 40)} is negative`);
  const [, whole, fraction = ''] = /^0*(\d{1,24})(?:\.(\d+))?$/.exec(value) ?? [];
  if (!whole) throw new RangeError(`"${excerpt(value, 40)}" is not a decimal amount such as 1250.00`);
  if (/[1-9]/.test(fraction.slice(digits))) {
    throw new RangeError(`${excerpt(value, 40)} has more decimals than ${currency}, which has ${digits}`);
  }
  return BigInt(whole + fraction.slice(0, digits).padEnd(digits, '0'));
}

export function fromMinor(minor: bigint, currency: string): Money {
  const digits = digitsOf(currency);
  const text = minor.toString().padStart(digits + 1, '0');
  return { value: digits ? `${text.slice(0, -digits)}.${text.slice(-digits)}` : text, currency };
}

/** The one spelling of an amount: an upper-case currency, and exactly its number of decimals. */
export function toMoney(amount: Amount): Money {
  return fromMinor(toMinor(amount), String(amount.currency).toUpperCase());
}

/** `1,250.00 EUR` */
export function formatMoney({ value, currency }: Money): string {
  return `${value.replace(/^\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ','))} ${currency}`;
}
