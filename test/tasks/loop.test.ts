import { defineTool, outcome, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { hashOf } from '../../protocol/hash.js';
import { paymentDesk, puppet, statuses, told } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, temporal, rows, start, requestOf, requestsOf } = await sharedStack();
const desk = paymentDesk();
const operator = testApprover();
const ran = [];
const runsOf = (id) => ran.filter((each) => each.id === id);

const tool = (name, effect, run, options) =>
  defineTool({
    name,
    description: name,
    effect,
    input: z.object({ id: z.string().default(''), count: z.int().optional() }),
    ...(effect === 'write' && { repeatable: true }),
    run: (args, ctx) => {
      ran.push({ ...args, key: ctx.idempotencyKey });
      return run(args, runsOf(args.id).length);
    },
    ...options,
  });

const tools = [
  desk.tool(),
  tool('get', 'read', (args) => args),
  tool('put', 'write', () => outcome.ok()),
  tool('poll', 'read', ({ count }, runs) => (runs > count ? 'settled' : outcome.pending({ retryAfter: '10ms' }))),
  tool('locked', 'write', (_, runs) => (runs > 1 ? outcome.ok() : outcome.authError('The key was rotated.'))),
  tool('never', 'read', () => outcome.pending({ retryAfter: '100ms' }), { pollFor: '500ms' }),
  tool('slow', 'read', () => new Promise((resolve) => setTimeout(resolve, 120))),
];
const agents = [
  puppet({ tools: ['pay', 'get', 'put', 'poll', 'locked'] }),
  puppet({ name: 'brief', tools: ['get', 'never'], budget: { steps: 2 } }),
  puppet({ name: 'terse', tools: ['get'], budget: { tokens: 1 } }),
  puppet({ name: 'hasty', tools: ['slow'], budget: { time: '100ms' } }),
];
await stack.startWorker({ tools, agents, approvers: [operator.entry] });

const runAs = (agent, ...steps) => start(agent, { input: { steps } });
const run = (...steps) => runAs('puppet', ...steps);
const call = (name, id, count) => ({ tool: name, args: { id, count } });
const answer = (request, verdict, reason) => client.decide({ request, verdict, reason, key: operator.key });

describe.concurrent('a turn', () => {
  test('retrieval, the model and tools run under their deterministic activity IDs', async () => {
    const { taskId } = await run([call('get', 'ids'), { tool: 'find_tools', args: { query: 'put' } }]);
    await client.result(taskId);
    const { events } = await temporal.workflow.getHandle(taskId).fetchHistory();
    const key = hashOf([taskId, 'get', 1, hashOf({ id: 'ids' })]);
    // All of its tools fit, so the first step has nothing to retrieve.
    expect(
      events.flatMap((event) => event.activityTaskScheduledEventAttributes?.activityId.match(/.*:.*/) ?? []),
    ).toEqual([
      `@model:${hashOf([taskId, '@model', 1, ''])}`,
      `get:${key}`,
      `@retrieve:${hashOf([taskId, '@retrieve', 2, ''])}`,
      `@model:${hashOf([taskId, '@model', 2, ''])}`,
    ]);
    expect(runsOf('ids')).toEqual([{ id: 'ids', key }]);
  });

  test('an ok, a rejected, an invalid and a loop-blocked call each get one result, in order', async () => {
    const again = call('get', 'mixed');
    const task = await run(again, again, [call('get', 'fresh'), desk.invoice().pay, call('get', 7), again]);
    for (const request of await requestsOf(task, 2))
      await answer(request, request.kind === 'loop' ? 'retry' : 'reject');
    const result = await client.result(task);
    expect(statuses(result).slice(2)).toEqual(['ok', 'rejected', 'invalid_args', 'loop_detected']);
    expect(told(result).results[4].message).toMatch(/id.*string/);
    expect(runsOf('mixed')).toHaveLength(2);
  });

  test('twins in one turn have one effect and two results, also when one needs coercing', async () => {
    const result = await client.result(
      await run([call('put', 'twin', 5), call('put', 'twin', '5')], call('put', 'twin', 6)),
    );
    expect(statuses(result)).toEqual(['ok', 'ok', 'ok']);
    const [first, twin, later] = told(result).results;
    expect([first.replayed, twin.replayed, later.replayed]).toEqual([undefined, true, undefined]);
    expect(twin.message).toMatch(/NOT made a second time.*next turn/);
    expect(runsOf('twin').map(({ count }) => count)).toEqual([5, 6]);
  });

  test('empty arguments run a tool that needs none; missing, cut and rounded ones run nothing', async () => {
    const calls = [
      { tool: 'get', args: '' },
      { tool: 'pay', args: '' },
      { tool: 'put', args: '{"id": "cut", "count": 12' },
      { tool: 'put', args: '{"id": "cut", "count": 9007199254740993}' },
      { tool: 'no\u0000such tool' },
    ];
    const result = await client.result(await run(calls.slice(0, 4), calls[4]));
    expect(statuses(result)).toEqual(['ok', 'invalid_args', 'invalid_args', 'invalid_args', 'not_offered']);
    expect(result.effects.map(({ status }) => status)).toEqual(['invalid_args', 'invalid_args', 'invalid_args']);
    expect(runsOf('cut')).toEqual([]);
  });

  test('calls beyond the limit of a turn, and arguments beyond theirs, are refused', async () => {
    const calls = Array.from({ length: 34 }, (_, count) => call('get', 'many', count));
    const result = await client.result(await run(calls, call('get', 'x'.repeat(70_000))));
    expect(statuses(result).slice(31)).toEqual(['ok', 'limit_exceeded', 'limit_exceeded', 'invalid_args']);
    expect(runsOf('many')).toHaveLength(32);
  });

  test('a status that is pending 20 times is polled on timers, with no model turn between', async () => {
    const result = await client.result(await run(call('poll', 'settles', 20)));
    expect(told(result).results).toMatchObject([{ status: 'ok', data: 'settled' }]);
    expect([runsOf('settles').length, result.usage.steps]).toEqual([21, 2]);
  });

  test('polling ends as expired after pollFor', async () => {
    expect(statuses(await client.result(await runAs('brief', call('never', 'forever'))))).toEqual(['expired']);
  });

  test("a tool's refused credentials go to an operator, whose retry runs the same call again", async () => {
    const task = await run(call('locked', 'rotated'));
    const request = await requestOf(task);
    expect(request).toMatchObject({ kind: 'auth_error', detail: expect.stringContaining('The key was rotated.') });
    await answer(request, 'retry');
    expect((await client.result(task)).effects).toMatchObject([{ status: 'applied' }]);
    expect(new Set(runsOf('rotated').map(({ key }) => key)).size).toBe(1);
  });

  test('cancelling a parked task ends it, and Temporal shows it as cancelled', async () => {
    const task = await run(desk.invoice().pay);
    await requestOf(task);
    await client.cancel(task);
    expect(await client.result(task)).toMatchObject({ status: 'cancelled', effects: [{ status: 'cancelled' }] });
    await eventually(
      async () => (await temporal.workflow.getHandle(task.taskId).describe()).status.name === 'CANCELLED',
    );
    expect(await rows('select outcome from requests where task_id = $1', task.taskId)).toEqual([{ outcome: 'void' }]);
  });
});

