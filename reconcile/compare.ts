// What one payment's lines at the bank mean, beside what the ledger says of it.

import { groupBy } from '../protocol/groups.js';
import { formatMoney, type Money, toMinor } from '../protocol/money.js';
import type { Payment } from '../protocol/report.js';
import { excerpt } from '../protocol/text.js';
import { isAccount, sameAccount } from './accounts.js';
import type { Line } from './lines.js';
import { type Coverage, DAY_MS } from './period.js';
import { isTable } from './statement.js';

export type DifferenceKind = 'not_at_bank' | 'not_in_ledger' | 'amount' | 'payee' | 'twice' | 'in_doubt' | 'statement';

export type Finding =
  /** `before` is on the statement before this one, if it is anywhere. */
  | { is: 'matched' | 'reversed' | 'in_transit' | 'before' | 'nothing' }
  /** The statement has no line for it. A difference, unless a batch booking holds it. */
  | { is: 'missing'; detail: string }
  | { is: DifferenceKind; detail: string };

/** How long after the bank has booked a return the ledger may learn of it: a weekend, and a daily check. */
const NOTICED_WITHIN_MS = 4 * DAY_MS;

const same = (a: Money | undefined, b: Money): boolean => a?.value === b.value && a.currency === b.currency;
const dayOf = (time: Date): string => time.toISOString().slice(0, 10);

/** Debits less credits. */
export const netOf = (lines: Line[]): number =>
  lines.reduce((sum, { booked, direction }) => sum + (booked ? (direction === 'debit' ? 1 : -1) : 0), 0);

/**
 * The lines that are the bank's fees. An invoice may be for a fee too, so a table's type "fee" does not count on a line
 * of the payment's own amount. A word such as "charges" counts only on a smaller amount, beside a line without such a
 * word. A credit with such a word is a fee only if it refunds one, and is otherwise a return "less charges".
 */
export function feesAmong(lines: Line[], owed: Money | null): Line[] {
  const isSmaller = ({ amount }: Line): boolean =>
    owed?.currency === amount.currency && toMinor(amount) < toMinor(owed);
  const fees = lines.filter((line) =>
    line.fee === 'coded'
      ? !(isTable(line.statement) && owed && same(line.amount, owed))
      : line.fee === 'worded' && isSmaller(line) && lines.some(({ fee }) => !fee),
  );
  const charged = new Set(fees.flatMap(({ direction, amount }) => (direction === 'debit' ? formatMoney(amount) : [])));
  return fees.filter(({ fee, amount }) => fee === 'coded' || charged.has(formatMoney(amount)));
}

/** Each account is netted by itself: money that arrives on another account of ours has not come back. */
export function withoutArrivals(lines: Line[]): Line[] {
  const paying = lines.filter(({ booked, direction }) => booked && direction === 'debit');
  if (paying.length === 0 || paying.length === lines.length) return lines;
  const accounts = [...new Set(paying.map(({ statement }) => statement.account))];
  return [...groupBy(lines, ({ statement }) => statement.account)].flatMap(([account, own]) =>
    accounts.some((payer) => !account || !payer || sameAccount(account, payer)) ? own : [],
  );
}

/** Debits less credits, for each amount other than the ledger's. A wrong booking that the bank took back leaves none. */
function wrongAmounts(lines: Line[], owed: Money | null): string[] {
  const wrong = lines.filter(({ amount, instructed }) => !owed || !(same(amount, owed) || same(instructed, owed)));
  return [...groupBy(wrong, ({ amount }) => formatMoney(amount))].flatMap(([text, alike]) => {
    const net = netOf(alike);
    return net === 0 ? [] : `${net > 0 ? 'a debit' : 'a credit'} of ${text}`;
  });
}

/** While money is out, any debit to another account counts: a credit does not say which debit it takes back. */
function wrongPayee({ account }: Payment, lines: Line[]): Finding | undefined {
  const debits = lines.filter(({ direction }) => direction === 'debit');
  const wrong = debits.find(
    ({ counterparty }) => account && isAccount(counterparty) && !sameAccount(account, counterparty),
  );
  if (!wrong?.counterparty || netOf(lines) < 1) return undefined;
  const paid = excerpt(wrong.counterparty, 80);
  return { is: 'payee', detail: `The bank paid the account ${paid}, and the ledger has ${account}.` };
}

