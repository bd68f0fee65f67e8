// Which way each row of a table moved its money. A sign, a column or a word may say so, and only the whole file shows
// what a sign means.
import { describeColumns, type Layout } from './columns.js';
import { wholeReferencesIn } from './references.js';
import type { Direction } from './statement.js';
import type { Row } from './table.js';

const DEBIT = /^(d|dr|db|dbit|debit|debet|out|outgoing|withdrawal|s|soll|af|-)$/i;
const CREDIT = /^(c|cr|crdt|credit|in|incoming|deposit|h|haben|bij|\+)$/i;
/** Alone in a column, a `C` may mean "cleared", and `IN` India. */
const UNMISTAKABLE = /^(dr|cr|dbit|crdt|debit|credit|soll|haben)$/i;

export type Debits = 'negative' | 'positive';

/** A row's amount, before the file as a whole has said what its sign means. */
export interface Signed extends Row {
  sign: '-' | '+' | '';
  stated: Direction | undefined;
  /** The cells that its payer wrote. */
  written: string;
}

export const directionIn = (word: string): Direction | undefined =>
  DEBIT.test(word) ? 'debit' : CREDIT.test(word) ? 'credit' : undefined;

/** In a file with no signs, the column of directions is known by what it holds, whatever its heading. */
function directionColumn(rows: Signed[], { headings, places }: Layout): number | undefined {
  const known = new Set(Object.values(places).flat());
  const others = (rows[0]?.cells ?? []).map((_, place) => place).filter((place) => !known.has(place));
  const valuesAt = (place: number): string[] => [...new Set(rows.map(({ cells }) => cells[place] ?? ''))];
  const found = others.find((place) => {
    const values = valuesAt(place).filter(Boolean);
    const directions = new Set(values.map(directionIn));
    return !directions.has(undefined) && (directions.size === 2 || values.some((value) => UNMISTAKABLE.test(value)));
  });
  if (found !== undefined) return found;
  for (const place of others) {
    const values = valuesAt(place);
    const heading = headings[place]?.toLowerCase() ?? '';
    const isCode = (value: string): boolean =>
      /^\p{L}$/u.test(value) || (value !== '' && heading.includes(value.toLowerCase()));
    const allCredits = values.every((value) => directionIn(value) === 'credit');
    if (allCredits || (values.length === 2 && values.every(isCode))) {
      throw new Error(
        `no amount has a sign, and column ${place + 1} ("${values.join('", "')}") may give their direction: ` +
          `write "debit" and "credit" there and give --columns direction=${place + 1}, or give --debits positive if all is money that left`,
      );
    }
  }
  return undefined;
}

/** A minus that only repeats "debit" is harmless. One that stands on some debits alone may mean a reversal. */
function checkStatedSigns(rows: Signed[]): void {
  const plainDebits = rows.some(({ stated, sign }) => stated === 'debit' && sign !== '-');
  const odd = rows.find(({ stated, sign }) => sign === '-' && (stated === 'credit' || (stated && plainDebits)));
  if (!odd) return;
  throw new Error(
    `line ${odd.line}: a negative ${odd.stated} could go either way: write it without its sign, as a debit or a credit`,
  );
}

/** Whether most references would only come back, if negative amounts were the debits. */
function mostlyPositive(rows: Signed[]): boolean {
  const nets = new Map<string, number>();
  for (const { written, sign } of rows) {
    const [word] = wholeReferencesIn(written);
    if (word) nets.set(word.hex, (nets.get(word.hex) ?? 0) + (sign === '-' ? -1 : 1));
  }
  return [...nets.values()].reduce((sum, net) => sum + Math.sign(net), 0) > 0;
}

/** Where only credits are marked, as by `CR`, the rest are debits, and the other way round. */
function unmarkedDirection(rows: Signed[], marked: (Direction | undefined)[], { places }: Layout): Direction {
  const marks = new Set(marked.filter(Boolean));
  const hasType = ({ cells }: Row): boolean => places.type.some((place) => cells[place]);
  const unclear = rows.find((row, at) => !marked[at] && (marks.size === 2 || (marks.size === 1 && hasType(row))));
  if (unclear) {
    throw new Error(
      `line ${unclear.line}: other rows say whether they are a debit or a credit, and this does not: ` +
        'write that in, or give --debits positive if such rows are money that left',
    );
  }
  return marks.has('debit') ? 'credit' : 'debit';
}

/** `balancesAgree` tells whether the file's balances bear a reading out. */
export function directionsOf(
  rows: Signed[],
  layout: Layout,
  debits: Debits | undefined,
  balancesAgree: (directions: Direction[]) => boolean,
): { directions: Direction[]; unsigned: boolean } {
  checkStatedSigns(rows);
  const bySign = (negativeIs: Direction, positiveIs: Direction): Direction[] =>
    rows.map(({ stated, sign }) => stated ?? (sign === '-' ? negativeIs : positiveIs));
  const asBanksDo = bySign('debit', 'credit');
  const unstated = rows.filter(({ stated }) => !stated);
  if (debits === 'negative' || unstated.length === 0) return { directions: asBanksDo, unsigned: false };
  const negatives = rows.some(({ sign }) => sign === '-');
  if (debits && negatives) return { directions: bySign('credit', 'debit'), unsigned: false };
  if (negatives) {
    if (unstated.length < rows.length || !mostlyPositive(rows) || balancesAgree(asBanksDo)) {
      return { directions: asBanksDo, unsigned: false };
    }
    throw new Error(
      'most payments are positive and some amounts are negative, so either could be the money that left: ' +
        'give --debits positive or --debits negative',
    );
  }

  const place = debits ? undefined : directionColumn(unstated, layout);
  const marked = rows.map(({ stated, cells }) => stated ?? directionIn(cells[place ?? -1] ?? ''));
  const otherwise = debits ? 'debit' : unmarkedDirection(rows, marked, layout);
  // Beside amounts with no sign, a plus marks a credit.
  const plusIsCredit = unstated.some(({ sign }) => sign === '');
  const directions = rows.map(({ sign }, at) => marked[at] ?? (plusIsCredit && sign === '+' ? 'credit' : otherwise));
  const unsigned = !debits && !marked.some(Boolean) && !directions.includes('credit');
  if (!unsigned || layout.places.balance.length === 0) return { directions, unsigned };
  // A file with balances is a bank's statement, which may well hold nothing but credits.
  const agreed = [directions, asBanksDo].find(balancesAgree);
  if (agreed) return { directions: agreed, unsigned: false };
  throw new Error(
    `no amount has a sign, and the balances do not show their direction. The columns are ${describeColumns(layout.headings)}. ` +
      'Give --columns direction=NUMBER, or --debits positive if all is money that left, or --debits negative if none is',
  );
}
