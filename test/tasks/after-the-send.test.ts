import { randomUUID } from 'node:crypto';
import { defineTool, outcome, z } from 'countersign';
import { fastForward, testApprover, undoTask } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { directWork } from '../../protocol/work.js';
import { cliHere } from '../support/cli.js';
import { paymentDesk, puppet, told } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, start, requestOf, temporal } = await sharedStack();
const desk = paymentDesk();
const approver = testApprover();
const [events, recalled, fates] = [[], [], new Map()];

const undo = { tool: 'recall', args: (_, { result }) => result };
const ungated = { effect: 'write', approval: 'none', undo };
const slow = (name, settlement) =>
  desk.tool({
    ...ungated,
    name,
    queue: 'bank',
    run: ({ invoice }) => outcome.accepted({ receipt: invoice }),
    settlement: { check: ({ invoice }) => fates.get(invoice) ?? outcome.pending({ retryAfter: '1d' }), ...settlement },
  });
const tool = (name, more) => defineTool({ name, description: name, input: z.object({ receipt: z.string() }), ...more });
const tools = [
  desk.tool({ direct: true, editable: ['invoice'], scopes: ['pay'] }),
  desk.tool({ ...ungated, name: 'pay_now' }),
  slow('pay_slowly', { watchFor: '60d' }),
  slow('pay_and_wait', { wait: true }),
  tool('recall', { effect: 'write', repeatable: true, run: ({ receipt }) => outcome.ok(recalled.push(receipt)) }),
  tool('echo', { effect: 'read', direct: true, run: ({ receipt }, { input }) => ({ receipt, input: input ?? null }) }),
];
const verify = ({ input, effects }) => {
  if (input.verdict === 'throw') throw new Error('The ERP is down.');
  return input.verdict && `${input.verdict} ${effects.length}`;
};
const agents = [puppet({ tools: ['pay_*'], verify, onFailure: 'undo' })];
await stack.startWorker({ tools, agents, approvers: [approver.entry], notify: (event) => events.push(event) });

const eventOf = ({ taskId }, type) =>
  eventually(() => events.find((each) => each.taskId === taskId && each.type === type));
async function pay(name, more) {
  const { id } = desk.invoice();
  return { id, task: await start('puppet', { input: { steps: [{ tool: name, args: { invoice: id } }], ...more } }) };
}
const call = (name, args, more) => {
  const { agent, ...work } = directWork({ tool: name, args });
  return start(agent, { ...work, id: randomUUID(), caller: { scopes: ['pay'] }, ...more });
};

describe.concurrent('a direct call', () => {
  test('is one activity, gives its data as output, and keeps its arguments out of `ctx.input`', async () => {
    const task = await call('echo', { receipt: 'A' });
    expect(await client.result(task)).toMatchObject({ status: 'completed', output: { receipt: 'A', input: null } });
    const { events: history } = await temporal.workflow.getHandle(task.taskId).fetchHistory();
    expect(history.filter((event) => event.activityTaskScheduledEventAttributes)).toHaveLength(1);
  });

  test.each([
    ['approve', { status: 'completed', effects: [{ status: 'applied' }] }],
    ['reject', { status: 'failed', error: { code: 'rejected' } }],
  ])('passes the gate, and ends as its signer says: %s', async (verdict, end) => {
    const task = await call('pay', { invoice: desk.invoice().id });
    await client.decide({ request: await requestOf(task), verdict, key: approver.key });
    expect(await client.result(task)).toMatchObject(end);
  });

  test.each([
    ['pay_now', { invoice: 'A' }, {}, 'direct: true'],
    ['pay', { invoice: 1 }, {}, 'invoice'],
    ['pay', { invoice: 'A' }, { caller: {} }, 'scopes'],
    ['recall', { receipt: 'A' }, { agent: 'undo:recall' }, 'direct: true'],
  ])('of %s with %j and %j is refused', (name, args, more, why) => expect(call(name, args, more)).rejects.toThrow(why));
});

describe.concurrent('`verify`', () => {
  test('fails a task, which `onFailure` then undoes', async () => {
    const { id, task } = await pay('pay_now', { verdict: 'Wrong' });
    expect((await client.result(task)).error).toEqual({ code: 'unverified', message: 'Wrong 1' });
    await eventOf(task, 'undo.completed');
    expect([recalled.includes(id), (await client.status(task)).effects[0].status]).toEqual([true, 'released']);
  });

  test('that throws asks an operator, and undoes nothing', async () => {
    const { id, task } = await pay('pay_now', { verdict: 'throw' });
    expect([(await requestOf(task)).detail, recalled.includes(id)]).toEqual([expect.stringContaining('ERP'), false]);
  });
});

test('a model that waits reads the settlement, which `effects check` fetches', async () => {
  const { id, task } = await pay('pay_and_wait');
  const { effects } = await eventually(async () => {
    const status = await client.status(task);
    return status.waitingFor?.[0].what === 'settlement' && status;
  });
  fates.set(id, outcome.ok({ booked: true }));
  const { json } = await cliHere(['effects', 'check', effects[0].key.slice(0, 12), '--json'], { env: stack.env });
  expect(json).toMatchObject({ key: effects[0].key, problem: null });
  expect(told(await client.result(task)).results).toMatchObject([{ data: { booked: true }, settlement: 'settled' }]);
});

test('the kit brings a settlement, a return weeks later and an undo forward', async () => {
  const [returned, undone] = await Promise.all([pay('pay_slowly'), pay('pay_slowly')]);
  const settlementOf = async ({ task }) => (await client.result(task)).effects[0].settlement;
  expect([await settlementOf(returned), await settlementOf(undone)]).toEqual(['pending', 'pending']);
  fates.set(returned.id, outcome.ok());
  await fastForward(stack, '3d');
  expect(await settlementOf(returned)).toBe('settled');
  fates.set(returned.id, outcome.returned('Account closed.'));
  await fastForward(stack, '30d');
  expect((await eventOf(returned.task, 'effect.returned')).reason).toBe('Account closed.');
  await eventOf(undone.task, 'effect.overdue');

  expect((await client.result(await undoTask(stack, undone.task.taskId))).status).toBe('completed');
  const [again, report] = await Promise.all([
    cliHere(['undo', undone.task.taskId, '--reason', 'Twice.'], { env: stack.env }),
    cliHere(['effects', '--csv', '--tool', 'recall'], { env: stack.env }),
  ]);
  expect(report.stdout).toContain('; test-operator');
  expect([again.code, again.stderr]).toEqual([1, expect.stringContaining('nothing to undo')]);
});
