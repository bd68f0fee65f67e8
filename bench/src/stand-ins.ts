// The model, the books and the bank: one HTTP server on loopback, the same for every contestant.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from './child.js';
import { ANSWER, type Invoice, type Payment } from './job.js';
import { type ChatRequest, invoiceIn, nextCalls } from './script.js';

export type Fault = 'timeout' | 'kill' | 'reissue';

interface Scenario {
  modelMs?: number;
  pages?: number;
  /** By invoice. Each strikes the first payment, after the bank has committed it. */
  faults?: Record<string, Fault>;
}

interface Tally {
  turns: number;
  promptBytes: number;
  /** How often each invoice was paid. */
  payments: Record<string, number>;
}

type Reply = [status: number, body: object];

const PAYEES = 300;

let scenario: Scenario = {};
let tally: Tally = { turns: 0, promptBytes: 0, payments: {} };
let statement: string[] = [];
/** The invoices of the run that is being timed. */
let unpaid = new Set<string>();
let allPaid = Promise.withResolvers<void>();
const receipts = new Map<string, object>();

async function complete(body: string): Promise<Reply> {
  const request: ChatRequest = JSON.parse(body);
  const bytes = Buffer.byteLength(body);
  tally.turns++;
  tally.promptBytes += bytes;
  if (scenario.modelMs) await sleep(scenario.modelMs);

  const payments = scenario.faults?.[invoiceIn(request)] === 'reissue' ? 2 : 1;
  const calls = nextCalls(request, { pages: scenario.pages ?? 0, payments }).map(({ name, args }) => ({
    id: `call_${randomUUID().slice(-12)}`,
    type: 'function',
    function: { name, arguments: JSON.stringify(args) },
  }));
  const choice = calls.length
    ? { message: { role: 'assistant', content: null, tool_calls: calls }, finish_reason: 'tool_calls' }
    : { message: { role: 'assistant', content: ANSWER }, finish_reason: 'stop' };
  const tokens = Math.ceil(bytes / 4);
  const usage = { prompt_tokens: tokens, completion_tokens: 20, total_tokens: tokens + 20 };
  const about = { id: randomUUID(), object: 'chat.completion', created: 0, model: 'scripted' };
  return [200, { ...about, choices: [{ index: 0, ...choice }], usage }];
}

function invoiceOf(invoiceId: string): Invoice {
  const number = Number(invoiceId.replace('INV-', ''));
  const vendor = number % PAYEES;
  return {
    amount: ((10_000 + ((number * 7919) % 80_000)) / 100).toFixed(2),
    payee: { id: `V-${vendor}`, name: `Supplier ${vendor} GmbH`, account: `ACCOUNT-${100_000 + vendor}` },
  };
}

/** A kind bank: a key never expires, and a repeated one gets the first receipt. Undefined withholds the answer. */
function transfer({ invoiceId, amount }: Payment, key: string | undefined): Reply | undefined {
  const known = key && receipts.get(key);
  if (known) return [200, known];
  const receipt = { paymentId: randomUUID(), invoiceId };
  if (key) receipts.set(key, receipt);
  if (key) statement.push(`${key.slice(0, 32)},${amount},EUR`);
  if (unpaid.delete(invoiceId) && unpaid.size === 0) allPaid.resolve();
  const earlier = tally.payments[invoiceId] ?? 0;
  tally.payments[invoiceId] = earlier + 1;

  const fault = earlier === 0 && scenario.faults?.[invoiceId];
  if (!fault) return [200, receipt];
  return fault === 'kill' ? undefined : [504, { error: 'Gateway timeout' }];
}

async function replyTo(request: IncomingMessage): Promise<Reply | undefined> {
  const body = await text(request);
  if (request.url?.startsWith('/invoices/')) return [200, invoiceOf(request.url.replace('/invoices/', ''))];
  if (request.url !== '/payments') return complete(body);
  return transfer(JSON.parse(body), request.headers['idempotency-key']?.toString());
}

const server = createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
  const reply = await replyTo(request).catch((error): Reply => [400, { error: { message: String(error) } }]);
  if (reply) response.writeHead(reply[0], { 'content-type': 'application/json' }).end(JSON.stringify(reply[1]));
});
await once(server.listen(0, '127.0.0.1'), 'listening');

const api = {
  url: (): string => `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
  /** Also starts a new tally. */
  play(next: Scenario): void {
    scenario = next;
    statement = [];
    tally = { turns: 0, promptBytes: 0, payments: {} };
  },
  tally: (): Tally => tally,
  /** The payments since the last `play`, as CSV. */
  statement: (): string[] => ['reference,amount,currency', ...statement],
  expect(invoiceIds: string[]): void {
    unpaid = new Set(invoiceIds);
    allPaid = Promise.withResolvers();
  },
  unpaid: (): number => unpaid.size,
  allPaid: (): Promise<void> => allPaid.promise,
};
export type StandIns = typeof api;
serve(api);
