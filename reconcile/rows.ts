// A statement as a bank's site or a spreadsheet saves it. Its dates give no period: the first and the last row do not
// say which days the file covers, and a payment that is missing at either end must still be missed.

import { groupBy } from '../protocol/groups.js';
import { fromMinor, isCurrency, type Money, toMinor } from '../protocol/money.js';
import { Cells, type Figures } from './cells.js';
import { type ChosenColumns, type ColumnName, describeColumns, type Layout, looksLikeAmount } from './columns.js';
import { type Debits, directionsOf } from './directions.js';
import { type Budget, copied, within } from './input.js';
import { mayHoldReference, wholeReferencesIn } from './references.js';
import { runningBalanceFlaws } from './running-balance.js';
import {
  type Balance,
  type Direction,
  type Entry,
  type Flaw,
  feeByWord,
  newStatement,
  type Statement,
  signed,
} from './statement.js';
import type { Row } from './table.js';

export interface TableOptions {
  /** For a file that names none. */
  currency?: string;
  /** How a single column of amounts writes the money that left. */
  debits?: Debits;
  columns?: ChosenColumns;
}

const FEE_TYPE = /^(fee|charge|chg|commission)s?$/i;
const TOTAL = /^((grand |sub-?)?totals?|sum|summe|gesamt\w*|totaal|totale|balance|saldo|solde|kontostand)\b/i;
const OPENING =
  /^((opening|beginning|starting|previous) balance|(balance )?brought forward|anfangssaldo|alter kontostand)\P{L}*$/iu;
const CLOSING = /^((closing|ending|final) balance|(balance )?carried forward|endsaldo|neuer kontostand)\P{L}*$/iu;
const PENDING_TITLE = /^\s*(pending|vorgemerkte?)( (transactions|payments|transfers|items|umsätze|buchungen))?\s*$/i;
/** The columns of figures hold no text, so a reference may run on across them. */
const FIGURES: ColumnName[] = ['amount', 'debit', 'credit', 'currency', 'date', 'balance', 'fee'];

interface Sorted {
  movements: Figures[];
  openings: Row[];
  closings: Row[];
}

const hasReference = (text: string): boolean => wholeReferencesIn(text).length > 0;
const isDated = (cells: Cells, row: Row): boolean => /\d/.test(cells.at(row, 'date'));

/** Companies are called "Total" too, but a payment has a date. In a table without dates, the word must stand alone. */
function isTotal(cells: Cells, row: Row, { places }: Layout): boolean {
  if (isDated(cells, row)) return false;
  const texts = row.cells.filter((cell, place) => cell && !looksLikeAmount(cell) && !places.currency.includes(place));
  const [label] = texts;
  if (places.date.length > 0) return label === undefined || TOTAL.test(label);
  return label !== undefined && TOTAL.test(label) && !/\p{L}/u.test(label.replace(TOTAL, ''));
}

/** A row that seems to move money must not pass as a note. */
function checkNoAmountIsLost(cells: Cells, row: Row, { headings, places }: Layout): void {
  const unread = cells.at(row, 'amount') || cells.at(row, 'debit') || cells.at(row, 'credit');
  const isEntry = isDated(cells, row) || cells.at(row, 'currency');
  if (isEntry && /[^-–—]/.test(unread)) throw new Error(`"${unread}" is not an amount`);
  if (places.amount.length > 0 || (places.debit.length > 0 && places.credit.length > 0)) return;
  const known = Object.values(places).flat();
  if (!row.cells.some((cell, place) => looksLikeAmount(cell) && !known.includes(place))) return;
  throw new Error(
    `it has no debit, and no column is known to hold the credits. The columns are ${describeColumns(headings)}. ` +
      'Give --columns credit=NUMBER',
  );
}

