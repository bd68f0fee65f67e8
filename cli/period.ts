import { Option } from 'commander';
import { z } from 'zod';
import { parseDuration } from '../protocol/duration.js';
import { describePeriod, type Period } from '../protocol/report.js';
import { usageError } from './options.js';

function asMoment(text: string): Date {
  const ago = parseDuration(text);
  if (ago !== undefined) return new Date(Math.max(Date.now() - ago, 0));
  if (z.union([z.iso.date(), z.iso.datetime({ offset: true })]).safeParse(text).success) return new Date(text);
  throw usageError('Expected a duration such as 24h, a day in UTC such as 2026-03-31, or 2026-03-31T09:00:00+01:00.');
}

export const sinceOption = (): Option =>
  new Option('--since <when>', 'from then on, such as 24h or 2026-03-01').argParser(asMoment);

export const untilOption = (): Option =>
  new Option('--until <when>', 'before then: March ends with 2026-04-01').argParser(asMoment);

export function checkPeriod({ since, until }: Period): void {
  if (!since || !until || since < until) return;
  throw usageError(`The period is empty (${describePeriod({ since, until })}): --until is the first moment after it.`);
}
