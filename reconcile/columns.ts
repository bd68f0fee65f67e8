// Which column of a bank's table holds what: by its heading, or as `--columns` says.
import { isCurrency } from '../protocol/money.js';
import { excerpt } from '../protocol/text.js';
import { mayHoldReference } from './references.js';
import { bestRow, type Column, fitting, type Grid, type Row, rowsUnder } from './table.js';

const words = (list: string): string[] => list.split(/,\s+/);

const COLUMNS = {
  reference: {
    headings: words(`reference, ref, reference number, reference no, payment reference, payment ref, your reference,
      our reference, customer reference, transaction reference, end to end id, end to end reference, e2e id,
      idempotency key, description, transaction description, details, transaction details, payment details, narrative,
      memo, text, purpose, remittance, remittance information, remittance info, Referenz, Kundenreferenz,
      Verwendungszweck, Buchungstext, référence, libellé, omschrijving, mededelingen, referencia, concepto`),
    many: true,
  },
  amount: {
    headings: words('amount, transaction amount, payment amount, Betrag, montant, bedrag, importe, importo'),
    otherwise: words('value, total, sum, gross, Umsatz'),
  },
  debit: {
    headings: words('debit, debits, debit amount, paid out, money out, out, withdrawal, withdrawals, Soll, débit'),
  },
  credit: {
    headings: words('credit, credits, credit amount, paid in, money in, in, deposit, deposits, Haben, crédit'),
  },
  currency: {
    headings: words('currency, currency code, ccy, cur, Währung, Waehrung, devise, munt, moneda, divisa'),
    many: true,
  },
  direction: {
    headings: words(`direction, debit/credit, credit/debit, debit or credit, credit or debit, D/C, C/D, Dr/Cr, Cr/Dr,
      CdtDbtInd, credit debit indicator, debit credit indicator, Soll/Haben, S/H, Af Bij`),
  },
  type: { headings: words('type, transaction type'), many: true },
  status: { headings: words('status'), otherwise: words('state') },
  date: {
    headings: words(`date, booking date, posting date, posted date, transaction date, value date, Buchungstag, Datum,
      fecha, data`),
    many: true,
  },
  balance: { headings: words('balance, running balance, Saldo, Kontostand, solde') },
  fee: { headings: words('fee, fees, total fees') },
  account: { headings: words('own account, Auftragskonto, IBAN Auftragskonto'), many: true },
  counterparty: {
    headings: words(`counterparty account, counterparty IBAN, payee account, payee IBAN, beneficiary account,
      beneficiary IBAN, creditor account, creditor IBAN, recipient account, recipient IBAN, partner IBAN, tegenrekening`),
    otherwise: words('IBAN, account, account number, Kontonummer, Kontonummer/IBAN'),
    many: true,
  },
} satisfies Record<string, Column>;

export type ColumnName = keyof typeof COLUMNS;
export const COLUMN_NAMES = Object.keys(COLUMNS) as ColumnName[];

/** A heading, a number from 1, or `none`. */
export type ChosenColumns = Partial<Record<ColumnName, string>>;

export interface Layout {
  /** Empty in a file that has no header. */
  headings: string[];
  places: Record<ColumnName, number[]>;
  /** The counterparty's heading could as well mean the statement's own account. */
  counterpartyUnsure: boolean;
  rows: Row[];
}

/** Nothing in the table is known to hold the amounts. */
export class NoColumns extends Error {}

export const currencyIn = (text: string): string | undefined =>
  text.match(/(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])/g)?.find(isCurrency) ??
  (text.includes('€') ? 'EUR' : /(?<![A-Z])£/.test(text) ? 'GBP' : undefined);

