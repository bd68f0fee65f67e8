// Holds a statement against the ledger: gives each line to its payment, and sorts the payments by what that shows.
import { type Money, toMinor } from '../protocol/money.js';
import type { Payment } from '../protocol/report.js';
import { compare, type DifferenceKind } from './compare.js';
import { type BatchBooking, candidatesIn, referencesIn, type Statement, type StatementLine } from './statement.js';

/** A payment of the ledger, as a report names it. */
type Named = Pick<Payment, 'reference' | 'key' | 'taskId' | 'businessKey' | 'payee' | 'amount' | 'sentAt'>;

export interface Difference extends Partial<Named> {
  kind: DifferenceKind;
  reference: string;
  detail: string;
  atBank: Pick<StatementLine, 'line' | 'direction' | 'amount' | 'booked'>[];
}

export interface Reconciliation {
  /** Payments that the bank made once, as the ledger has them. */
  matched: number;
  differences: Difference[];
  /** Those of them that were sent before the period. The statement before must not have them too. */
  earlier: Named[];
  /** They came back, and the ledger knows. */
  reversed: Named[];
  /** Sent and not yet settled when the statement ended. */
  inTransit: Named[];
  /** With the references of the payments that add up to each. */
  batches: (BatchBooking & { references: string[] })[];
  /** Lines of other business on the account. */
  other: number;
}

const named = ({ reference, key, taskId, businessKey, payee, amount, sentAt }: Payment): Named => ({
  ...{ reference, key, taskId, businessKey, payee, amount, sentAt },
});

const shown = (lines: StatementLine[]): Difference['atBank'] =>
  lines.map(({ line, direction, amount, booked }) => ({ line, direction, amount, booked }));

function addTo<Key, Item>(groups: Map<Key, Item[]>, key: Key, item: Item): void {
  if (!groups.get(key)?.push(item)) groups.set(key, [item]);
}

/** Undefined unless all are in that currency. */
function totalOf(items: { amount: Money | null }[], currency: string): bigint | undefined {
  if (items.some(({ amount }) => amount?.currency !== currency)) return undefined;
  return items.reduce((sum, { amount }) => sum + (amount ? toMinor(amount) : 0n), 0n);
}

/** Gives each line to the payments that it names. An undo's line is its original coming back. */
function assign({ lines, unsigned }: Statement, ledger: Map<string, Payment>) {
  const linesOf = new Map<Payment, StatementLine[]>();
  const strangers = new Map<string, StatementLine[]>();
  let other = 0;
  for (const line of lines) {
    const mentioned = [...new Set(candidatesIn(line.text))].flatMap((reference) => ledger.get(reference) ?? []);
    const payments = [...new Set(mentioned.map((payment) => ledger.get(payment.undoes ?? '') ?? payment))];
    const direction = unsigned && mentioned.some(({ undoes }) => undoes) ? 'credit' : line.direction;
    const shared = payments.length > 1 && totalOf(payments, line.amount.currency) === toMinor(line.amount);
    for (const payment of payments) {
      addTo(linesOf, payment, { ...line, direction, amount: (shared && payment.amount) || line.amount });
    }
    if (payments.length > 0) continue;
    const [reference] = referencesIn(line.text);
    if (reference && line.booked) addTo(strangers, reference, line);
    else other++;
  }
  return { linesOf, strangers, other };
}

/**
 * A booking that names no payments explains the missing ones only if they add up to it exactly: those of one
 * `--batch`, or all that are left in its currency. Any other subset would be a guess.
 */
function fillBatches(bookings: BatchBooking[], missing: Payment[]): Reconciliation['batches'] {
  const runs = new Map<string, Payment[]>();
  for (const payment of missing) addTo(runs, JSON.stringify([payment.amount?.currency, payment.batch]), payment);
  const byTotal = new Map<string, Payment[][]>();
  for (const run of runs.values()) {
    const currency = run[0]?.amount?.currency ?? '';
    addTo(byTotal, `${totalOf(run, currency)} ${currency}`, run);
  }
  const batches = bookings.map((booking) => {
    const fitting = byTotal.get(`${toMinor(booking.amount)} ${booking.amount.currency}`) ?? [];
    const at = fitting.findIndex(({ length }) => length === (booking.count ?? length));
    const [run = []] = at < 0 ? [] : fitting.splice(at, 1);
    return { ...booking, references: run.map(({ reference }) => reference) };
  });

  const placed = new Set(batches.flatMap(({ references }) => references));
  for (const currency of new Set(bookings.map(({ amount }) => amount.currency))) {
    const open = batches.filter(({ amount, references }) => amount.currency === currency && references.length === 0);
    const left = missing.filter(({ amount, reference }) => amount?.currency === currency && !placed.has(reference));
    const counted =
      open.some(({ count }) => count === null) ||
      open.reduce((sum, { count }) => sum + (count ?? 0), 0) === left.length;
    const [first] = open;
    if (first && counted && totalOf(open, currency) === totalOf(left, currency)) {
      first.references = left.map(({ reference }) => reference);
    }
  }
  return batches;
}

/** `expected` are the payments of the statement's period. `mentioned` are those that its lines name, from any time. */
export function reconcile(statement: Statement, expected: Payment[], mentioned: Payment[]): Reconciliation {
  const ledger = new Map([...mentioned, ...expected].map((payment) => [payment.reference, payment]));
  const { linesOf, strangers, other } = assign(statement, ledger);
  const result: Reconciliation = {
    matched: 0,
    differences: [],
    earlier: [],
    reversed: [],
    inTransit: [],
    batches: [],
    other: other + statement.unrelated,
  };
  const missing = new Map<Payment, string>();

  const inDoubt = ({ state }: Payment): boolean => state === 'in_flight' || state === 'unknown';
  const due = expected.filter((payment) => !payment.undoes || inDoubt(payment));
  for (const payment of new Set([...due, ...linesOf.keys()])) {
    const lines = linesOf.get(payment) ?? [];
    const finding = compare(payment, lines, statement.period);
    if (finding.is === 'missing') missing.set(payment, finding.detail);
    else if ('detail' in finding)
      result.differences.push({ kind: finding.is, ...named(payment), detail: finding.detail, atBank: shown(lines) });
    else if (finding.is === 'matched') result.matched++;
    else if (finding.is === 'reversed') result.reversed.push(named(payment));
    else if (finding.is === 'in_transit') result.inTransit.push(named(payment));
    if (finding.is === 'matched' && payment.sentAt < (statement.period.since ?? 0)) result.earlier.push(named(payment));
  }

  result.batches = fillBatches(statement.batches, [...missing.keys()]);
  const batched = new Set(result.batches.flatMap(({ references }) => references));
  const unexplained = new Set(
    result.batches.flatMap(({ amount, references }) => (references.length > 0 ? [] : amount.currency)),
  );
  for (const [payment, detail] of missing) {
    if (batched.has(payment.reference)) continue;
    const hint = unexplained.has(payment.amount?.currency ?? '')
      ? ' A batch booking may hold it: ask the bank for its details.'
      : '';
    result.differences.push({ kind: 'not_at_bank', ...named(payment), detail: detail + hint, atBank: [] });
  }

  for (const [reference, lines] of strangers) {
    // Money that only comes in, or that came back, under somebody else's reference is not a payment of ours.
    const debits = lines.filter(({ direction }) => direction === 'debit').length;
    const detail = 'The bank paid it, and the ledger has no effect with this reference.';
    if (debits > lines.length - debits)
      result.differences.push({ kind: 'not_in_ledger', reference, detail, atBank: shown(lines) });
    else result.other += lines.length;
  }
  return result;
}