/** A row of text alone continues the row above it, column by column. */
function sortRows(cells: Cells, layout: Layout): Sorted {
  const sorted: Sorted = { movements: [], openings: [], closings: [] };
  let above: Figures | undefined;
  for (const row of layout.rows) {
    within(`line ${row.line}`, () => {
      const continued = above;
      above = undefined;
      // A payment may be for an invoice's "final balance".
      const mayBePayment = mayHoldReference(row.cells.join(' | '));
      if (!mayBePayment && row.cells.some((cell) => OPENING.test(cell))) sorted.openings.push(row);
      else if (!mayBePayment && row.cells.some((cell) => CLOSING.test(cell))) sorted.closings.push(row);
      else if (mayBePayment || !isTotal(cells, row, layout)) {
        const column = cells.amountColumn(row);
        if (column) {
          above = cells.read(row, column);
          sorted.movements.push(above);
          return;
        }
        checkNoAmountIsLost(cells, row, layout);
        const ownDate = cells.at(row, 'date') && continued && cells.at(row, 'date') !== cells.at(continued, 'date');
        const isText = FIGURES.every((name) => name === 'date' || !cells.at(row, name));
        // A second reference is another payment, whose amount was lost.
        const another = continued && hasReference(continued.written) && hasReference(cells.written(row));
        if (continued && isText && !ownDate && !another) {
          above = continued;
          above.cells = continuedCells(above, row, layout);
          above.written = cells.written(above);
        } else if (isDated(cells, row) ? mayBePayment : mayHoldReference(cells.written(row))) {
          throw new Error('it has a reference and no amount');
        }
      }
    });
  }
  return sorted;
}

function continuedCells(above: Row, row: Row, { places }: Layout): string[] {
  return Array.from({ length: Math.max(above.cells.length, row.cells.length) }, (_, place) => {
    const start = above.cells[place] ?? '';
    const rest = row.cells[place];
    return rest && !places.date.includes(place) ? `${start} ${rest}`.trimStart() : start;
  });
}

/** `--currency` is for a file that names none, and must not overrule a column whose heading is unknown. */
function checkCurrencyOption(movements: Figures[], { places }: Layout, { currency, columns }: TableOptions): void {
  if (!currency || columns?.currency || places.currency.length > 0) return;
  const codes = (movements[0]?.cells ?? []).findIndex(
    (_, place) =>
      movements.every(({ cells }) => isCurrency(cells[place] ?? '')) &&
      movements.some(({ cells, amount }) => cells[place] !== amount.currency),
  );
  if (codes < 0) return;
  throw new Error(
    `column ${codes + 1} names other currencies: give --columns currency=${codes + 1}, or currency=none if they are not those of the amounts`,
  );
}

/** Undefined if the table has no running balance. Each account has one for each currency. */
function balanceFlaws(rows: Figures[], directions: Direction[], accountOf: (row: Row) => string): Flaw[] | undefined {
  if (rows.every(({ balance }) => balance === undefined)) return undefined;
  const steps = rows.flatMap((row, at) => {
    const { line, amount, fee, balance, booked } = row;
    const moved = signed({ amount, direction: directions[at] ?? 'debit' });
    return booked ? { line, moved, fee, balance, currency: amount.currency, account: accountOf(row) } : [];
  });
  const checked = [...groupBy(steps, ({ account, currency }) => `${currency} ${account}`).values()]
    .map((group) => runningBalanceFlaws(group, group[0]?.currency ?? ''))
    .filter((flaws) => flaws !== undefined);
  return checked.length > 0 ? checked.flat() : undefined;
}

/** From the one row that is called the opening balance, or the closing one. */
function statedBalance(cells: Cells, [row, another]: Row[], entries: Entry[]): Balance | undefined {
  const [currency, other] = new Set(entries.map(({ amount }) => amount.currency));
  if (!row || another || !currency || other) return undefined;
  return within(`line ${row.line}`, () => {
    const column = /\d/.test(cells.at(row, 'balance')) ? 'balance' : cells.amountColumn(row);
    const minor = column && cells.figure(cells.at(row, column), currency);
    if (minor === undefined) return undefined;
    const overdrawn = column === 'debit' || (column === 'amount' && cells.statedDirection(row) === 'debit');
    return { minor: overdrawn && minor > 0n ? -minor : minor, currency };
  });
}

