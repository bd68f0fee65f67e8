// What the cells of one row say, by the habits of their table.
import { fromMinor, type Money, toMinor } from '../protocol/money.js';
import { type DecimalMark, decimalMarkOf, readAmount } from './amount.js';
import { type ChosenColumns, type ColumnName, currencyIn, type Layout } from './columns.js';
import { directionIn, type Signed } from './directions.js';
import type { Direction } from './statement.js';
import type { Row } from './table.js';

const BOOKED =
  /^(|book|booked|posted|cleared|settled|complete|completed|executed|paid|succeeded|success|successful|ok|(umsatz )?gebucht)$/i;
const NOT_BOOKED =
  /^(pdng|pending|processing|scheduled|(umsatz )?vorgemerkt|failed|declined|denied|rejected|reverted|cancell?ed|void(ed)?)$/i;

const PENDING = /^(pdng|pending|(umsatz )?vorgemerkt)$/i;

/** A row with an amount. */
export interface Figures extends Signed {
  amount: Money;
  booked: boolean;
  fee: bigint;
  balance: bigint | undefined;
}

/** Yen have no decimals and dinars have three, so there `1.250` needs no other amount to explain it. */
function markByCurrency(text: string, currency: string): DecimalMark | undefined {
  const [written, other] = text.includes(',') ? ([',', '.'] as const) : (['.', ','] as const);
  const zero = fromMinor(0n, currency).value;
  return zero === '0' ? other : zero === '0.000' ? written : undefined;
}

/** `1250.50 DR` */
function withoutSuffix(cell: string): [string, Direction | undefined] {
  const [, text = cell, suffix = ''] = /^(.*[\d ])(DR|CR|[DCSH])$/i.exec(cell) ?? [];
  return [text, directionIn(suffix)];
}

export class Cells {
  readonly #layout: Layout;
  readonly #currency: string | undefined;
  readonly #typesAreBooked: boolean;
  readonly #decimal: DecimalMark | undefined;

  constructor(layout: Layout, currency: string | undefined, chosen: ChosenColumns = {}) {
    this.#typesAreBooked = chosen.status === 'none';
    this.#layout = layout;
    this.#currency = currency;
    const figures = (['amount', 'debit', 'credit', 'balance'] as const).flatMap((name) => layout.places[name]);
    this.#decimal = decimalMarkOf(layout.rows.flatMap(({ cells }) => figures.map((place) => cells[place] ?? '')));
  }

  at({ cells }: Row, name: ColumnName): string {
    return cells[this.#layout.places[name].find((place) => cells[place]) ?? -1] ?? '';
  }

  /** Undefined if the row has no amount. */
  amountColumn(row: Row): 'amount' | Direction | undefined {
    const [column, other] = (['debit', 'credit'] as const).filter((name) => /[1-9]/.test(this.at(row, name)));
    if (other) throw new Error('it has both a debit and a credit');
    return column ?? (['amount', 'debit', 'credit'] as const).find((name) => /\d/.test(this.at(row, name)));
  }

  currencyOf(row: Row, column: ColumnName): string | undefined {
    const { headings, places } = this.#layout;
    const cell = this.at(row, column);
    const named = this.at(row, 'currency');
    const codeIn = (text = ''): string => currencyIn(text) ?? text.toUpperCase();
    const [first = 0, ...others] = places.currency.filter((place) => row.cells[place]);
    const rival = others.find((place) => codeIn(row.cells[place]) !== codeIn(named));
    if (rival !== undefined) {
      throw new Error(
        `it names two currencies, "${named}" and "${row.cells[rival]}": give that of the amount, with --columns currency=${first + 1} or currency=${rival + 1}`,
      );
    }
    if (named) return codeIn(named);
    // `£` is also the pound of Egypt and Gibraltar, so the option outranks a sign.
    const text = `${cell} ${headings[places[column][0] ?? -1] ?? ''}`;
    return currencyIn(text.replace(/[€£]/g, '')) ?? this.#currency?.toUpperCase() ?? currencyIn(text);
  }

  money(text: string, currency: string): Money & { negative: boolean } {
    if (text.includes('\ufffd')) throw new Error(`"${text}" has a sign that was lost: save the file as "CSV UTF-8"`);
    return readAmount(text, currency, this.#decimal ?? markByCurrency(text, currency));
  }

  figure(cell: string, currency: string): bigint | undefined {
    if (!/\d/.test(cell)) return undefined;
    const [text, direction] = withoutSuffix(cell);
    const amount = this.money(text, currency);
    return amount.negative || direction === 'debit' ? -toMinor(amount) : toMinor(amount);
  }

  /**
   * Any cell may say that the money did not move. The payer's own words do not, and a type leaves it open: "Scheduled"
   * may be how a payment was ordered, and "Rejected" its return.
   */
  isBooked(row: Row): boolean {
    const status = this.at(row, 'status');
    if (!BOOKED.test(status) && !NOT_BOOKED.test(status)) {
      throw new Error(
        `the status "${status}" does not say whether the money moved: write "booked" or "pending", or give --columns status=none`,
      );
    }
    const { reference, type } = this.#layout.places;
    const says = (cell: string, place: number): boolean =>
      !reference.includes(place) && (type.includes(place) ? PENDING : NOT_BOOKED).test(cell);
    if (row.cells.some(says)) return false;
    const open = type.map((place) => row.cells[place] ?? '').find((cell) => NOT_BOOKED.test(cell));
    if (!open || status || this.#typesAreBooked) return true;
    throw new Error(
      `the type "${open}" does not say whether the money moved: give --columns status=none if it did, or type=none if it did not`,
    );
  }

  written({ cells }: Row): string {
    const { reference } = this.#layout.places;
    return (reference.length > 0 ? reference.map((place) => cells[place]) : cells).join(' | ');
  }

  /** What a word says of the row's single amount. */
  statedDirection(row: Row): Direction | undefined {
    const word = this.at(row, 'direction');
    if (word && !directionIn(word)) throw new Error(`"${word}" is neither "debit" nor "credit"`);
    return directionIn(word) ?? withoutSuffix(this.at(row, 'amount'))[1] ?? directionIn(this.at(row, 'type'));
  }

  read(row: Row, column: 'amount' | Direction): Figures {
    const currency = this.currencyOf(row, column);
    if (!currency) throw new Error('it names no currency: give --currency, or --columns currency=NUMBER');
    const [text] = withoutSuffix(this.at(row, column));
    const { value, negative } = this.money(text, currency);
    const fee = this.figure(this.at(row, 'fee'), currency) ?? 0n;
    return {
      line: row.line,
      cells: row.cells,
      written: this.written(row),
      amount: { value, currency },
      sign: negative ? '-' : /^\D*\+|\+\D*$/.test(text) ? '+' : '',
      stated: column === 'amount' ? this.statedDirection(row) : column,
      booked: this.isBooked(row),
      fee: fee < 0n ? -fee : fee,
      balance: this.figure(this.at(row, 'balance'), currency),
    };
  }
}
