import { defineTool, outcome, type ToolContext, z } from 'countersign';
import pg from 'pg';

export const books = new pg.Pool({ connectionString: process.env.BOOKS_DATABASE_URL });
// The pool replaces a broken idle connection by itself. Unheard, the event would end the worker.
books.on('error', (error) => console.warn(`The books dropped a connection: ${error.message}`));

const Settlement = z.object({ lines: z.array(z.object({ reference: z.string(), cents: z.int() })) });

type Difference = { day: string; reference: string; cents: number };

/** The UTC day before the firing, and not before now: a run that waits past midnight keeps its day. */
function dayOf({ scheduledAt }: ToolContext): string {
  if (!scheduledAt) throw new Error('This tool runs only on a schedule.');
  return new Date(scheduledAt.getTime() - 24 * 60 * 60 * 1000).toISOString().slice(0, 10);
}

/** What the processor settled less what was sold, in euro cents. Undefined until the processor has closed the day. */
async function differences(ctx: ToolContext): Promise<Difference[] | undefined> {
  const day = dayOf(ctx);
  const response = await fetch(`${process.env.PROCESSOR_URL}/settlements/${day}`, { signal: ctx.signal });
  if (response.status === 202) return undefined;
  if (!response.ok) throw new Error(`The processor answered ${response.status}.`);
  const { lines } = Settlement.parse(await response.json());
  const { rows } = await books.query<Difference>(
    `select $1::text as day, reference, sum(cents)::integer as cents
     from (select * from json_to_recordset($2) as settled (reference text, cents integer)
           union all select reference, -cents from sales where day = $1::date) as both_sides
     group by reference having sum(cents) <> 0 order by reference`,
    [day, JSON.stringify(lines)],
  );
  return rows;
}

export const listDifferences = defineTool({
  name: 'list_differences',
  description: "List where the card processor's settlement differs from the day's sales.",
  effect: 'read',
  scopes: ['books:read'],
  input: z.object({}),
  // While the day is pending, a durable timer asks again. No model is called and no worker is held.
  pollFor: '12h',
  run: async (_, ctx) => (await differences(ctx)) ?? outcome.pending(),
});

export const bookDifference = defineTool({
  name: 'book_difference',
  description: 'Book the difference on one reference as an adjustment.',
  effect: 'write',
  scopes: ['books:write'],
  input: z.object({ reference: z.string(), note: z.string().max(200) }),
  preview: async ({ reference }, ctx) =>
    (await differences(ctx))?.find((difference) => difference.reference === reference) ??
    outcome.failed(`There is no difference on ${reference}.`),
  businessKey: (_, { preview }) => `adjust:${preview.day}:${preview.reference}`,
  approval: (_, { preview }) => (Math.abs(preview.cents) > 100_00 ? { role: 'approver' } : 'none'),
  recovery: { resendWithin: 'forever' },
  run: async ({ note }, { preview, idempotencyKey }) => {
    await books.query(
      `insert into adjustments (idempotency_key, day, reference, cents, note) values ($1, $2, $3, $4, $5)
       on conflict (idempotency_key) do nothing`,
      [idempotencyKey, preview.day, preview.reference, preview.cents, note],
    );
    return outcome.ok(preview);
  },
});