/** Digits with no more than signs, separators and a currency around them. A date is none. */
export const looksLikeAmount = (cell: string): boolean =>
  /^[^\d]{0,6}\d[\d.,'’ ]*(E\+?\d+)?[^\d]{0,6}$/.test(cell) && !/\p{L}{4}|^\d\d?\.\d\d?\.\d{2,4}$/u.test(cell);

const isNumber = (choice: string): boolean => /^\d+$/.test(choice);

/** `Amount CZK` and `Betrag in EUR` are the column of amounts. */
const withoutCurrency = (heading: string): string =>
  heading.replace(/ (?:in )?([A-Z]{3})$/, (all, code) => (isCurrency(code) ? '' : all));

function placesIn(cells: string[], chosen: ChosenColumns): Layout['places'] {
  const byChoice = (choice: string): number[] => {
    if (choice === 'none') return [];
    if (isNumber(choice)) return [Number(choice) - 1];
    return cells.includes(choice) ? [cells.indexOf(choice)] : fitting({ headings: [choice] }, cells);
  };
  const taken = Object.values(chosen).flatMap(byChoice);
  const headings = cells.map((cell, place) => (taken.includes(place) ? '' : withoutCurrency(cell)));
  const byHeading = (name: ColumnName): number[] => {
    // Whoever names one way of writing amounts has ruled out the other.
    if (name === 'amount' ? chosen.debit || chosen.credit : /^(debit|credit)$/.test(name) && chosen.amount) return [];
    const places = fitting(COLUMNS[name], headings);
    // Beside `Betrag (EUR)`, `Betrag (Fremdwährung)` is another amount.
    const plain = places.filter((place) => !/[([]/.test(cells[place] ?? '') || currencyIn(cells[place] ?? ''));
    return 'many' in COLUMNS[name] || plain.length === 0 ? places : plain;
  };
  const entries = COLUMN_NAMES.map((name) => [name, chosen[name] ? byChoice(chosen[name]) : byHeading(name)]);
  return Object.fromEntries(entries);
}

/** How many columns a row names. A header has a place for the amounts, and holds none itself. */
function scoreAsHeader(cells: string[], chosen: ChosenColumns): number {
  if (cells.length < 2) return 0;
  const places = placesIn(cells, chosen);
  const named = COLUMN_NAMES.filter((name) => !isNumber(chosen[name] ?? '') && places[name].length > 0);
  if (places.amount.length + places.debit.length === 0) return 0;
  if (amountPlaces(places).some((place) => looksLikeAmount(cells[place] ?? ''))) return 0;
  return named.length > 1 || !cells.some(looksLikeAmount) ? named.length : 0;
}

/** The first row of the width that most rows have. */
function widestRow(grids: Grid[]) {
  const rowsLike = (cells: string[], { top }: Grid): number =>
    top.filter((row) => row.cells.length === cells.length).length;
  return bestRow(grids, (cells, grid) => (cells.filter(Boolean).length > 1 ? cells.length * rowsLike(cells, grid) : 0));
}

export function describeColumns(cells: string[]): string {
  return cells
    .slice(0, 30)
    .map((cell, place) => `${place + 1} "${excerpt(cell, 30)}"`)
    .join(', ');
}

function noColumns(grids: Grid[], problem: string): Error {
  const found = widestRow(grids);
  if (!found) return new NoColumns('this is no camt, MT940, BAI2 or xlsx, and no table with columns');
  return new NoColumns(
    `${problem}. The columns in line ${found.row.line} are ${describeColumns(found.row.cells)}. ` +
      'Name or number them, as in --columns amount=3,currency=4 or --columns debit=3,credit=4',
  );
}

const amountPlaces = ({ amount, debit, credit }: Layout['places']): number[] => [...amount, ...debit, ...credit];

/** What stands above the header is passed over as a title, so it must not be another table of payments. */
function rowsBelow(grid: Grid, header: Row): Row[] {
  const lost = grid.top.find(
    ({ line, cells }) => line < header.line && cells.some(looksLikeAmount) && mayHoldReference(cells.join(' | ')),
  );
  if (!lost) return rowsUnder(grid, header);
  throw new Error(
    `line ${lost.line}: it looks like a payment, and stands above the header in line ${header.line}: give each table a file of its own`,
  );
}

/** For a table in which no heading is known. Its header, if it has one, is the fullest row of words above amounts. */
function numberedLayout(grids: Grid[], chosen: ChosenColumns): Layout {
  const places = placesIn([], chosen);
  const amounts = amountPlaces(places);
  if (amounts.length === 0) {
    const named = chosen.amount ?? chosen.debit;
    throw noColumns(grids, named ? `no column is headed "${named}"` : 'no heading says which column has the amounts');
  }
  const hasAmount = ({ cells }: Row): boolean => amounts.some((place) => looksLikeAmount(cells[place] ?? ''));
  const { grid, row: widest } = widestRow(grids) ?? {};
  const last = grid?.top.findLastIndex(hasAmount) ?? -1;
  if (!grid || !widest || last < 0) throw noColumns(grids, `column ${(amounts[0] ?? 0) + 1} has no amounts`);
  const isHeader = (cells: string[]): boolean =>
    cells.length >= widest.cells.length &&
    amounts.every((place) => cells[place]) &&
    !cells.some((cell) => /^\W*\d/.test(cell));
  const header = bestRow([{ ...grid, top: grid.top.slice(0, last) }], (cells) =>
    isHeader(cells) ? cells.filter(Boolean).length : 0,
  )?.row;
  const rows = rowsBelow(grid, header ?? { line: 0, cells: widest.cells.map(() => '') });
  return { headings: header?.cells ?? [], places, counterpartyUnsure: false, rows };
}

export function layoutOf(grids: Grid[], chosen: ChosenColumns = {}): Layout {
  const found = bestRow(grids, (cells) => scoreAsHeader(cells, chosen));
  const layout = found ? headedLayout(found.grid, found.row, chosen) : numberedLayout(grids, chosen);
  const width = (found ?? widestRow(grids))?.row.cells.length ?? 0;
  for (const name of COLUMN_NAMES) {
    const [first, rival] = layout.places[name];
    const choice = chosen[name];
    if (choice && choice !== 'none' && (first === undefined || first >= width)) {
      throw noColumns(grids, `there is no column "${choice}"`);
    }
    if (first !== undefined && rival !== undefined && !('many' in COLUMNS[name])) {
      const one = layout.headings[first];
      const other = layout.headings[rival];
      throw new Error(
        `both "${one}" and "${other}" could be the column "${name}": give --columns ${name}=${first + 1} or ${name}=${rival + 1}`,
      );
    }
  }
  return layout;
}

function headedLayout(grid: Grid, header: Row, chosen: ChosenColumns): Layout {
  const sure = chosen.counterparty || fitting({ headings: COLUMNS.counterparty.headings }, header.cells).length > 0;
  const places = placesIn(header.cells, chosen);
  return { headings: header.cells, places, counterpartyUnsure: !sure, rows: rowsBelow(grid, header) };
}
