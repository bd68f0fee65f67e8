import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool, outcome, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { limits } from '../../protocol/limits.js';
import { paymentDesk, puppet, statuses, told } from '../support/desk.js';
import { sharedStack } from '../support/stack.js';

const WAIT_MS = 1500;

const { stack, client, start, requestOf } = await sharedStack();
const desk = paymentDesk();
const approver = testApprover();
let polls = 0;

const read = (name, run, input = z.object({})) => defineTool({ name, description: name, effect: 'read', input, run });
const period = z
  .object({ from: z.iso.date(), to: z.iso.date().default('2026-06-30') })
  .refine(({ from, to }) => from <= to, { path: ['to'], message: 'must not precede from' });
await stack.startWorker({
  tools: [
    desk.tool(),
    read('poll', () => (polls++ > 0 ? 'settled' : outcome.pending({ retryAfter: `${WAIT_MS}ms` }))),
    read('dump', () => 'x'.repeat(limits.resultBytes)),
    read('report', (args) => args, period),
  ],
  agents: [puppet({ model: { ...puppet().model, dialect: 'openai' } })],
  approvers: [approver.entry],
});

const run = (...steps) => start('puppet', { input: { steps } });

describe.concurrent('a task', () => {
  test('tells the model that a result is over the limit', async () => {
    const [result] = told(await client.result(await run({ tool: 'dump' }))).results;
    expect(result.message).toContain(`over the limit of ${limits.resultBytes} bytes`);
  });

  test('enforces a cross-field refinement on arguments in strict form', async () => {
    const calls = ['2026-01-01', '2026-07-01'].map((from) => ({ tool: 'report', args: { from, to: null } }));
    expect(told(await client.result(await run(calls))).results).toMatchObject([
      { status: 'ok', data: { from: '2026-01-01', to: '2026-06-30' } },
      { status: 'invalid_args', message: 'to: must not precede from' },
    ]);
  });
});

// Alone and last, so that little but the waits takes time.
test('neither polling nor waiting for a person counts as work', async () => {
  const started = performance.now();
  const task = await run({ tool: 'poll' }, desk.invoice().pay);
  const request = await requestOf(task);
  await sleep(WAIT_MS);
  await client.decide({ request, verdict: 'approve', key: approver.key });
  const result = await client.result(task);
  expect(statuses(result)).toEqual(['ok', 'ok']);
  // Load lengthens the whole run at least as much as the work, so this holds on any machine.
  expect(result.usage.workingMs).toBeLessThan(performance.now() - started - 2 * WAIT_MS);
});
