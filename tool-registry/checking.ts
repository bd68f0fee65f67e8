import { z } from 'zod';
import { parseDuration } from '../protocol/duration.js';
import { CountersignError } from '../protocol/errors.js';
import { excerpt } from '../protocol/text.js';

export const duration = z.unknown().transform((text, context) => {
  const milliseconds = parseDuration(text);
  if (milliseconds !== undefined) return milliseconds;
  context.addIssue({ code: 'custom', message: "expected a duration such as '30s' or '3d'" });
  return z.NEVER;
});

export const positiveDuration = duration.refine((milliseconds) => milliseconds > 0, 'must be longer than zero');

const DAY_OR_TIME = 'expected a day in UTC such as 2026-03-31, or 2026-03-31T09:00:00+01:00';
export const dayOrTime = z.union(
  [z.iso.date(DAY_OR_TIME), z.iso.datetime({ offset: true, error: DAY_OR_TIME })],
  DAY_OR_TIME,
);

export const callback = z.custom((value) => typeof value === 'function', 'expected a function');

export function mistake(owner: string, field: string, problem: string): CountersignError {
  return new CountersignError('invalid_config', `${owner}, ${field}: ${problem.replace(/\.$/, '')}.`);
}

/** Parses part of a config. The error names the owner and the field, and never a value, which may be a secret. */
export function checked<Schema extends z.ZodType>(owner: string, schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const unknownKey = issue?.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [];
  const field = excerpt(z.core.toDotPath([...(issue?.path ?? []), ...unknownKey])) || 'as a whole';
  throw mistake(owner, field, unknownKey.length ? 'there is no such option' : `${issue?.message}`);
}

/** The first value that a list holds twice. */
export function repeated(values: string[]): string | undefined {
  const seen = new Set<string>();
  return values.find((value) => seen.size === seen.add(value).size);
}
