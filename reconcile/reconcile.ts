// Holds the bank's record against the ledger, and sorts the payments by what that shows.

import { addTo } from '../protocol/groups.js';
import { formatMoney, type Money } from '../protocol/money.js';
import type { Payment } from '../protocol/report.js';
import { isInDoubt } from '../protocol/task.js';
import { type FilledBatch, fillBatches, type Unbooked } from './batches.js';
import type { BankRecord } from './combine.js';
import { compare, type DifferenceKind, type Finding, feesAmong, netOf, withoutArrivals } from './compare.js';
import { assign, type Line } from './lines.js';
import type { Coverage } from './period.js';
import { flawText, type Movement } from './statement.js';

/** A payment of the ledger, as a report names it. */
export type Named = Pick<
  Payment,
  'reference' | 'key' | 'taskId' | 'businessKey' | 'businessKeys' | 'payee' | 'amount' | 'sentAt'
>;

export type AtBank = Pick<Movement, 'line' | 'direction' | 'amount' | 'booked'> & { file: string };

export interface Difference extends Partial<Omit<Named, 'reference'>> {
  kind: DifferenceKind;
  /** Null if it concerns no single payment. */
  reference: string | null;
  detail: string;
  atBank: AtBank[];
}

export interface Reconciliation {
  /** Payments that the bank made once, as the ledger has them. */
  matched: number;
  differences: Difference[];
  /** The matched payments that were sent before the period. The statement before must not have them too. */
  earlier: Named[];
  /** Sent or returned at the very start of the period, and not here. The statement before must have them. */
  before: Named[];
  /** Payments that came back, as the ledger knows. */
  reversed: Named[];
  /** Sent and not yet settled when the statement ended. */
  inTransit: Named[];
  /** Batch bookings, each with the references of the payments that add up to it. */
  batches: { file: string; line: number; amount: Money; count: number | null; references: string[] }[];
  /** What the bank charged under a payment's reference. */
  fees: (AtBank & { reference: string })[];
  /** Lines of other business on the account. */
  other: number;
}

interface Ledger {
  /** The payments of the period. */
  expected: Payment[];
  /** The payments that the lines may name, from any time. */
  mentioned: Payment[];
}

function named(payment: Payment): Named {
  const { reference, key, taskId, businessKey, businessKeys, payee, amount, sentAt } = payment;
  return { reference, key, taskId, businessKey, ...(businessKeys && { businessKeys }), payee, amount, sentAt };
}

function atBank({ statement, line, direction, amount, booked }: Line): AtBank {
  return { file: statement.file, line, direction, amount, booked };
}

const ofStatement = (detail: string): Difference => ({ kind: 'statement', reference: null, detail, atBank: [] });

/** The payments that the period should debit, and that no line of their own does. */
function unbookedAmong(due: Payment[], linesOf: Map<Payment, Line[]>, coverage: Coverage): Unbooked[] {
  return due.flatMap((payment) => {
    const lines = linesOf.get(payment) ?? [];
    const debited = lines.some(({ booked, direction }) => booked && direction === 'debit');
    if (debited || payment.undoes || payment.sentAt < (coverage.since ?? 0)) return [];
    const { is } = compare(payment, lines, coverage);
    return { payment, mayBeLater: is !== 'missing' && is !== 'not_at_bank' };
  });
}

/** A debit for a business key that another payment has used too: on this statement, or before it and for good. */
function paidTwice(payment: Payment, linesOf: Map<string, Line[]>, { since }: Coverage): Finding | undefined {
  if (netOf(linesOf.get(payment.reference) ?? []) < 1) return undefined;
  const rival = payment.rivals.find(({ reference, state, sentAt }) => {
    const lines = linesOf.get(reference);
    return lines ? netOf(lines) > 0 : state === 'applied' && since && sentAt < since;
  });
  return rival && { is: 'twice', detail: `The business key ${rival.businessKey} was also paid as ${rival.reference}.` };
}

/** Why these files cannot show that a payment is missing, if they cannot. */
function blindSpot({ statements }: BankRecord, foundAny: boolean, unnamedDebits: number): string | undefined {
  if (statements.every(({ kind }) => kind === 'notification')) {
    return 'A camt.054 tells only of some entries. Add the camt.053';
  }
  if (foundAny || unnamedDebits === 0) return undefined;
  return `No reference of a payment was found in ${unnamedDebits} debits. Check that this is the right account, and that the tool gives the bank its ctx.reference`;
}

function batchDifferences(batches: FilledBatch[]): Difference[] {
  return batches.flatMap(({ booking, repeats }) => {
    if (!repeats) return [];
    const detail = `The bank has a batch of ${formatMoney(booking.amount)} twice, and the ledger has it once.`;
    return { kind: 'twice', reference: null, detail, atBank: [...repeats, booking].map(atBank) };
  });
}