/** Some banks debit a payment and its fee as one amount. */
function withoutFee({ amount, fee }: Figures, direction: Direction | undefined): Money | undefined {
  if (direction !== 'debit' || fee === 0n || fee >= toMinor(amount)) return undefined;
  return fromMinor(toMinor(amount) - fee, amount.currency);
}

/** Our own accounts are few and recur, so a column in which most rows differ is the other side's. */
function namesPayees(entries: Entry[]): boolean {
  const accounts = entries.flatMap(({ counterparty }) => counterparty ?? []);
  return new Set(accounts).size > Math.max(2, accounts.length / 2);
}

/** `title` is the name of a workbook's sheet, which speaks for the rows that have no status of their own. */
export function readRows(
  format: string,
  layout: Layout,
  options: TableOptions,
  budget: Budget,
  title = '',
): Statement[] {
  const { places, counterpartyUnsure } = layout;
  const cells = new Cells(layout, options.currency, options.columns);
  const { movements, openings, closings } = sortRows(cells, layout);
  if (
    movements.length === 0 &&
    layout.rows.filter((row) => isDated(cells, row)).length > 1 + openings.length + closings.length
  ) {
    throw new Error(
      `no row has an amount. The columns are ${describeColumns(layout.headings)}. Give --columns amount=NUMBER`,
    );
  }
  budget.spend('transactions', movements.length);
  if (PENDING_TITLE.test(title)) for (const row of movements) row.booked &&= cells.at(row, 'status') !== '';
  checkCurrencyOption(movements, layout, options);

  // Zero has no direction, and must not count as a debit without a minus.
  const moving = movements.filter(({ amount }) => /[1-9]/.test(amount.value));
  const flawsOf = (directions: Direction[]): Flaw[] | undefined => {
    const flaws = balanceFlaws(moving, directions, (row) => cells.at(row, 'account'));
    if (!flaws?.length || !counterpartyUnsure) return flaws;
    // The column "IBAN" may tell several accounts of our own apart.
    return balanceFlaws(moving, directions, (row) => cells.at(row, 'counterparty'))?.length === 0 ? [] : flaws;
  };
  const { directions, unsigned } = directionsOf(moving, layout, options.debits, (each) => flawsOf(each)?.length === 0);
  const directionOf = new Map(moving.map((row, at) => [row, directions[at]]));
  const flaws = flawsOf(directions);

  const figures = new Set(FIGURES.flatMap((name) => places[name]));
  const entryOf = (row: Figures): Entry => {
    const text = row.cells.map((cell, place) => (figures.has(place) ? '' : cell)).join('\t');
    budget.spend('text', text.length);
    return {
      line: row.line,
      direction: directionOf.get(row) ?? 'credit',
      amount: row.amount,
      instructed: withoutFee(row, directionOf.get(row)),
      booked: row.booked,
      text,
      fee: FEE_TYPE.test(cells.at(row, 'type')) ? 'coded' : feeByWord(text),
      counterparty: copied(cells.at(row, 'counterparty')) || undefined,
      day: copied(cells.at(row, 'date')) || undefined,
    };
  };

  const payersFields = places.reference;
  const accounts = [...groupBy(movements, (row) => cells.at(row, 'account'))];
  if (accounts.length === 0) accounts.push(['', []]);
  return accounts.map(([account, rows], at) => {
    const entries = rows.map(entryOf);
    const [opening, closing] = [openings, closings].map((stated) =>
      accounts.length === 1 ? statedBalance(cells, stated, entries) : undefined,
    );
    return newStatement({
      line: rows[0]?.line ?? 1,
      format,
      account,
      entries,
      opening,
      closing,
      payersFields,
      unsigned,
      counterpartyUnsure: counterpartyUnsure && !namesPayees(entries),
      balancesAddUp: flaws ? flaws.length === 0 : null,
      flaws: at === 0 ? (flaws ?? []) : [],
    });
  });
}
