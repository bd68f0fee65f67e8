// Amounts and dates in the reader's locale, and our terms in theirs.

import { parseDuration } from '../protocol/duration.js';
import { groupBy, remembering } from '../protocol/groups.js';
import { formatMoney, type Money, toMoney } from '../protocol/money.js';
import { keysOf } from '../protocol/particulars.js';
import type { OpenRequest } from '../protocol/request.js';
import { kindNamed } from '../protocol/request-kinds.js';
import { noticesOf, type Wording } from '../protocol/request-view.js';
import { visible } from '../protocol/text.js';

const MINUTE = 60_000;
const HOUR = 3_600_000;
const DAY = 86_400_000;

const currencyFormat = remembering(100, (key) => {
  const [currency, digits] = key.split(' ');
  const decimals = { minimumFractionDigits: Number(digits), maximumFractionDigits: Number(digits) };
  return new Intl.NumberFormat(undefined, { style: 'currency', currency, ...decimals });
});

/** Formatted from its text and with all of its decimals, so that nothing is rounded. */
export const money = ({ value, currency }: Money): string =>
  currencyFormat(`${currency} ${value.split('.')[1]?.length ?? 0}`).format(value as `${number}`);

const times = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });
const days = new Intl.DateTimeFormat(undefined, { weekday: 'short', day: 'numeric', month: 'short' });
const daysOfOtherYears = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium' });

export const time = (iso: string): string => times.format(new Date(iso));

export function day(given: string | Date): string {
  const date = new Date(given);
  return (date.getFullYear() === new Date().getFullYear() ? days : daysOfOtherYears).format(date);
}

export const number = (value: number): string => value.toLocaleString();
export const count = (value: number, noun: string): string => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;

/** Rounded down, so that nobody misses a deadline. */
export function span(ms: number): string {
  if (ms >= 2 * DAY) return count(Math.floor(ms / DAY), 'day');
  return ms >= HOUR ? count(Math.floor(ms / HOUR), 'hour') : count(Math.max(Math.floor(ms / MINUTE), 0), 'minute');
}

/** A rolling window such as `90d`. One that `span` would round stays as it is written. */
export function period(per: string): string {
  const ms = parseDuration(per) ?? 1;
  return ms % (ms >= 2 * DAY ? DAY : HOUR) === 0 ? span(ms) : per;
}

export function timeLeft(deadline: string): { text: string; isShort: boolean } {
  const ms = Date.parse(deadline) - Date.now();
  return { text: ms > 0 ? `${span(ms)} left` : 'Expired', isShort: ms < DAY };
}

/** Only what is spelt exactly as `formatMoney` does it, since a tool's "1.250 EUR" may mean a thousand times more. */
function localAmount(written: string, digits: string, currency: string): string {
  try {
    const amount = toMoney({ value: digits.replaceAll(',', ''), currency });
    return formatMoney(amount) === written ? money(amount) : written;
  } catch {
    return written;
  }
}

/** A sentence of the server's, with every character showing, and its times and amounts as the reader writes them. */
export const prose = (text: string): string =>
  visible(text)
    .replace(/(?<![^\s(]|\d\s)(\d[\d,.]{0,40}) ([A-Z]{3})\b/g, localAmount)
    .replace(/\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z/g, (iso) => (Date.parse(iso) ? time(iso) : iso));

export const capital = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** `pay_invoice` reads as "Pay invoice". */
export const toolName = (tool: string): string => capital(visible(tool).replaceAll('_', ' '));

/** Our word for `key`, or else the key itself made readable, since later releases may add to these sets. */
export const wordIn = (words: Record<string, string>, key: string): string =>
  (Object.hasOwn(words, key) && words[key]) || toolName(key);

const VERDICTS = {
  approve: 'Approve',
  reject: 'Reject',
  edit: 'Edit',
  answer: 'Answer',
  applied: 'It went through',
  not_applied: 'It did not go through',
  retry: 'Try again',
  abort: 'Stop the task',
};

export const WORDING: Wording = {
  money,
  time,
  span,
  period,
  verdict: (verdict) => wordIn(VERDICTS, verdict),
  quoted: (verdict) => `“${wordIn(VERDICTS, verdict)}”`,
};

export function kindOf({ kind, amount, undo }: OpenRequest): string {
  if (kind === 'approval' && undo) return 'Reversal';
  if (kind === 'approval' && !amount) return 'Action';
  return kindNamed(kind)?.name ?? toolName(kind);
}

export function titleOf(request: OpenRequest): string {
  const { kind, detail, payee, tool, taskId } = request;
  if (kind === 'mandate') return visible(taskId.slice(taskId.indexOf('/') + 1));
  if (kind === 'question') return visible(detail);
  if (payee) return visible(payee);
  return tool ? toolName(tool) : kindOf(request);
}

/** A release moves no money, and a mandate may move much, so neither reads as a payment. */
export function amountOf({ kind, amount, mandate }: OpenRequest): string | undefined {
  if (mandate) return `up to ${money(mandate.most)}`;
  return amount ? `${kind === 'release' ? 'was ' : ''}${money(amount)}` : undefined;
}

export function referenceOf(request: OpenRequest): string {
  const [first = request.id, ...others] = keysOf(request);
  return visible(others.length > 0 ? `${first} and ${number(others.length)} more` : first);
}

/** Each tool with its number of requests, the commonest first. */
export const toolsOf = (requests: OpenRequest[]): [tool: string, count: number][] =>
  [...groupBy(requests, ({ tool, kind }) => tool ?? kind)]
    .map(([tool, { length }]): [string, number] => [tool, length])
    .sort((a, b) => b[1] - a[1]);

/** How a request differs from an ordinary one of its run, which its payee and amount would not show. */
export function remarksOn(request: OpenRequest, usualTool: string | undefined): string[] {
  const { tool, kind, undo, editors } = request;
  return [
    undo && 'Reversal',
    (tool ?? kind) !== usualTool && toolName(tool ?? kind),
    editors && 'Edited',
    noticesOf(request).length > 0 && 'Has a notice',
  ].flatMap((remark) => remark || []);
}

/** Nobody is asked to approve "3 payments" if one of them is something else. */
export const nounFor = (requests: OpenRequest[]): string =>
  requests.every(({ amount, undo }) => amount && !undo) ? 'payment' : 'item';

export const dotted = (...parts: (string | false | null | undefined)[]): string => parts.filter(Boolean).join(' · ');