describe.concurrent('staying on track', () => {
  test('a cycle goes to a person in its third round, and their guidance reaches the model', async () => {
    const round = ['A', 'B', 'C'].map((id) => call('get', `cycle-${id}`));
    const task = await run(...round, ...round, ...round);
    const request = await requestOf(task);
    expect([request.kind, (await client.status(task)).usage.steps]).toEqual(['loop', 7]);
    await answer(request, 'retry', 'Look in the archive.');
    const result = await client.result(task);
    expect(statuses(result).slice(6)).toEqual(['loop_detected', 'ok', 'ok']);
    expect(told(result).notes).toEqual(['An operator says: Look in the archive.']);
  });

  test('reading again after a new write is no loop, but repeating the write is', async () => {
    const [read, write] = [call('get', 'balance'), call('put', 'entry', 3)];
    const task = await run(read, call('put', 'entry', 1), read, call('put', 'entry', 2), read, write, write, write);
    const request = await requestOf(task);
    expect(request).toMatchObject({ kind: 'loop', tool: 'put' });
    await answer(request, 'abort', 'It is stuck.');
    expect(await client.result(task)).toMatchObject({
      status: 'failed',
      error: { code: 'aborted', message: expect.stringMatching(/It is stuck/) },
    });
    expect([runsOf('balance').length, runsOf('entry').length]).toEqual([3, 4]);
  });

  test('a spent step budget asks an operator, and a retry grants as much again', async () => {
    const task = await runAs('brief', ...[1, 2, 3, 4].map((count) => call('get', 'budget', count)));
    const first = await requestOf(task);
    expect([first.kind, runsOf('budget').length]).toEqual(['budget', 2]);
    await answer(first, 'retry');
    const second = await eventually(() => client.show(`${task.taskId}#2`));
    expect(second.detail).toMatch(/used 4 steps/);
    await answer(second, 'retry');
    expect((await client.result(task)).usage.steps).toBe(5);
  });

  test.each([
    ['terse', call('get', 'tokens'), /\d+ tokens/],
    ['hasty', call('slow', 'time'), /of work/],
  ])("the %s agent's budget is spent after one step", async (agent, step, detail) => {
    expect(await requestOf(await runAs(agent, step))).toMatchObject({
      kind: 'budget',
      detail: expect.stringMatching(detail),
    });
  });
});
