// Which days a set of statements covers.
import type { Period } from '../protocol/report.js';
import type { Statement } from './statement.js';

export const DAY_MS = 86_400_000;

export interface Coverage extends Period {
  /** Later than `since` where the first day may belong to the statement before. */
  surelySince?: Date;
}

/** A time with no offset is taken as UTC. */
export function timeOf(text: string): number {
  const [, day, time = 'T00:00:00', offset = 'Z'] = /^(\d{4}-\d\d-\d\d)(T[\d:.]+)?(Z|[+-]\d\d:\d\d)?$/.exec(text) ?? [];
  const parsed = Date.parse(`${day}${time}${offset}`);
  if (!day || Number.isNaN(parsed)) throw new Error(`"${text}" is not a date such as 2026-03-31`);
  return parsed;
}

/** `260331`, as MT940 and BAI2 write 2026-03-31. */
export function shortDay(text: string): string {
  const day = text.replace(/^(\d\d)(\d\d)(\d\d)$/, '20$1-$2-$3');
  if (day === text || Number.isNaN(Date.parse(day))) throw new Error(`"${text}" is not a date such as 260331`);
  return day;
}

/** The day by which statements are put in order. Empty if the file gives none. */
export const dayOf = ({ closing, opening, period }: Statement): string =>
  closing?.day ?? opening?.day ?? period.since?.toJSON().slice(0, 10) ?? '';

const dayAfter = (day: string): Date => new Date(timeOf(day) + DAY_MS);

/**
 * Banks date an opening balance on the first day or on the day before it, whatever its code. So that day is surely
 * covered only if something was booked on it, if the statement ends on it, or if it starts a statement of several days
 * in a month.
 */
function coverageOf({ period, opening, closing, entries }: Statement): Coverage {
  const until = period.until ?? (closing?.day ? dayAfter(closing.day) : undefined);
  const first = opening?.day;
  if (period.since || !first) return { since: period.since, surelySince: period.since, until };
  const since = new Date(timeOf(first));
  const startsMonth = first.endsWith('-01') && until && +until - +since > 7 * DAY_MS;
  const covered = startsMonth || (until && until <= dayAfter(first)) || entries.some(({ day }) => day === first);
  return { since, surelySince: covered ? since : dayAfter(first), until };
}

/** An end that one statement leaves open is open for all. Reports and notifications count only by themselves. */
export function coverageOfAll(statements: Statement[]): Coverage {
  const finals = statements.filter(({ kind }) => kind === 'statement');
  const each = (finals.length > 0 ? finals : statements).map(coverageOf);
  const sorted = (end: keyof Coverage): Date[] =>
    each.every((coverage) => coverage[end]) ? each.flatMap((one) => one[end] ?? []).sort((a, b) => +a - +b) : [];
  return { since: sorted('since')[0], surelySince: sorted('surelySince')[0], until: sorted('until').at(-1) };
}
