import { z } from 'zod';
import { messageOf } from '../protocol/errors.js';
import { toMoney } from '../protocol/money.js';
import { coversTool, type Limit } from '../protocol/money-limits.js';
import { excerpt } from '../protocol/text.js';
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
  const covered = [...catalog.values()].filter(({ name }) => coversTool({ tools: tools ?? null }, name));
  if (tools && !covered.some(({ handlers }) => handlers.amount)) {
    selectTools(catalog, tools, owner, 'tools');
    throw mistake(owner, 'tools', 'none of them has an `amount`, so the limit would hold nothing back');
  }
  const terms = {
    windowMs: per,
    per: entry.per,
    tools: tools ?? null,
    otherTools: [...catalog.values()].filter((tool) => !covered.includes(tool)).map(({ name }) => name),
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
      .filter((glob) => ![...catalog.keys()].some((name) => coversTool({ tools: [glob] }, name)))
      .map((glob) => `Limit number ${index + 1}, tools: "${excerpt(glob)}" matches no tool, and can be taken out.`),
  );
}

/** Throws for a tool that could move money with nothing to stop it, or that the limits would always refuse. */
export function checkControls(limits: Limit[], catalog: Catalog): void {
  for (const { name, handlers, signing } of catalog.values()) {
    if (!handlers.amount || limits.some((limit) => coversTool(limit, name))) continue;
    const owner = `Tool "${name}"`;
    if (limits.length > 0)
      throw mistake(
        owner,
        'amount',
        "no limit names this tool, so all its calls would be refused. Add it to a limit's `tools`",
      );
    if (signing === null && handlers.approval !== 'none') {
      const mend = "Give it a policy or a limit, or say `approval: 'none'`";
      throw mistake(owner, 'approval', `it has an \`amount\`, and could move any sum with nobody signing. ${mend}`);
    }
  }
}