function compareApplied(payment: Payment, lines: Line[], net: number, { surelySince, until }: Coverage): Finding {
  if (net === 1) return { is: 'matched' };
  if (lines.some(({ booked }) => booked)) {
    return { is: 'not_at_bank', detail: 'The money came back, and the ledger still has it as paid.' };
  }
  const settledLater = until && payment.settledAt && payment.settledAt >= until;
  if (payment.settlement === 'pending' || settledLater) return { is: 'in_transit' };
  if (lines.length > 0) return { is: 'not_at_bank', detail: 'The bank lists it, and has not booked it.' };
  if (surelySince && payment.sentAt < surelySince) return { is: 'before' };
  return { is: 'missing', detail: `It was sent on ${dayOf(payment.sentAt)}, and is not on the statement.` };
}

function compareReleased(payment: Payment, booked: number, net: number, coverage: Coverage): Finding {
  const { sentAt, settledAt, releasedAt, settlement } = payment;
  const { since, surelySince = since, until } = coverage;
  const how = `${settlement === 'returned' ? 'returned' : 'released'}${releasedAt ? ` on ${dayOf(releasedAt)}` : ''}`;
  const noMoneyBack = `The ledger has it as ${how}, and the statement shows no money back.`;
  const cameBackLater = until && releasedAt && releasedAt >= until;
  // The bank can refuse a pending payment before it books anything.
  const wasBooked = settlement !== 'returned' || settledAt !== null;
  const sentEarlier = surelySince && sentAt < surelySince;
  if (net === 1) return cameBackLater ? { is: 'matched' } : { is: 'not_in_ledger', detail: noMoneyBack };
  if (net < -1) return { is: 'twice', detail: 'The money came back more than once.' };
  if (net === -1 && since && !sentEarlier) {
    return { is: 'not_at_bank', detail: 'The statement shows the money coming back, and not leaving.' };
  }
  if (booked > 0) return { is: 'reversed' };
  if (wasBooked && sentEarlier && !cameBackLater) {
    // The ledger dates a return by when it learnt of it, and the bank by when it booked it.
    const lag = settlement === 'returned' ? NOTICED_WITHIN_MS : 0;
    const earliest = Math.max(Number(releasedAt) - lag, Number(settledAt));
    return earliest < +surelySince ? { is: 'before' } : { is: 'missing', detail: noMoneyBack };
  }
  if (!wasBooked || sentEarlier || !cameBackLater) return { is: 'nothing' };
  return compareApplied(payment, [], 0, { until });
}

/** `lines` are all that move the payment or its undo, and are empty for one that the period should hold. */
export function compare(payment: Payment, lines: Line[], coverage: Coverage): Finding {
  const { state, amount } = payment;
  const booked = lines.filter((line) => line.booked);
  const net = netOf(booked);
  const wrong = wrongAmounts(booked, amount);
  const shown =
    wrong.length > 0 &&
    `${wrong.slice(0, 3).join(' and ')}, and the ledger has ${amount ? formatMoney(amount) : 'no amount'}`;
  if (net > 1) {
    const apart = booked.some(({ statement }) => statement.file !== booked[0]?.statement.file);
    const remarks = [shown && `It has ${shown}.`, apart && 'Check that the files do not overlap.'];
    return { is: 'twice', detail: [`The bank debited it ${net} times.`, ...remarks].filter(Boolean).join(' ') };
  }

  const misbooked: Finding | undefined =
    wrongPayee(payment, booked) ?? (shown ? { is: 'amount', detail: `The bank has ${shown}.` } : undefined);
  switch (state) {
    case 'in_flight':
    case 'unknown': {
      const seen =
        misbooked && 'detail' in misbooked
          ? misbooked.detail
          : net === 1
            ? 'The statement shows it as paid.'
            : 'This statement does not show it as paid, and a later one may.';
      return { is: 'in_doubt', detail: `The ledger does not know whether it was made. ${seen}` };
    }
    case 'not_applied':
      if (net !== 0) return { is: 'not_in_ledger', detail: 'The bank booked it, and the ledger has it as not made.' };
      return misbooked ?? { is: booked.length > 0 ? 'reversed' : 'nothing' };
    case 'applied':
      return misbooked ?? compareApplied(payment, lines, net, coverage);
    case 'released':
      return misbooked ?? compareReleased(payment, booked.length, net, coverage);
  }
}
