// Whether two spellings are one account. A bank may give the domestic number of an account that we know by its IBAN.
import { normalAccount } from '../protocol/names.js';

const IBAN = /^[A-Z]{2}\d\d[A-Z\d]{11,30}$/;
const MASKED = /^[*•X.]{2,}([A-Z\d]{4,})$/;
const SHORTEST_NUMBER = 5;

const compact = (account: string): string => account.toUpperCase().replace(/\s/g, '');

/** `37040044/532013000` is a bank's code and an account's number. Zeros in front of either are padding. */
function partsOf(account: string): string[] {
  return account
    .split(/[/:]/)
    .map((part) => part.replace(/[^A-Z\d]/g, '').replace(/^0+/, ''))
    .filter(Boolean);
}

function holds(whole: string, part: string): boolean {
  const shown = MASKED.exec(part)?.[1];
  if (shown) return whole.endsWith(shown);
  const parts = partsOf(part);
  if (IBAN.test(part) || !/^\d+$/.test(parts.join('')) || parts.join('').length < SHORTEST_NUMBER) return false;
  if (IBAN.test(whole)) return parts.every((each) => whole.includes(each, 4));
  const own = partsOf(whole);
  return own.join('') === parts.join('') || (parts.length === 1 && own.at(-1) === parts[0]);
}

/** Banks fill an empty field with a dash or `NOTPROVIDED`. */
export const isAccount = (text: string | undefined): text is string => /[\d@]/.test(text ?? '');

export function sameAccount(one: string, other: string): boolean {
  const a = compact(one);
  const b = compact(other);
  return normalAccount(one) === normalAccount(other) || holds(a, b) || holds(b, a);
}
