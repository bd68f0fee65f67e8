import { expect, test } from 'vitest';
import { checkCalendar, isOnCalendar, skippedFiring } from '../../auth/calendar.js';
import { firingOf } from '../../protocol/schedule.js';

const berlin = (cron) => ({ cron, timeZone: 'Europe/Berlin' });

test.each([
  ['0 6 * * *', '2027-01-15T05:00:00Z', true],
  ['0 6 * * *', '2027-07-15T04:00:00Z', true],
  ['0 6 * * *', '2027-07-15T05:00:00Z', false],
  ['0 6 * * *', '2027-01-15T05:00:01Z', false],
  // On this day 02:30 comes twice.
  ['30 2 * * *', '2027-10-31T00:30:00Z', true],
  ['30 2 * * *', '2027-10-31T01:30:00Z', false],
  ['30 * * * *', '2027-10-31T00:30:00Z', true],
  ['30 * * * *', '2027-10-31T01:30:00Z', true],
])('"%s" in Berlin at %s: %s', (cron, time, expected) => {
  expect(isOnCalendar(berlin(cron), new Date(time))).toBe(expected);
});

test('a time that the clocks skip is found', () => {
  const from = new Date('2027-01-01T12:00:00Z');
  expect(skippedFiring(berlin('30 2 * * *'), from)).toBe('2027-03-28');
  for (const cron of ['30 6 * * *', '30 2 * * MON', '*/5 * * * *']) {
    expect(skippedFiring(berlin(cron), from)).toBeUndefined();
  }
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
