// Which events people are told of together, how soon, and in what words.
import type { Placing } from '../config/hooks.js';
import { type BatchTally, needsPerson, type TaskEvent } from '../protocol/events.js';
import type { Screen } from '../protocol/links.js';
import { formatMoney, fromMinor, type Money, toMinor } from '../protocol/money.js';
import { KINDS } from '../protocol/request-kinds.js';
import { excerpt } from '../protocol/text.js';

export interface Bulletin {
  /** The headline has only our own words and numbers, so it is safe to format. */
  headline: string;
  /** The lines hold text from models, tools and callers. */
  lines: string[];
  /** The earliest deadline of the requests that wait. */
  deadline?: string;
  screen: Screen;
}

const MINUTE_MS = 60_000;
const EXAMPLES = 5;

/** A headline for one event, and for several after their number. */
type Words = [one: string, several: string];

const NOT_DONE: Words = ['Something was not done', 'things were not done'];

const WORDS: Partial<Record<TaskEvent['type'], Words>> = {
  'request.expiring': ['A request expires soon', 'requests expire soon'],
  'request.closed': ['A request expired with no answer', 'requests expired with no answer'],
  'request.unanswerable': ['No approver can answer a request', 'requests have no approver who can answer them'],
  'task.failed': NOT_DONE,
  'task.lost': ['A task has lost its workflow', 'tasks have lost their workflows'],
  'task.stalled': ['A task is stuck', 'tasks are stuck'],
  'schedule.refused': ['A schedule could not start its work', 'firings of schedules could not start their work'],
  'effect.not_done': NOT_DONE,
  'effect.held': ['A call is held', 'calls are held'],
  'effect.conflicting': ['A call conflicts with a signed one', 'calls conflict with signed ones'],
  'effect.returned': ['A payment came back', 'payments came back'],
  'effect.overdue': ['A payment is late to settle', 'payments are late to settle'],
  'effect.contradicted': ["A payment's records contradict each other", 'payments have records that contradict'],
  'undo.stopped': ['An undo has stopped', 'undos have stopped'],
  'mandate.expiring': ['A mandate ends soon', 'mandates end soon'],
  'mandate.ended': ['A mandate has ended', 'mandates have ended'],
  'freeze.set': ['Sending is frozen', 'freezes were set'],
};

/** What the events that share a message have in common, beside their tenant and batch. */
function matterOf(event: TaskEvent): string | undefined {
  switch (event.type) {
    case 'batch.ready':
      return 'approval';
    case 'request.opened':
      return event.request.kind;
    case 'batch.finished':
    case 'effect.not_done':
    case 'task.failed':
      return 'not done';
    case 'request.closed':
      // An approval that expires raises `effect.not_done`.
      return event.outcome === 'expired' && event.request.kind !== 'approval' ? 'expired' : undefined;
    default:
      return needsPerson(event) ? event.type : undefined;
  }
}

/**
 * A batch's approvals wait for `batch.ready`, and its failures for `batch.finished`. Neither waits for long, because a
 * batch that keeps growing raises neither. Its reminders come due one by one, as its requests were opened.
 */
function gatheringMs(event: TaskEvent): number {
  if (event.batch === null || 'counts' in event) return 5000;
  const patient = 'batched' in event || ['effect.not_done', 'task.failed', 'request.expiring'].includes(event.type);
  return patient ? 10 * MINUTE_MS : 30_000;
}

const deadlineOf = (event: TaskEvent): string | null =>
  'request' in event && event.type !== 'request.closed' ? event.request.deadline : null;

/** Undefined for an event that nobody need hear of. */
export function placingOf(event: TaskEvent): Placing | undefined {
  const matter = matterOf(event);
  if (!matter) return undefined;
  const deadline = deadlineOf(event);
  const leftMs = deadline ? Date.parse(deadline) - Date.parse(event.at) : Infinity;
  const longestMs = event.batch === null ? MINUTE_MS : 15 * MINUTE_MS;
  return {
    topic: JSON.stringify([event.tenant, event.batch, matter]),
    afterMs: gatheringMs(event),
    withinMs: Math.max(MINUTE_MS, Math.min(longestMs, leftMs / 4)),
  };
}

const counted = (count: number): string => count.toLocaleString('en-US');

function totalOf(amounts: Money[]): string {
  const sums = new Map<string, bigint>();
  for (const amount of amounts) sums.set(amount.currency, (sums.get(amount.currency) ?? 0n) + toMinor(amount));
  const totals = [...sums].flatMap(([currency, minor]) => (minor > 0n ? formatMoney(fromMinor(minor, currency)) : []));
  const more = totals.length > EXAMPLES ? `, and ${totals.length - EXAMPLES} more currencies` : '';
  return totals.slice(0, EXAMPLES).join(', ') + more;
}