function missingDifferences(
  missing: Map<Payment, string>,
  batches: FilledBatch[],
  { flaws }: BankRecord,
): Difference[] {
  const unexplained = new Set(batches.flatMap(({ booking, payments }) => (payments[0] ? [] : booking.amount.currency)));
  return Array.from(missing, ([payment, detail]) => {
    const hints = [
      unexplained.has(payment.amount?.currency ?? '') && 'A batch booking may hold it: ask the bank for its details.',
      flaws.length > 0 && 'The statement does not add up, so it may lack lines.',
    ];
    return { kind: 'not_at_bank', ...named(payment), detail: [detail, ...hints].filter(Boolean).join(' '), atBank: [] };
  });
}

/** Takes out the lines that name a payment and do not move it: its fees, and its arrival on another account of ours. */
function setAside(linesOf: Map<Payment, Line[]>, result: Reconciliation): void {
  for (const [payment, lines] of linesOf) {
    const fees = new Set(feesAmong(lines, payment.amount));
    for (const fee of fees) if (fee.booked) result.fees.push({ ...atBank(fee), reference: payment.reference });
    const moving = lines.filter((line) => !fees.has(line));
    const own = withoutArrivals(moving);
    result.other += moving.length - own.length;
    if (own.length > 0) linesOf.set(payment, own);
    else linesOf.delete(payment);
  }
}

export function reconcile(record: BankRecord, { expected, mentioned }: Ledger): Reconciliation {
  const { coverage } = record;
  const ledger = new Map([...mentioned, ...expected].map((payment) => [payment.reference, payment]));
  const { linesOf, strangers, unnamed, unclear } = assign(record.statements, ledger.values());
  const result: Reconciliation = {
    matched: 0,
    differences: [...record.flaws, ...unclear].map((flaw) => ofStatement(flawText(flaw))),
    earlier: [],
    before: [],
    reversed: [],
    inTransit: [],
    batches: [],
    fees: [],
    other: unnamed.length,
  };
  const foundAny = linesOf.size > 0 || strangers.size > 0 || unclear.length > 0;
  setAside(linesOf, result);

  const cutShort = new Set(unclear.flatMap(({ payments }) => payments));
  const due = expected.filter((payment) => (!payment.undoes || isInDoubt(payment.state)) && !cutShort.has(payment));
  const debits = unnamed.filter(({ booked, direction, fee }) => booked && direction === 'debit' && fee !== 'coded');
  const batches = fillBatches(debits, debits.length > 0 ? unbookedAmong(due, linesOf, coverage) : [], linesOf);
  const batched = new Set(batches.flatMap(({ payments }) => payments));
  for (const { booking, payments } of batches) {
    const { statement, line, amount, batchOf: count = null } = booking;
    const references = payments.map(({ reference }) => reference);
    result.batches.push({ file: statement.file, line, amount, count, references });
    for (const payment of payments) {
      addTo(linesOf, payment, { ...booking, amount: payment.amount ?? amount, counterparty: undefined });
    }
  }
  result.other -= batches.length;
  result.differences = result.differences.concat(batchDifferences(batches));

  const byReference = new Map(Array.from(linesOf, ([{ reference }, lines]) => [reference, lines]));
  const missing = new Map<Payment, string>();
  for (const payment of new Set([...due, ...linesOf.keys()])) {
    const lines = linesOf.get(payment) ?? [];
    const finding = paidTwice(payment, byReference, coverage) ?? compare(payment, lines, coverage);
    if (finding.is === 'missing') missing.set(payment, finding.detail);
    else if ('detail' in finding) {
      result.differences.push({
        kind: finding.is,
        ...named(payment),
        detail: finding.detail,
        atBank: lines.map(atBank),
      });
    } else if (finding.is === 'reversed') result.reversed.push(named(payment));
    else if (finding.is === 'in_transit') result.inTransit.push(named(payment));
    else if (finding.is === 'before') result.before.push(named(payment));
    else if (finding.is === 'matched' && !batched.has(payment)) {
      result.matched++;
      if (payment.sentAt < (coverage.since ?? 0)) result.earlier.push(named(payment));
    }
  }

  const blind = blindSpot(record, foundAny || batches.length > 0, debits.length);
  result.differences = result.differences.concat(
    blind && missing.size > 0
      ? ofStatement(`${blind}. Payments that could not be checked: ${missing.size}.`)
      : missingDifferences(missing, batches, record),
  );

  for (const [reference, lines] of strangers) {
    // Money that only comes in, or that came back, under somebody else's reference is not a payment of ours.
    const detail = 'The bank paid it, and the ledger has no effect with this reference.';
    if (netOf(withoutArrivals(lines)) > 0) {
      result.differences.push({ kind: 'not_in_ledger', reference, detail, atBank: lines.map(atBank) });
    } else result.other += lines.length;
  }
  return result;
}
