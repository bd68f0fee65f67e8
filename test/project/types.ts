// Compiled by samples.test.ts, never run.
import { createClient, defineAgent, defineConfig, defineTool, outcome, type ToolContext, z } from 'countersign';
import type { Effect, OpenRequest, Receipt, TaskStatus, Wait } from 'countersign/client';
import { scriptedModel } from 'countersign/testing';
import { expectTypeOf } from 'vitest';

const base = { name: 'pay', description: 'Pay.', input: z.object({ id: z.string(), memo: z.string().default('') }) };

const pay = defineTool({
  ...base,
  effect: 'destructive',
  preview: async ({ id }) => (id ? { total: '1.00' } : outcome.failed('No such invoice.')),
  businessKey: (args, { preview }) => {
    expectTypeOf(args).toEqualTypeOf<{ id: string; memo: string }>();
    expectTypeOf(preview.total).toEqualTypeOf<string>();
    return args.id;
  },
  run: (_, { preview, reference }) => {
    expectTypeOf(reference).toEqualTypeOf<string>();
    return outcome.ok(preview.total);
  },
});

// A test of a tool makes a context by hand, with no `reference`.
const context: ToolContext = {
  identity: { tenant: 'acme', subject: 'ana', scopes: [] },
  input: null,
  taskId: 'acme/1',
  scheduledAt: undefined,
  idempotencyKey: '',
  signal: new AbortController().signal,
  preview: undefined,
};
pay.run({ id: '1' }, context);
pay.preview?.({ id: '1' }, context);

// @ts-expect-error A mutating tool must return an outcome.
defineTool({ ...base, effect: 'write', repeatable: true, run: () => ({ paid: true }) });

const model = scriptedModel(['Done.']);
const config = defineConfig({
  agents: [
    defineAgent({
      name: 'typed',
      instructions: '',
      model,
      input: z.object({ invoice: z.string() }),
      output: z.object({ paid: z.boolean() }),
    }),
    defineAgent({ name: 'plain', instructions: '', model }),
  ],
});
const client = createClient<typeof config>();
const task = { goal: 'Go.', token: '' };

const typed = await client.result(await client.start({ ...task, agent: 'typed', input: { invoice: '1' } }));
expectTypeOf(typed.output).toEqualTypeOf<{ paid: boolean } | undefined>();
const plain = await client.result(await client.start({ ...task, agent: 'plain' }));
expectTypeOf(plain.output).toEqualTypeOf<string | undefined>();

// A method stays usable as a callback, which is given an index too.
const ids = ['acme/1', 'acme/2'];
await Promise.all([...ids.map(client.cancel), ...ids.map(client.status), ...ids.map(client.result)]);
await Promise.all(ids.map(client.show));

// @ts-expect-error There is no such agent.
client.start({ ...task, agent: 'other' });
// @ts-expect-error The input does not fit.
client.start({ ...task, agent: 'typed', input: { invoice: 1 } });
// @ts-expect-error The input is missing.
client.start({ ...task, agent: 'typed' });

// The types that come from shapes can be named, extended and made by hand.
interface Row extends Effect {
  note: string;
}
const row: Row = { key: '', tool: 'pay', businessKey: null, amount: null, status: 'applied', note: '' };
const wait: Wait = { what: 'held', label: 'pay', since: '', hold: 'frozen' };
const usage = { steps: 0, tokens: 0, workingMs: 0 };
const status: TaskStatus<string> = { taskId: 'acme/1', status: 'waiting', effects: [row], usage, waitingFor: [wait] };
expectTypeOf(status.output).toEqualTypeOf<string | undefined>();
expectTypeOf<OpenRequest['policy']['approve']>().toEqualTypeOf<{ role: string; quorum: number }[] | undefined>();
expectTypeOf<Receipt['counted']>().toEqualTypeOf<boolean>();
// @ts-expect-error There is no such status.
row.status = 'paid';
