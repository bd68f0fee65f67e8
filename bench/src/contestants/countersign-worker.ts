import {
  type BatchTally,
  createWorker,
  defineTool,
  openAICompatible,
  outcome,
  type ToolContext,
  type ToolDefinition,
  z,
} from '../../../dist/index.js';
import { NativeConnection } from '../../../node_modules/@temporalio/worker/lib/index.js';
import { serve } from '../child.js';
import {
  INSTRUCTIONS,
  KEYS,
  type Key,
  keyOf,
  MAX_STEPS,
  PAY,
  PAY_SIGNED,
  PAY_UNTUNED,
  type Payment,
  RUN_CONCURRENCY,
  read,
  type ToolSpec,
  toolSpecs,
} from '../job.js';
import { getInvoice, modelServer, pay, setup } from '../worker-setup.js';

const payToolName = (key: Key): string => (key === 'step' ? PAY : `${PAY}_${key}`);

/** Whether a payment may be resent is part of its declaration, so each kind of key has a tool and an agent. */
function payTool({ description, schema }: ToolSpec, key: Key): ToolDefinition {
  return defineTool({
    name: payToolName(key),
    description,
    effect: setup.approval ? 'destructive' : 'write',
    ...(!setup.approval && { approval: 'none' }),
    // The fault trials lose the answer to every first send, which would open the breaker.
    breaker: false,
    input: schema as z.ZodType as z.ZodType<Payment>,
    businessKey: ({ invoiceId }) => `pay:${invoiceId}`,
    amount: ({ amount }) => ({ value: amount, currency: 'EUR' }),
    recovery: key === 'none' ? undefined : { resendWithin: 'forever' },
    run: async (args: Payment, ctx: ToolContext) =>
      outcome.ok(await pay(args, keyOf({ id: args.invoiceId, key }, ctx.idempotencyKey))),
  });
}

const specs = toolSpecs(z, setup.toolset);
const reads = specs
  .filter(({ name }) => name !== PAY)
  .map(({ name, description, schema }) =>
    defineTool({ name, description, effect: 'read', input: schema, run: (args) => read(name, args) }),
  );
const payTools = (key: Key): ToolDefinition[] =>
  specs.filter(({ name }) => name === PAY).map((spec) => payTool(spec, key));

const paySigned = (name: string, concurrency?: number): ToolDefinition =>
  defineTool({
    name,
    concurrency,
    description: 'Pay an invoice as the books have it.',
    effect: 'destructive',
    direct: true,
    input: z.object({ invoiceId: z.string() }),
    preview: ({ invoiceId }) => getInvoice(invoiceId),
    businessKey: ({ invoiceId }) => `pay:${invoiceId}`,
    amount: (_, { preview }) => ({ value: preview.amount, currency: 'EUR' }),
    payee: (_, { preview }) => preview.payee,
    recovery: { resendWithin: 'forever' },
    run: async ({ invoiceId }, { preview, idempotencyKey }) =>
      outcome.ok(await pay({ invoiceId, amount: preview.amount }, idempotencyKey)),
  });

type BatchEvent = { type: 'batch.ready' | 'batch.finished'; batch: string };

export interface Heard {
  /** Resolves once `notify` has had this event, now or earlier. */
  heard(event: BatchEvent): Promise<BatchTally['counts']>;
}

const news = new Map<string, PromiseWithResolvers<BatchTally['counts']>>();

function newsOf({ type, batch }: BatchEvent): PromiseWithResolvers<BatchTally['counts']> {
  const awaited = news.get(`${type} ${batch}`) ?? Promise.withResolvers();
  news.set(`${type} ${batch}`, awaited);
  return awaited;
}

// Every call of the worker's client passes this private method. The long polls are the native core's, and do not.
const connection = NativeConnection.prototype as unknown as { sendRequest(...args: unknown[]): void };
const { sendRequest } = connection;
let calls = 0;
connection.sendRequest = function (...args): void {
  calls++;
  sendRequest.apply(this, args);
};

const worker = await createWorker({
  config: {
    tools: [...reads, ...KEYS.flatMap(payTools), paySigned(PAY_SIGNED, RUN_CONCURRENCY), paySigned(PAY_UNTUNED)],
    agents: KEYS.map((key) => ({
      name: key,
      instructions: INSTRUCTIONS,
      model: openAICompatible({ ...modelServer, model: 'scripted' }),
      tools: [...reads, ...payTools(key)].map(({ name }) => name),
      budget: { steps: MAX_STEPS, tokens: 1e9 },
    })),
    identity: setup.identity,
    approvers: [setup.approver],
    limits: [{ currency: 'EUR', max: '1000000000.00', per: '24h' }],
    notify(event) {
      if ('counts' in event) newsOf(event).resolve(event.counts);
    },
  },
});
void worker.run();

serve({ callsToTemporal: () => calls, heard: (event: BatchEvent) => newsOf(event).promise });
