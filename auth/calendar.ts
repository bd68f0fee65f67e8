// A standing grant's calendar. Temporal gets what is parsed here, so the two cannot read an expression differently.
import { type CalendarSpec, DAYS_OF_WEEK, MONTHS, type ScheduleSpec } from '@temporalio/client';
import { Cron, CronPattern } from 'croner';
import { CountersignError, messageOf } from '../protocol/errors.js';
import type { Calendar } from '../protocol/schedule.js';
import { excerpt } from '../protocol/text.js';

const OPTIONS = { mode: '5-or-6-parts' } as const;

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
    // Refused below.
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

/** The next day, within a year, on which a firing's time does not exist because the clocks go forward. */
export function skippedFiring(calendar: Calendar, from: Date): string | undefined {
  const cron = cronOf(calendar);
  const dayOf = new Intl.DateTimeFormat('en-CA', { timeZone: calendar.timeZone }).format;
  // Croner moves such a firing to a time that exists, which then does not match. Temporal leaves it out.
  for (let day = 0; day < 366; day++) {
    const firing = cron.nextRun(new Date(from.getTime() + day * 86_400_000));
    if (firing && !cron.match(firing)) return dayOf(firing);
  }
  return undefined;
}

export function temporalSpec({ cron, timeZone }: Calendar): ScheduleSpec {
  const pattern = new CronPattern(cron, undefined, OPTIONS);
  const numbers = (flags: number[], first = 0): number[] => flags.flatMap((on, index) => (on ? index + first : []));
  const times: CalendarSpec = {
    second: numbers(pattern.second),
    minute: numbers(pattern.minute),
    hour: numbers(pattern.hour),
    month: MONTHS.filter((_, index) => pattern.month[index]),
    comment: cron,
  };
  const dayOfMonth = numbers(pattern.day, 1);
  const dayOfWeek = DAYS_OF_WEEK.filter((_, index) => pattern.dayOfWeek[index]);
  // Given both kinds of day, cron fires on either, and one Temporal calendar only on both.
  const days = pattern.starDOM || pattern.starDOW ? [{ dayOfMonth, dayOfWeek }] : [{ dayOfMonth }, { dayOfWeek }];
  return { calendars: days.map((day) => ({ ...times, ...day })), timezone: timeZone };
}
