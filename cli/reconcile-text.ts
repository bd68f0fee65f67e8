// What `reconcile` prints for people.
import { formatMoney } from '../protocol/money.js';
import { describePeriod, type Period } from '../protocol/report.js';
import { excerpt } from '../protocol/text.js';
import { balanceText } from '../reconcile/balances.js';
import type { BankRecord } from '../reconcile/combine.js';
import type { AtBank, Difference, Named, Reconciliation } from '../reconcile/reconcile.js';
import { type Entry, flawText, type Statement, signed, signedText, totalsOf } from '../reconcile/statement.js';
import { fields, keysText, moneyText, table } from './format.js';

const ROWS_SHOWN = 1000;
const ENTRIES_SHOWN = 20;

type Row = (string | number | null | undefined)[];

function section<Item>(title: string, items: Item[], rowOf: (item: Item) => Row, heading: Row[] = []): string[] {
  if (items.length === 0) return [];
  const rows = table([...heading, ...items.slice(0, ROWS_SHOWN).map(rowOf)]);
  if (items.length > ROWS_SHOWN) rows.push(`and ${items.length - ROWS_SHOWN} more, which --json lists`);
  return [title, ...rows.map((row) => `  ${row}`), ''];
}

function paymentRow({ reference, amount, sentAt, ...keyed }: Named): Row {
  return [reference, moneyText(amount), keysText(keyed), sentAt.toISOString()];
}

export function describeResult(result: Reconciliation, period: Period, severalFiles: boolean): string[] {
  const { matched, differences, earlier, before, reversed, inTransit, batches, fees, other } = result;
  const placeOf = ({ file, line }: Pick<AtBank, 'file' | 'line'>): string =>
    severalFiles ? `${file}:${line}` : `${line}`;
  const differenceRow = ({ kind, reference, amount, atBank, detail, ...keyed }: Difference): Row => {
    const where = `${atBank.slice(0, 5).map(placeOf).join(',')}${atBank.length > 5 ? ',…' : ''}`;
    return [kind, reference, moneyText(amount ?? atBank[0]?.amount), keysText(keyed), where || null, detail];
  };
  return [
    ...section('Sent earlier. The statement before this one must not have them too:', earlier, paymentRow),
    ...section(
      'Sent or returned as the period began. The statement before this one must have them:',
      before,
      paymentRow,
    ),
    ...section('In transit. Look for them on the next statement:', inTransit, paymentRow),
    ...section('Came back, as the ledger knows:', reversed, paymentRow),
    ...section('Fees:', fees, (fee) => [
      fee.reference,
      signedText(signed(fee), fee.amount.currency),
      `line ${placeOf(fee)}`,
    ]),
    ...section('Batch bookings that name no payments:', batches, (batch) => [
      `line ${placeOf(batch)}`,
      formatMoney(batch.amount),
      batch.references.length > 0 ? `${batch.references.length} payments add up to it` : null,
    ]),
    ...section('Differences:', differences, differenceRow, [
      ['KIND', 'REFERENCE', 'AMOUNT', 'BUSINESS KEY', 'LINE', 'DETAIL'],
    ]),
    ...fields({
      Period: describePeriod(period),
      Matched: matched,
      'Other business': other,
      Differences: differences.length,
    }),
  ];
}

function statementRow({ file, format, account, entries, opening, closing, balancesAddUp }: Statement): Row {
  const addsUp = balancesAddUp === null ? null : balancesAddUp ? 'yes' : 'no';
  return [
    file,
    format,
    excerpt(account, 40) || null,
    entries.length,
    opening && balanceText(opening),
    closing && balanceText(closing),
    addsUp,
  ];
}

function entryRow(entry: Entry): Row {
  const { line, day, amount, booked, text } = entry;
  const moved = signedText(signed(entry), amount.currency);
  return [line, day && excerpt(day, 30), moved, booked ? 'yes' : 'no', excerpt(text, 80).trim() || null];
}

/** `--read` */
export function describeRecord({ statements, coverage, flaws }: BankRecord): string[] {
  const entries = statements.flatMap((statement) => statement.entries);
  const totals = Array.from(totalsOf(entries), ([currency, total]) => signedText(total, currency));
  return [
    ...section('Statements:', statements, statementRow, [
      ['FILE', 'FORMAT', 'ACCOUNT', 'ENTRIES', 'OPENING', 'CLOSING', 'ADDS UP'],
    ]),
    ...section(
      entries.length > ENTRIES_SHOWN ? `The first ${ENTRIES_SHOWN} entries:` : 'Entries:',
      entries.slice(0, ENTRIES_SHOWN),
      entryRow,
      [['LINE', 'DAY', 'AMOUNT', 'BOOKED', 'TEXT']],
    ),
    ...section('What does not add up:', flaws, (flaw) => [flawText(flaw)]),
    ...fields({
      Period: coverage.since || coverage.until ? describePeriod(coverage) : 'not stated',
      Entries: entries.length,
      Booked: totals.join(', ') || null,
    }),
  ];
}
