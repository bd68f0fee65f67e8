// A statement as a bank's site or a spreadsheet saves it. Its dates are not read: the first and the last line do not
// say which days the file covers, and a payment that is missing at either end must still be missed.
import { fromMinor, type Money } from '../protocol/money.js';
import { type DecimalMark, decimalMarkOf, readAmount } from './amount.js';
import { candidatesIn, referencesIn, type Statement, type StatementLine } from './statement.js';
import { type Column, readTable, type Table, within } from './table.js';

export interface CsvOptions {
  /** For a file that names none. */
  currency?: string;
  /** How a single column of amounts writes the money that left. */
  debits?: 'negative' | 'positive';
}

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
    otherwise: words('value, total, sum, Umsatz'),
    optional: true,
  },
  debit: {
    headings: words('debit, debits, debit amount, paid out, money out, out, withdrawal, withdrawals, Soll, débit'),
    optional: true,
  },
  credit: {
    headings: words('credit, credits, credit amount, paid in, money in, in, deposit, deposits, Haben, crédit'),
    optional: true,
  },
  currency: {
    headings: words('currency, currency code, ccy, cur, Währung, Waehrung, devise, munt, moneda, divisa'),
    optional: true,
  },
  direction: {
    headings: words(`direction, debit/credit, credit/debit, debit or credit, credit or debit, D/C, C/D, Dr/Cr, Cr/Dr,
      CdtDbtInd, credit debit indicator, debit credit indicator, Soll/Haben, S/H, Af Bij`),
    optional: true,
  },
  type: { headings: words('type, transaction type'), optional: true, many: true },
  status: { headings: words('status, state'), optional: true },
} satisfies Record<string, Column>;

type Name = keyof typeof COLUMNS;
type Cells = Record<Name, string>;
type Direction = StatementLine['direction'];

const DEBIT = /^(d|dr|db|dbit|debit|out|outgoing|withdrawal|s|soll|af)$/i;
const CREDIT = /^(c|cr|crdt|credit|in|incoming|deposit|h|haben|bij)$/i;
const BOOKED = /^(|book|booked|posted|cleared|settled|complete|completed|executed|paid|succeeded|success|ok|gebucht)$/i;
const NOT_BOOKED = /^(pdng|pending|processing|scheduled|vorgemerkt|failed|declined|rejected|cancell?ed)$/i;

/** A row before the file as a whole has said what its sign means. */
interface Movement extends Omit<StatementLine, 'direction'> {
  negative: boolean;
  stated: Direction | undefined;
}

const directionIn = (word: string): Direction | undefined =>
  DEBIT.test(word) ? 'debit' : CREDIT.test(word) ? 'credit' : undefined;

/** The cell that holds the row's amount, and the direction that its column or a word beside it states. */
function amountCell(cells: Cells): { column: Name; text: string; stated?: Direction } {
  const [column, other] = (['debit', 'credit'] as const).filter((name) => /[1-9]/.test(cells[name]));
  if (other) throw new Error('it has both a debit and a credit');
  if (column) return { column, text: cells[column], stated: column };
  const [, text = cells.amount, suffix = ''] = /^(.*[\d ])(DR|CR|[DCSH])$/i.exec(cells.amount) ?? [];
  if (!text) throw new Error('it has a reference and no amount');
  const stated = directionIn(cells.direction || suffix);
  if (cells.direction && !stated) throw new Error(`"${cells.direction}" is neither "debit" nor "credit"`);
  return { column: 'amount', text, stated: stated ?? directionIn(cells.type) };
}

/** Yen have no decimals and dinars have three, so there `1.250` needs no other amount to explain it. */
function markByCurrency(text: string, currency: string): DecimalMark | undefined {
  const [written, other] = text.includes(',') ? ([',', '.'] as const) : (['.', ','] as const);
  const zero = fromMinor(0n, currency).value;
  return zero === '0' ? other : zero === '0.000' ? written : undefined;
}

function movementsIn({ headings, rows }: Table<Name>, given: string | undefined): Movement[] {
  const decimal = decimalMarkOf(rows.flatMap(({ cells }) => [cells.amount, cells.debit, cells.credit]));
  const codeIn = (text: string): string | undefined => /(?<![A-Z])[A-Z]{3}(?![A-Z])/.exec(text)?.[0];
  const read = (line: number, cells: Cells): Movement => {
    const { column, text, stated } = amountCell(cells);
    const currency = (
      cells.currency ||
      codeIn(text) ||
      codeIn(headings[column].replace(/^[^([]*/, '')) ||
      given
    )?.toUpperCase();
    if (!currency) throw new Error('it names no currency: add a column "currency", or give --currency');
    const { negative, ...amount }: Money & { negative: boolean } = readAmount(
      text,
      currency,
      decimal ?? markByCurrency(text, currency),
    );
    const booked = BOOKED.test(cells.status);
    if (!booked && !NOT_BOOKED.test(cells.status)) {
      throw new Error(`the status "${cells.status}" does not say whether the money moved: write "booked" or "pending"`);
    }
    return { line, text: cells.reference, amount, negative, stated, booked };
  };
  return rows.flatMap(({ line, cells }) =>
    candidatesIn(cells.reference).length > 0 ? within(`line ${line}`, () => read(line, cells)) : [],
  );
}

/** A minus that only repeats "debit" is harmless. One that stands on some debits alone may mean a reversal. */
function checkStatedSigns(movements: Movement[]): void {
  const plainDebits = movements.some(({ stated, negative }) => stated === 'debit' && !negative);
  const odd = movements.find(({ stated, negative }) => negative && (stated === 'credit' || (stated && plainDebits)));
  if (odd)
    throw new Error(
      `line ${odd.line}: a negative ${odd.stated} could go either way: write it without its sign, as a debit or a credit`,
    );
}

/** Banks write debits as negatives. A file in which most references would then only come back needs a person's word. */
function checkDebitsAreNegative(movements: Movement[]): void {
  const nets = new Map<string, number>();
  for (const { text, negative } of movements) {
    const [reference = text] = referencesIn(text);
    nets.set(reference, (nets.get(reference) ?? 0) + (negative ? -1 : 1));
  }
  if ([...nets.values()].reduce((sum, net) => sum + Math.sign(net), 0) <= 0) return;
  throw new Error(
    'most payments are positive and some amounts are negative, so either could be the money that left: ' +
      'give --debits positive or --debits negative',
  );
}

export function readCsvStatement(text: string, options: CsvOptions = {}): Statement {
  const table = readTable(text, COLUMNS);
  const { headings, rows } = table;
  if (!headings.amount && !headings.debit) throw new Error('the header has no column "amount" or "debit"');
  const movements = movementsIn(table, options.currency);
  checkStatedSigns(movements);

  const signed = rows.some(({ cells }) => /[-−–(]|\d ?DR$/i.test(cells.amount) && /[1-9]/.test(cells.amount));
  const unstated = movements.filter(({ stated }) => !stated);
  if (signed && !options.debits && unstated.length === movements.length) checkDebitsAreNegative(unstated);
  const debitsAreNegative = options.debits ? options.debits === 'negative' : signed;
  return {
    period: {},
    lines: movements.map(({ negative, stated, ...line }) => ({
      ...line,
      direction: stated ?? (negative === debitsAreNegative ? 'debit' : 'credit'),
    })),
    batches: [],
    unrelated: rows.length - movements.length,
    unsigned: !signed && !options.debits && unstated.length > 0 && unstated.length === movements.length,
  };
}
