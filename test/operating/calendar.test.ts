import { expect, test } from 'vitest';
import { checkCalendar, isOnCalendar, isRepeatedTime } from '../../auth/calendar.js';
import { reservedId } from '../../protocol/ids.js';
import { firingOf } from '../../protocol/schedule.js';

const berlin = (cron) => ({ cron, timeZone: 'Europe/Berlin' });

test.each([
  ['0 6 * * *', '2027-01-15T05:00:00Z', true],
  ['0 6 * * *', '2027-07-15T04:00:00Z', true],
  ['0 6 * * *', '2027-07-15T05:00:00Z', false],
  ['0 6 * * *', '2027-01-15T05:00:01Z', false],
  // On this day there is no 02:30.
  ['30 2 * * *', '2027-03-28T01:00:00Z', true],
  ['30 2 * * *', '2027-03-28T01:30:00Z', false],
  // On this day 02:30 comes twice.
  ['30 2 * * *', '2027-10-31T00:30:00Z', true],
  ['30 2 * * *', '2027-10-31T01:30:00Z', false],
  ['30 * * * *', '2027-10-31T00:30:00Z', true],
  ['30 * * * *', '2027-10-31T01:30:00Z', true],
])('"%s" in Berlin at %s: %s', (cron, time, expected) => {
  expect(isOnCalendar(berlin(cron), new Date(time))).toBe(expected);
});

test('only the second 02:30 of a day is a repeat', () => {
  const times = ['00:30', '01:30', '01:31'].map((time) => new Date(`2027-10-31T${time}Z`));
  expect(times.map((time) => isRepeatedTime(berlin('30 2 * * *'), time))).toEqual([false, true, false]);
});

test.each([
  '',
  '* * *',
  '61 * * * *',
  '0 0 L * *',
  '0 0 * * 5#2',
  '0 0 30 2 *',
  '2027-01-01T00:00:00',
  '0 0 1 * * * 2030',
])('the expression "%s" is refused', (cron) =>
  expect(() => checkCalendar(berlin(cron))).toThrow('is not a cron expression'),
);

test('a calendar is taken as people type it', () => {
  expect(checkCalendar({ cron: ' 0  6 * jul wed ', timeZone: 'europe/berlin' })).toEqual(berlin('0 6 * jul wed'));
  for (const timeZone of ['Berlin', '+01:00']) {
    expect(() => checkCalendar({ cron: '@daily', timeZone })).toThrow('is not a time zone');
  }
});

test('a time has one task ID', () => {
  expect(firingOf('acme/daily-2027-03-01T00:00:00Z')?.scheduleId).toBe('acme/daily');
  for (const time of ['2027-02-29T00:00:00Z', '2027-02-28T24:00:00Z', '2027-03-01T00:00:00.000Z']) {
    expect(firingOf(`acme/daily-${time}`)).toBeUndefined();
  }
});

test.each([
  ['acme/daily-2027-03-01T00:00:00Z', true],
  ['acme/daily-triggered-2027-03-01T00:00:00.123Z', true],
  ['acme/undo-0123456789ab-2', true],
  ['acme/recovered-0123456789ab', true],
  ['acme/daily-2027-03-01', false],
  ['acme/daily-2027-03-01T00:00:00.123Z', false],
  ['acme/daily-2027-03-01T00:00:00Z-task', false],
  ['acme/inv/7-2027-03-01T00:00:00Z', false],
  ['acme/undo-invoice-7', false],
])('the ID %s is kept from callers: %s', (taskId, kept) => {
  expect(reservedId(taskId) !== undefined).toBe(kept);
  expect(reservedId(taskId, true) !== undefined).toBe(kept && !taskId.includes('triggered'));
});
