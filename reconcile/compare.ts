// What one payment's lines at the bank mean, beside what the ledger says of it.
import { formatMoney, type Money } from '../protocol/money.js';
import type { Payment, Period } from '../protocol/report.js';
import type { StatementLine } from './statement.js';

export type DifferenceKind = 'not_at_bank' | 'not_in_ledger' | 'amount' | 'twice' | 'in_doubt';

type Finding =
  | { is: 'matched' | 'reversed' | 'in_transit' | 'nothing' }
  /** A difference, unless a batch booking holds it. */
  | { is: 'missing'; detail: string }
  | { is: DifferenceKind; detail: string };

const same = (a: Money | undefined, b: Money): boolean => a?.value === b.value && a.currency === b.currency;
const dayOf = (time: Date): string => time.toISOString().slice(0, 10);

/** Debits less credits, for each amount other than the ledger's. A wrong booking that the bank took back leaves none. */
function wrongAmounts(lines: StatementLine[], owed: Money | null): string[] {
  const nets = new Map<string, number>();
  for (const { amount, instructed, direction } of lines) {
    if (owed && (same(amount, owed) || same(instructed, owed))) continue;
    const text = formatMoney(amount);
    nets.set(text, (nets.get(text) ?? 0) + (direction === 'debit' ? 1 : -1));
  }
  return [...nets].flatMap(([text, net]) => (net === 0 ? [] : `${net > 0 ? 'a debit' : 'a credit'} of ${text}`));
}

function compareApplied(payment: Payment, lines: StatementLine[], net: number, { until }: Period): Finding {
  if (net === 1) return { is: 'matched' };
  if (lines.some(({ booked }) => booked)) {
    return { is: 'not_at_bank', detail: 'The money came back, and the ledger still has it as paid.' };
  }
  const settledLater = until && payment.settledAt && payment.settledAt >= until;
  if (payment.settlement === 'pending' || settledLater) return { is: 'in_transit' };
  if (lines.length > 0) return { is: 'not_at_bank', detail: 'The bank lists it, and has not booked it.' };
  return { is: 'missing', detail: `It was sent on ${dayOf(payment.sentAt)}, and is not on the statement.` };
}

function compareReleased(payment: Payment, booked: number, net: number, { since, until }: Period): Finding {
  const { sentAt, settledAt, releasedAt, settlement } = payment;
  const how = `${settlement === 'returned' ? 'returned' : 'released'}${releasedAt ? ` on ${dayOf(releasedAt)}` : ''}`;
  const cameBackLater = until && releasedAt && releasedAt >= until;
  // The bank can refuse a pending payment before it books anything.
  const wasBooked = settlement !== 'returned' || settledAt !== null;
  const sentEarlier = since && sentAt < since;
  if (net === 1) {
    if (cameBackLater) return { is: 'matched' };
    return { is: 'not_in_ledger', detail: `The ledger has it as ${how}, and the statement shows no money back.` };
  }
  if (net < -1) return { is: 'twice', detail: 'The money came back more than once.' };
  if (net === -1 && since && !sentEarlier) {
    return { is: 'not_at_bank', detail: 'The statement shows the money coming back, and not leaving.' };
  }
  if (booked > 0) return { is: 'reversed' };
  if (wasBooked && sentEarlier && !cameBackLater) {
    return { is: 'not_at_bank', detail: `The ledger has it as ${how}, and the statement shows no money back.` };
  }
  if (!wasBooked || sentEarlier || !cameBackLater) return { is: 'nothing' };
  return compareApplied(payment, [], 0, { until });
}

/** `lines` are all that name the payment or its undo, and are empty for one that the period should hold. */
export function compare(payment: Payment, lines: StatementLine[], period: Period): Finding {
  const { state, amount } = payment;
  const booked = lines.filter((line) => line.booked);
  const net = booked.reduce((sum, { direction }) => sum + (direction === 'debit' ? 1 : -1), 0);
  const wrong = wrongAmounts(booked, amount);
  const shown = `${wrong.slice(0, 3).join(' and ')}, and the ledger has ${amount ? formatMoney(amount) : 'no amount'}`;
  if (net > 1)
    return { is: 'twice', detail: `The bank debited it ${net} times.${wrong[0] ? ` It has ${shown}.` : ''}` };

  const misbooked: Finding | undefined =
    wrong.length > 0 ? { is: 'amount', detail: `The bank has ${shown}.` } : undefined;
  switch (state) {
    case 'in_flight':
    case 'unknown': {
      const seen = misbooked
        ? `The bank has ${shown}.`
        : net === 1
          ? 'The statement shows it as paid.'
          : 'This statement does not show it as paid, and a later one may.';
      return { is: 'in_doubt', detail: `The ledger does not know whether it was made. ${seen}` };
    }
    case 'not_applied':
      if (net !== 0) return { is: 'not_in_ledger', detail: 'The bank booked it, and the ledger has it as not made.' };
      return misbooked ?? { is: booked.length > 0 ? 'reversed' : 'nothing' };
    case 'applied':
      return misbooked ?? compareApplied(payment, lines, net, period);
    case 'released':
      return misbooked ?? compareReleased(payment, booked.length, net, period);
  }
}
