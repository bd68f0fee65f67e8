import { z } from 'zod';
import { messageOf } from '../protocol/errors.js';
import { toMoney } from '../protocol/money.js';
import { coversTool, type Limit } from '../protocol/money-limits.js';
import { excerpt, globMatcher } from '../protocol/text.js';
import { type Catalog, selectTools } from '../tool-registry/catalog.js';
import { checked, mistake, positiveDuration } from '../tool-registry/checking.js';
import { policyOf } from '../tool-registry/policy.js';
import type { LimitEntry } from './define.js';

const shape = z.strictObject({
  currency: z.string().toUpperCase(),
  max: z.string("expected a decimal string such as '50000.00'"),
  per: positiveDuration,
  tools: z.array(z.string()).min(1).optional(),
  by: z.literal('payee').optional(),
  tenants: z
    .array(
      z
        .string()
        .min(1)
        .refine((tenant) => tenant !== '*', 'leave `tenants` out to mean all'),
    )
    .min(1)
    .optional(),
  whenExceeded: z
    .union(
      [z.enum(['refuse', 'wait']), z.looseObject({}), z.array(z.unknown())],
      "expected 'refuse', 'wait' or a policy",
    )
    .default('refuse'),
});

export function compileLimit(entry: LimitEntry, index: number, catalog: Catalog): Limit {
  const owner = `Limit number ${index + 1}`;
  const { currency, max, per, tools, by, tenants, whenExceeded } = checked(owner, shape, entry);
  // One pattern may match nothing today: it is how a limit goes on counting a tool's old name.
  const matchers = tools?.map(globMatcher);
  if (
    matchers &&
    ![...catalog.values()].some(
      ({ name, handlers }) => handlers.amount && matchers.some((matcher) => matcher.test(name)),
    )
  ) {
    selectTools(catalog, tools ?? [], owner, 'tools');
    throw mistake(owner, 'tools', 'none of them has an `amount`, so the limit would hold nothing back');
  }
  const terms = {
    windowMs: per,
    per: entry.per,
    tools: tools ?? null,
    by: by ?? null,
    tenants: tenants ?? null,
    whenExceeded: typeof whenExceeded === 'string' ? whenExceeded : policyOf(owner, 'whenExceeded', whenExceeded),
  };
  try {
    return { ...terms, max: toMoney({ value: max, currency }) };
  } catch (error) {
    throw mistake(owner, 'max and currency', messageOf(error));
  }
}

/** A pattern that matches no tool is an old name or a slip, and only its author can tell which. */
export function idlePatterns(limits: Limit[], catalog: Catalog): string[] {
  return limits.flatMap(({ tools }, index) =>
    (tools ?? [])
      .filter((glob) => ![...catalog.keys()].some((name) => globMatcher(glob).test(name)))
      .map(
        (glob) =>
          `Limit number ${index + 1}, tools: "${excerpt(glob)}" matches no tool, so it counts only past spending.`,
      ),
  );
}

/** A limit on some tools admits its currency for all, which is easy to overlook. */
export function gapsIn(limits: Limit[], catalog: Catalog): string[] {
  return [...new Set(limits.map(({ max }) => max.currency))].flatMap((currency) => {
    const covered = (name: string): boolean =>
      limits.some((limit) => limit.max.currency === currency && coversTool(limit, name));
    const free = [...catalog.values()].flatMap(({ name, handlers }) => (handlers.amount && !covered(name) ? name : []));
    return free.length > 0 ? `No limit on ${currency} covers ${free.join(', ')}, which can move any amount of it.` : [];
  });
}