const hasWarnings = (event: TaskEvent): boolean => 'request' in event && Boolean(event.request.warnings?.length);

/** A warning is not quoted, since it may name accounts. */
function remarkOn(event: TaskEvent): string {
  if ('reason' in event) return event.reason;
  if ('error' in event) return event.error.message;
  if ('freeze' in event) return `${event.freeze.reason} (${event.by})`;
  if ('mandate' in event) return `${event.mandate.tool}, until ${event.mandate.until}`;
  if (hasWarnings(event)) return 'It has warnings.';
  return 'request' in event && event.request.kind !== 'approval' ? (event.request.detail ?? '') : '';
}

function lineOf(event: TaskEvent): string {
  const payment = [event.amount && formatMoney(event.amount), event.payee && `to ${excerpt(event.payee, 100)}`];
  const name = 'freeze' in event ? (event.freeze.tool ?? 'Every tool') : 'schedule' in event ? event.schedule : '';
  const parts = [payment.filter(Boolean).join(' '), excerpt(name || event.taskId, 100), excerpt(remarkOn(event), 250)];
  return parts.filter(Boolean).join(' · ');
}

function tallyLine({ counts, totals }: BatchTally): string {
  const names = { paid: 'Paid', asking: 'Waiting for a person', inDoubt: 'In doubt', notDone: 'Not paid' } as const;
  const sums = (Object.keys(names) as (keyof typeof names)[]).flatMap((sum) => {
    const total = totalOf(totals.map((each) => ({ currency: each.currency, value: each[sum] })));
    return total ? `${names[sum]}: ${total}.` : [];
  });
  const ends = (['failed', 'refused'] as const).flatMap((end) => (counts[end] ? `${counted(counts[end])} ${end}` : []));
  return [`Tasks in the batch: ${[counted(counts.tasks), ...ends].join(', ')}.`, ...sums].join(' ');
}

function screenOf(first: TaskEvent, count: number): Screen {
  const { type, tenant, batch, taskId } = first;
  if (type.startsWith('freeze.') || type.startsWith('mandate.'))
    return { name: 'controls', tenant: tenant === '*' ? undefined : tenant };
  const asks = 'request' in first && type !== 'request.closed';
  if (asks && count === 1) return { name: 'request', id: first.request.id };
  if (asks && (batch === null || first.request.kind !== 'approval')) return { name: 'inbox' };
  // A task's own ID leads to what became of it.
  if (count === 1 && taskId) return { name: 'request', id: taskId };
  return batch === null ? { name: 'upcoming', tenant } : { name: 'run', tenant, batch };
}

function headlineOf(first: TaskEvent, items: TaskEvent[]): string {
  const words = first.type === 'request.opened' ? KINDS[first.request.kind].headline : WORDS[first.type];
  const [one, several] = words ?? [`An event needs a person (${first.type})`, `events need a person (${first.type})`];
  const total = totalOf(items.flatMap(({ amount }) => amount ?? []));
  return `${items.length === 1 ? one : `${counted(items.length)} ${several}`}${total && `: ${total}`}`;
}

/** Sums up the events of one topic, oldest first. Undefined if they ask nothing of anyone. */
export function bulletinOf(events: TaskEvent[]): Bulletin | undefined {
  const tally = events.findLast((event) => 'counts' in event);
  // A direct call that is not done fails its task too, which is no further news.
  const explained = new Set(events.flatMap(({ type, taskId }) => (type === 'effect.not_done' ? taskId : [])));
  const items = events.filter(
    (event) => !('counts' in event || (event.type === 'task.failed' && explained.has(event.taskId))),
  );
  const endedBadly = tally?.type === 'batch.finished' && tally.counts.failed + tally.counts.refused > 0;
  const first = items[0] ?? (endedBadly ? tally : undefined);
  if (!first) return undefined;

  const warned = items.filter(hasWarnings);
  const examples = [...new Set([...warned, ...items])].slice(0, EXAMPLES);
  const rest = items.length - examples.length;
  const tenant = first.tenant === '*' ? 'Every tenant' : excerpt(first.tenant);
  return {
    headline: items.length > 0 ? headlineOf(first, items) : 'A batch has ended, and not all of it was done',
    lines: [
      first.batch === null ? tenant : `${tenant} · ${excerpt(first.batch)}`,
      ...(tally ? [tallyLine(tally)] : []),
      ...examples.map(lineOf),
      ...(rest > 0 ? [`And ${counted(rest)} more.`] : []),
      ...(rest > 0 && warned.length > 0 ? [`With warnings: ${counted(warned.length)}.`] : []),
    ],
    deadline: items.flatMap((event) => deadlineOf(event) ?? []).sort()[0],
    screen: screenOf(first, items.length),
  };
}
