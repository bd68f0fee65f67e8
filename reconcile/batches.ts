// Finds the payments in a booking that names none. Payments count only if they add up to the booking exactly: those of
// one `--batch`, or all that are left in its currency. Any other subset would be a guess.

import { addTo, groupBy } from '../protocol/groups.js';
import { type Money, toMinor } from '../protocol/money.js';
import type { Payment } from '../protocol/report.js';
import { type Line, totalOf } from './lines.js';

/** A payment of the period that has no debit of its own. */
export interface Unbooked {
  payment: Payment;
  /** The ledger does not know that the bank has booked it, so a booking may hold it or not. */
  mayBeLater: boolean;
}

export interface FilledBatch {
  booking: Line;
  payments: Payment[];
  /** Other debits of the same sum hold all that the ledger has. */
  repeats?: Line[];
}

const sumKey = (amount: Money): string => `${toMinor(amount)} ${amount.currency}`;

/** Two readings of a run: with the payments whose settlement is not known yet, and without them. */
function readingsOf(run: Unbooked[]): Payment[][] {
  const sure = run.filter(({ mayBeLater }) => !mayBeLater);
  return (sure.length > 0 && sure.length < run.length ? [run, sure] : [run]).map((each) =>
    each.map(({ payment }) => payment),
  );
}

/** A debit that is not marked as a batch, as none is in a CSV, can only be a `--batch` of several payments. */
function fits({ batchOf }: Line, run: Payment[]): boolean {
  return batchOf === undefined ? run.length > 1 && Boolean(run[0]?.batch) : run.length === (batchOf ?? run.length);
}

const runOf = ({ amount, batch }: Payment): string => JSON.stringify([amount?.currency, batch]);

/** The debits of each run whose payments the statements name one by one, by its sum. A camt.054 only itemises a booking. */
function namedRuns(linesOf: Map<Payment, Line[]>): Map<string, Line[][]> {
  const debited = [...linesOf].flatMap(([payment, lines]) => {
    const debit = lines.find(
      ({ booked, direction, statement }) => booked && direction === 'debit' && statement.kind === 'statement',
    );
    return debit ? { payment, debit } : [];
  });
  const runs = [...groupBy(debited, ({ payment }) => runOf(payment)).values()].map((run) =>
    run.map(({ debit }) => debit),
  );
  return groupBy(
    runs.filter((run) => run.length > 1),
    (run) => {
      const currency = run[0]?.amount.currency ?? '';
      return `${totalOf(run, currency)} ${currency}`;
    },
  );
}

/** `debits` are the booked ones that name no payment. All that the bank marks as batches are returned, filled or not. */
export function fillBatches(debits: Line[], unbooked: Unbooked[], linesOf: Map<Payment, Line[]>): FilledBatch[] {
  const runs = groupBy(unbooked, ({ payment }) => runOf(payment));
  const bySum = new Map<string, Payment[][]>();
  for (const run of [...runs.values()].flatMap(readingsOf)) {
    const currency = run[0]?.amount?.currency ?? '';
    addTo(bySum, `${totalOf(run, currency)} ${currency}`, run);
  }

  const placed = new Set<Payment>();
  const filled = new Map<string, FilledBatch>();
  const batches = debits.flatMap((booking): FilledBatch[] => {
    const key = sumKey(booking.amount);
    const payments = bySum.get(key)?.find((run) => fits(booking, run) && !run.some((each) => placed.has(each))) ?? [];
    for (const payment of payments) placed.add(payment);
    if (payments.length > 0) filled.set(key, { booking, payments });
    const earlier = payments.length === 0 ? filled.get(key) : undefined;
    const repeats = earlier && fits(booking, earlier.payments) ? [earlier.booking] : undefined;
    return payments.length > 0 || repeats || booking.batchOf !== undefined ? [{ booking, payments, repeats }] : [];
  });

  let named: Map<string, Line[][]> | undefined;
  const unfilled = batches.filter(({ payments, repeats }) => payments.length === 0 && !repeats);
  for (const [currency, open] of groupBy(unfilled, ({ booking }) => booking.amount.currency)) {
    const bookings = open.map(({ booking }) => booking);
    const count = bookings.reduce((sum, { batchOf }) => sum + (batchOf ?? Number.NaN), 0);
    const left = unbooked.filter(({ payment }) => payment.amount?.currency === currency && !placed.has(payment));
    const payments = readingsOf(left).find(
      (run) => (Number.isNaN(count) || count === run.length) && totalOf(run, currency) === totalOf(bookings, currency),
    );
    if (open[0] && payments) open[0].payments = payments;
    else {
      named ??= namedRuns(linesOf);
      for (const batch of open) {
        const { amount, batchOf, statement } = batch.booking;
        if (statement.kind !== 'statement') continue;
        batch.repeats = named.get(sumKey(amount))?.find(({ length }) => length === (batchOf ?? length));
      }
    }
  }
  return batches;
}
