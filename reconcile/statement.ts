// What a bank's statement says, whatever its format.
import { formatMoney, fromMinor, type Money, toMinor } from '../protocol/money.js';
import type { Period } from '../protocol/report.js';

/** A debit leaves the account. */
export type Direction = 'debit' | 'credit';

/** Money that moved, or that will. */
export interface Movement {
  /** The movement's line in its file. */
  line: number;
  direction: Direction;
  amount: Money;
  /** What was ordered, where the bank changed the currency or took charges. */
  instructed?: Money;
  booked: boolean;
  /** Where a reference may stand. Tabs part its fields. */
  text: string;
  /** `coded` is the bank's own word that this is a fee. `worded` only has such a word in its text. */
  fee?: 'coded' | 'worded';
  /** The account that a debit went to. */
  counterparty?: string;
  /** Set on one booking for several payments that it does not name. Null if it does not say how many. */
  batchOf?: number | null;
}

/** One booking on the account. */
export interface Entry extends Movement {
  /** When the entry was booked, as the file writes that. */
  day?: string;
  /** The bank's own ID, which is the same in each message that reports the entry. */
  bankId?: string;
  /** The transactions that the entry consists of. */
  details?: Movement[];
}

export interface Balance {
  /** Negative for an overdraft. */
  minor: bigint;
  currency: string;
  /** Such as `2026-03-31`. */
  day?: string;
}

/** Something in a file that does not add up. */
export interface Flaw {
  line: number;
  detail: string;
}

export type PlacedFlaw = Flaw & { file: string };

export const flawAt = ({ file, line }: Statement, detail: string): PlacedFlaw => ({ file, line, detail });
export const flawText = ({ file, line, detail }: PlacedFlaw): string => `${file}, line ${line}: ${detail}`;

/** One account's part of a file. */
export interface Statement {
  file: string;
  line: number;
  format: string;
  /** A statement is final. It repeats what a report said during the day, and a notification tells only of some entries. */
  kind: 'statement' | 'report' | 'notification';
  /** Empty if the file does not name it. */
  account: string;
  /** The period, as far as the file states it. */
  period: Period;
  /** The pages of one `series` are numbered together. */
  page?: { series: string; number: number; last: boolean };
  opening?: Balance;
  closing?: Balance;
  /** Null without balances to check. */
  balancesAddUp: boolean | null;
  entries: Entry[];
  /** The fields of an entry's text that its payer wrote. The others may hold IDs of the bank that look like ours. */
  payersFields: number[];
  flaws: Flaw[];
  /** The file gives no directions, so it was read as a list of payments. */
  unsigned?: boolean;
  /** A heading such as "IBAN" does not say whose account `counterparty` is. */
  counterpartyUnsure?: boolean;
}

export function newStatement(known: Pick<Statement, 'line' | 'format'> & Partial<Statement>): Statement {
  return {
    file: '',
    kind: 'statement',
    account: '',
    period: {},
    balancesAddUp: null,
    entries: [],
    payersFields: [0],
    flaws: [],
    ...known,
  };
}

export const isTable = ({ format }: Statement): boolean => format === 'CSV' || format === 'xlsx';

const FEE_WORD =
  /(?<!\p{L})(fees?|charges?|chrg|commission|geb(ü|ue|\ufffd)hr(en)?|entgelte?|spesen|frais|kosten)(?!\p{L})/iu;

export const feeByWord = (text: string): Movement['fee'] => (FEE_WORD.test(text) ? 'worded' : undefined);

/** One field of a movement's text. */
export const asField = (parts: (string | undefined)[]): string => parts.filter(Boolean).join(' ').replaceAll('\t', ' ');

/** Minor units, with credits positive. */
export const signed = ({ amount, direction }: Pick<Movement, 'amount' | 'direction'>): bigint =>
  direction === 'debit' ? -toMinor(amount) : toMinor(amount);

export function signedValue(minor: bigint, currency: string): string {
  return minor < 0n ? `-${fromMinor(-minor, currency).value}` : fromMinor(minor, currency).value;
}

export function signedText(minor: bigint, currency: string): string {
  return minor < 0n ? `-${signedText(-minor, currency)}` : formatMoney(fromMinor(minor, currency));
}

/** The booked entries' sum in each currency that occurs. */
export function totalsOf(entries: Entry[]): Map<string, bigint> {
  const totals = new Map<string, bigint>();
  for (const entry of entries) {
    const { currency } = entry.amount;
    totals.set(currency, (totals.get(currency) ?? 0n) + (entry.booked ? signed(entry) : 0n));
  }
  return totals;
}
