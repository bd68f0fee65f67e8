import { z } from '@hono/zod-openapi';
import { limits } from '../protocol/limits.js';
import type { Placed, Position, Slice } from '../store/pages.js';
import { type Caller, isOwnTenant } from './caller.js';
import { tenant } from './schemas.js';

const cursorOf = ({ micros, id }: Position): string => Buffer.from(`${micros} ${id}`).toString('base64url');

const cursor = z.string().transform((text, context): Position => {
  const [, micros, id] = /^(\d{1,16}) ([^\0]+)$/.exec(Buffer.from(text, 'base64url').toString()) ?? [];
  if (micros && id) return { micros, id };
  context.addIssue('expected the `next` of an earlier page');
  return z.NEVER;
});

export const PAGING = {
  tenant,
  limit: z.coerce
    .number()
    .int()
    .min(1)
    .max(limits.pageItems)
    .default(100)
    .openapi({ type: 'integer', minimum: 1, maximum: limits.pageItems, default: 100 }),
  cursor: cursor.optional().describe('The `next` of the page before.'),
};

export const pageOf = <Item extends z.ZodType>(item: Item) =>
  z.object({ items: z.array(item), next: z.string().nullable().describe('Null on the last page, and only there.') });

export async function readPage<Item>(
  caller: Caller,
  { tenant, limit, cursor }: { tenant?: string; limit: number; cursor?: Position },
  read: (slice: Slice) => Promise<Placed<Item>[]>,
): Promise<{ items: Item[]; next: string | null }> {
  const rows = isOwnTenant(caller, tenant) ? await read({ after: cursor, count: limit + 1 }) : [];
  const last = rows.length > limit && rows[limit - 1];
  return { items: rows.slice(0, limit).map(({ item }) => item), next: last ? cursorOf(last.position) : null };
}
