// The one spelling of a business key, a name and an account. The ledger stores these, and SQL only compares them.
import { excerpt, visible } from './text.js';

const IGNORABLE = /[\p{Default_Ignorable_Code_Point}\ufff9-\ufffb]/gu;
const SHOWN_CHARS = 200;

/** A business key without invisible characters, in NFC, and trimmed. Letter case counts. */
export function normalKey(key: string): string {
  return key
    .replace(IGNORABLE, '')
    .normalize('NFC')
    .replace(/^[\s\p{Cc}]+|[\s\p{Cc}]+$/gu, '');
}

/** Lower case alone would leave "ß" apart from "SS", and a final sigma apart from the others. */
const caseless = (text: string): string => text.toLowerCase().toUpperCase().toLowerCase().normalize('NFC');

/** Gives one value for two keys that differ only in letter case. */
export const caselessKey = (key: string): string => caseless(normalKey(key));

const plain = (name: string): string =>
  name
    .replace(IGNORABLE, '')
    .replace(/(?!\s)[\p{Cc}\p{Cf}\p{Cs}]/gu, '')
    .replace(/\s+/g, ' ')
    .trim();

/** A payee's name as people are shown it. Invisible padding never pushes the name itself out. */
export function shownName(name: string): string {
  return excerpt(visible(name).length > SHOWN_CHARS ? plain(name) : name, SHOWN_CHARS);
}

/**
 * Folds a name, to tell whether two names could be one person or one payee. A folded name must never grant access. A
 * name that is shown has its invisible characters as escapes, so those are read back first.
 */
export function normalName(name: string): string {
  const unescaped = name.replace(/\\u([\da-f]{4})/g, (_, unit: string) =>
    String.fromCharCode(Number.parseInt(unit, 16)),
  );
  return caseless(plain(unescaped.normalize('NFKC')));
}

/** ISO 13616: with its first four characters moved to the end and A as 10, it leaves 1 when divided by 97. */
function isIban(text: string): boolean {
  if (!/^[A-Z]{2}\d{2}[A-Z\d]{11,30}$/i.test(text)) return false;
  const digits = [...text.slice(4), ...text.slice(0, 4)].map((character) => Number.parseInt(character, 36)).join('');
  return BigInt(digits) % 97n === 1n;
}

/** Only a valid IBAN loses its case and spaces. In any other account, such as a wallet's address, they may matter. */
export function normalAccount(account: string): string {
  const compact = account.replace(/\s/g, '');
  return isIban(compact) ? compact.toUpperCase() : account;
}
