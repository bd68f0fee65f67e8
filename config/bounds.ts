// Reads the bounds that someone asks for. The service reads them for a quick answer, and admission reads them again
// because it trusts no front.
import { z } from 'zod';
import { parseDuration } from '../protocol/duration.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import type { Bounds } from '../protocol/mandate.js';
import { isCurrency, toMinor, toMoney } from '../protocol/money.js';
import { normalAccount } from '../protocol/names.js';
import { excerpt, visible } from '../protocol/text.js';
import { checked, dayOrTime } from '../tool-registry/checking.js';

const MOST_LISTED = 100;
const MOST_LIMITS = 5;
const SHORTEST_WINDOW_MS = 1000;
const LONGEST_WINDOW_MS = 3660 * 24 * 3_600_000;

const name = z
  .string()
  .trim()
  .min(1)
  .max(limits.labelBytes)
  .refine((text) => visible(text) === text, 'it holds a control or invisible character')
  .refine((text) => text !== '*', 'a mandate takes no wildcard, so name each one');
const names = z.array(name).min(1).max(MOST_LISTED);
const decimal = z.string("expected a decimal string such as '2000.00'");
const window = z
  .string()
  .max(30)
  .refine((per) => {
    const ms = parseDuration(per) ?? 0;
    return ms >= SHORTEST_WINDOW_MS && ms <= LONGEST_WINDOW_MS;
  }, "expected a duration such as '90d', from a second to ten years");

export const askedBounds = z.strictObject({
  tool: name,
  requesters: names.describe('The subjects whose tasks may pay under it.'),
  accounts: names.describe('The only accounts that it pays.'),
  currency: z.string().refine((code) => isCurrency(code.toUpperCase()), 'expected an ISO 4217 code such as EUR'),
  each: decimal.describe('The most for one payment.'),
  limits: z
    .array(z.strictObject({ max: decimal, per: window }))
    .min(1)
    .max(MOST_LIMITS)
    .describe('The most in each rolling window.'),
  until: dayOrTime.describe('When it ends. A day stands for its start, in UTC.'),
});

export const badBound = (field: string, problem: string): CountersignError =>
  new CountersignError('invalid_input', `The mandate, ${field}: ${problem}.`);

/** Gives each bound its one spelling, or throws with the field's name. */
export function readBounds(given: unknown, now: Date): Bounds {
  let asked: z.output<typeof askedBounds>;
  try {
    asked = checked('The mandate', askedBounds, given);
  } catch (error) {
    throw new CountersignError('invalid_input', messageOf(error));
  }
  const currency = asked.currency.toUpperCase();
  const sum = (field: string, value: string): string => {
    try {
      if (toMinor({ value, currency }) === 0n) throw new Error('it must be more than zero');
      return toMoney({ value, currency }).value;
    } catch (error) {
      throw badBound(field, messageOf(error));
    }
  };
  const until = new Date(asked.until);
  if (until <= now) throw badBound('until', `${excerpt(asked.until)} has passed`);
  if (until.getUTCFullYear() > 9999) throw badBound('until', 'it is after the year 9999');
  return {
    tool: asked.tool,
    requesters: [...new Set(asked.requesters)],
    accounts: [...new Set(asked.accounts.map(normalAccount))],
    currency,
    each: sum('each', asked.each),
    limits: asked.limits.map(({ max, per }, index) => ({ max: sum(`limits[${index}].max`, max), per })),
    until: until.toISOString(),
  };
}
