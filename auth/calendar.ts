// A standing grant's calendar. Temporal gets what is parsed here, so the two cannot read an expression differently.
import { type CalendarSpec, DAYS_OF_WEEK, type IntervalSpec, MONTHS, type ScheduleSpec } from '@temporalio/client';
import { Cron, CronPattern } from 'croner';
import { CountersignError, messageOf } from '../protocol/errors.js';
import type { Calendar } from '../protocol/schedule.js';
import { excerpt } from '../protocol/text.js';

const OPTIONS = { mode: '5-or-6-parts' } as const;
/**
 * How far ahead the changes of the clocks are named. Every `migrate` names them anew, which also takes in a country's
 * change of rules.
 */
const YEARS_AHEAD = 20;
const MOST_NAMED = 200;

const cronOf = ({ cron, timeZone }: Calendar): Cron => new Cron(cron, { ...OPTIONS, timezone: timeZone });

function checkCron(cron: string): string {
  try {
    if (/[^\w\s*,/@-]|L|W/.test(cron.toUpperCase().replace(/JUL|WED|@\w+/g, ''))) {
      throw new Error('use only numbers, names, * , - and /. For the end of a month, fire on the 1st');
    }
    if (!cronOf({ cron, timeZone: 'UTC' }).nextRun()) throw new Error('it never fires');
    return cron.trim().replace(/\s+/g, ' ');
  } catch (error) {
    const problem = messageOf(error).replace(/^CronPattern: |\.$/g, '');
    throw new CountersignError(
      'invalid_input',
      `"${excerpt(cron)}" is not a cron expression such as "30 6 * * MON-FRI": ${excerpt(problem)}.`,
    );
  }
}

function checkTimeZone(timeZone: string): string {
  try {
    // Temporal knows names only, and in their exact case.
    const known = new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
    if (/^[a-z]/i.test(known)) return known.toLowerCase() === timeZone.toLowerCase() ? known : timeZone;
  } catch {
    // An unknown zone gets the same error as an offset, below.
  }
  throw new CountersignError('invalid_input', `"${excerpt(timeZone)}" is not a time zone such as Europe/Berlin.`);
}

export function checkCalendar({ cron, timeZone }: { cron?: unknown; timeZone?: unknown }): Calendar {
  return { cron: checkCron(String(cron)), timeZone: checkTimeZone(String(timeZone)) };
}

/** When the clocks go back, Temporal fires a fixed time of day twice. Only the first is on the calendar. */
export function isOnCalendar(calendar: Calendar, time: Date): boolean {
  return nextFiring(calendar, new Date(time.getTime() - 1000))?.getTime() === time.getTime();
}

export function nextFiring(calendar: Calendar, after: Date): Date | null {
  return cronOf(calendar).nextRun(after);
}

/** The second time that the clocks show a firing's time, on the day that they go back. */
export function isRepeatedTime(calendar: Calendar, time: Date): boolean {
  return cronOf(calendar).match(time) && !isOnCalendar(calendar, time);
}

const MINUTE_MS = 60_000;
/** No zone changes its clocks twice in a week. */
const WEEK_MINUTES = 7 * 24 * 60;

interface ClockChange {
  atMs: number;
  /** How far the clocks move, in either direction. */
  byMs: number;
}

/** Each time that a zone's clocks go forward or back, in order. */
function* clockChanges(timeZone: string, from: Date, years: number): Generator<ClockChange> {
  // Swedish writes a time as ISO 8601 does.
  const clock = new Intl.DateTimeFormat('sv-SE', { timeZone, dateStyle: 'short', timeStyle: 'short' });
  const offsetAt = (minute: number): number => Date.parse(`${clock.format(minute * MINUTE_MS)}Z`) - minute * MINUTE_MS;

  // The search starts a day back, since the hour that repeats comes after its change.
  const first = Math.floor(from.getTime() / MINUTE_MS) - 24 * 60;
  for (let week = 0; week < years * 53; week++) {
    let before = first + week * WEEK_MINUTES;
    let after = before + WEEK_MINUTES;
    const offset = offsetAt(before);
    const byMs = Math.abs(offsetAt(after) - offset);
    if (byMs === 0) continue;
    while (after - before > 1) {
      const middle = Math.floor((before + after) / 2);
      if (offsetAt(middle) === offset) before = middle;
      else after = middle;
    }
    yield { atMs: after * MINUTE_MS, byMs };
  }
}

/**
 * The firings that are due around changes of the clocks, soonest first. Temporal leaves out a time that the clocks
 * skip, and east of Greenwich it takes a repeated time only at its second coming, which is off the calendar.
 */
function firingsAtClockChanges(calendar: Calendar): Date[] {
  const cron = cronOf(calendar);
  const firings: Date[] = [];
  for (const { atMs, byMs } of clockChanges(calendar.timeZone, new Date(), YEARS_AHEAD)) {
    let firing = cron.nextRun(new Date(atMs - byMs - 1000));
    for (; firing && firing.getTime() < atMs + byMs; firing = cron.nextRun(firing)) {
      if (firings.push(firing) === MOST_NAMED) return firings;
    }
  }
  return firings;
}

/** An interval counts from 1970 and knows no time zone, so this one ends at the instant, and not again for 50 years. */
const once = (instant: Date): IntervalSpec => ({ every: instant.getTime() });

export function temporalSpec(calendar: Calendar, comment: string): ScheduleSpec {
  const { cron, timeZone } = calendar;
  const pattern = new CronPattern(cron, undefined, OPTIONS);
  const numbers = (flags: number[], first = 0): number[] => flags.flatMap((on, index) => (on ? index + first : []));
  const times: CalendarSpec = {
    second: numbers(pattern.second),
    minute: numbers(pattern.minute),
    hour: numbers(pattern.hour),
    month: MONTHS.filter((_, index) => pattern.month[index]),
    comment,
  };
  const dayOfMonth = numbers(pattern.day, 1);
  const dayOfWeek = DAYS_OF_WEEK.filter((_, index) => pattern.dayOfWeek[index]);
  // Given both kinds of day, cron fires on either, and one Temporal calendar only on both.
  const days = pattern.starDOM || pattern.starDOW ? [{ dayOfMonth, dayOfWeek }] : [{ dayOfMonth }, { dayOfWeek }];
  return {
    calendars: days.map((day) => ({ ...times, ...day })),
    intervals: firingsAtClockChanges(calendar).map(once),
    timezone: timeZone,
  };
}
