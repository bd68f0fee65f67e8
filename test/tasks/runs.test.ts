// A file of direct calls under one workflow. Crashes, restores and their meetings are the simulator's.

import { randomUUID } from 'node:crypto';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineTool, outcome, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { hashOf } from '../../protocol/hash.js';
import { stepKey } from '../../protocol/ids.js';
import { cli } from '../support/cli.js';
import { puppet } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, service, temporal, rows, forget, requestOf } = await sharedStack();
const approver = testApprover({ subject: 'approver', roles: ['approver', 'operator'] });
const editor = testApprover({ subject: 'editor' });
const [bank, events, inFlight, expired] = [[], [], { now: 0, most: 0 }, new Set()];

const paying = (name, more) =>
  defineTool({
    name,
    description: 'Pay an invoice.',
    effect: 'destructive',
    direct: true,
    concurrency: 3,
    input: z.object({ invoice: z.string(), eur: z.int().default(100), bank: z.string().optional() }),
    businessKey: ({ invoice }) => invoice,
    amount: ({ eur }) => ({ value: String(eur), currency: 'EUR' }),
    editable: ['eur'],
    approval: { role: 'approver' },
    run({ invoice, eur, bank: how }, { idempotencyKey }) {
      if (how === 'declines') return outcome.failed('Declined.');
      bank.push({ invoice, eur, idempotencyKey });
      if (how === 'is silent') throw new Error('504');
      return outcome.ok({ invoice });
    },
    ...more,
  });
const unsigned = { effect: 'write', approval: 'none', editable: [] };
await stack.startWorker({
  agents: [puppet()],
  approvers: [approver.entry, editor.entry],
  queues: { slow: { perSecond: 50 } },
  notify: (event) => events.push(event),
  tools: [
    paying('pay'),
    paying('auto', unsigned),
    paying('queued', { ...unsigned, queue: 'slow' }),
    paying('counted', {
      ...unsigned,
      async run() {
        inFlight.most = Math.max(inFlight.most, ++inFlight.now);
        await new Promise(setImmediate);
        inFlight.now--;
        return outcome.ok();
      },
    }),
    paying('brief', {
      approval: ({ invoice }) => ({ role: 'approver', expiresIn: expired.has(invoice) ? '1d' : '1ms' }),
    }),
  ],
});

const token = await stack.token();
const linesOf = (tool, ...each) =>
  each.map((args) => {
    const id = randomUUID();
    return { id, tool, args: { invoice: id, ...args } };
  });
const run = (calls, more) => client.run({ id: randomUUID(), calls, token, ...more });
const paid = ({ id }) => bank.filter(({ invoice }) => invoice === id);
const eventOf = (type, { batch }) =>
  eventually(() => events.findLast((event) => event.type === type && event.batch === batch));
const sign = async (task, verdict = 'approve', more = {}) =>
  client.decide({ request: await requestOf(task), key: approver.key, verdict, ...more });
const endsOf = ({ tasks }) =>
  Promise.all(tasks.map((task) => client.result(task).then(({ status, error }) => error?.code ?? status)));
const workflowOf = async ({ batch }) =>
  temporal.workflow.getHandle(
    (await rows('select id from runs where batch = $1 order by created_at desc', batch))[0].id,
  );

describe.concurrent('a run', () => {
  test('has one workflow, and each line is signed, edited, rejected or cancelled alone', async () => {
    const calls = linesOf('pay', {}, { eur: 70 }, { eur: 5 }, { eur: 1 }, { eur: 9, bank: 'declines' });
    const report = await run(calls);
    const [signed, edited, rejected, cancelled, declined] = report.tasks;
    expect(await eventOf('batch.ready', report)).toMatchObject({
      counts: { tasks: 5, asking: 5 },
      totals: [{ currency: 'EUR', asking: '185.00', paid: '0.00' }],
    });

    await Promise.all([sign(signed), sign(rejected, 'reject'), client.cancel(cancelled), sign(declined)]);
    await sign(edited, 'edit', { set: { eur: 60 }, key: editor.key });
    await sign(edited);
    expect(await endsOf(report)).toEqual(['completed', 'completed', 'rejected', 'cancelled', 'failed']);
    expect(paid(calls[0])).toMatchObject([
      { idempotencyKey: stepKey(signed.taskId, 'pay', 1, hashOf({ ...calls[0].args, eur: 100 })) },
    ]);
    const finished = await eventOf('batch.finished', report);
    expect(finished).toMatchObject({
      counts: { completed: 2, failed: 2, cancelled: 1 },
      totals: [{ paid: '160.00', notDone: '15.00', asking: '0.00' }],
    });
    expect(await client.batch(report.batch)).toMatchObject({ counts: finished.counts, totals: finished.totals });
    expect(await (await workflowOf(report)).result()).toContain('NOT PAID: 15.00 EUR');
    await expect(temporal.workflow.getHandle(signed.taskId).describe()).rejects.toThrow(/not found/i);
  });

  test('refuses a bad line by its number, and pays nothing twice when it is sent again', async () => {
    const [good, misfit, twin, other] = linesOf('auto', {}, { eur: 'many' }, {}, {});
    const sameInvoice = { ...good, id: randomUUID() };
    const calls = [
      good,
      misfit,
      { tool: 'auto' },
      twin,
      { ...twin, args: other.args },
      { ...other, tool: 'none' },
      good,
      sameInvoice,
    ];
    const report = await run(calls);
    expect(report.refused.map(({ line, message }) => [line, message])).toEqual([
      [2, expect.stringMatching(/eur/)],
      [3, expect.stringMatching(/"id"/)],
      [4, expect.stringMatching(/on line 5 too/)],
      [5, expect.stringMatching(/on line 4 too/)],
      [6, expect.stringMatching(/no tool "none"/)],
      [7, expect.stringMatching(/on line 1 too/)],
    ]);
    expect(await endsOf(report)).toEqual(['completed', 'completed']);

    const mended = { ...misfit, args: { invoice: misfit.id } };
    const again = await run([mended, good, { ...sameInvoice, args: other.args }], { id: report.batch });
    expect(again.refused).toMatchObject([{ line: 3, code: 'conflict' }]);
    await endsOf(again);
    expect([good, mended, twin, other].map((line) => paid(line).length)).toEqual([1, 1, 0, 0]);
  });

  test('throws if its token is refused', async () => {
    const forged = `${token.slice(0, -4)}AAAA`;
    await expect(run(linesOf('auto', {}, {}), { token: forged })).rejects.toThrow(/Call 1: .*token/i);
  });

  test('sends no more at once than its tool allows, and witnesses each group in one signal', async () => {
    const report = await run(linesOf('counted', ...Array(7).fill({})));
    await endsOf(report);
    expect(inFlight.most).toBe(3);
    const claims = 'select distinct sent_at from effects join tasks on id = task_id where batch = $1';
    expect(await rows(claims, report.batch)).toHaveLength(3);
  });

  test('gives each line an activity on a queue with a rate, so that Temporal counts each send', async () => {
    const report = await run(linesOf('queued', {}, {}, {}, {}));
    const workflow = await workflowOf(report);
    await workflow.result();
    const scheduled = (await workflow.fetchHistory()).events.flatMap(
      (event) => event.activityTaskScheduledEventAttributes ?? [],
    );
    expect(scheduled.filter(({ taskQueue }) => taskQueue.name.endsWith('slow'))).toHaveLength(4);
  });

  test('gives a line in doubt a workflow of its own, and the rest go on', async () => {
    const calls = linesOf('auto', {}, { bank: 'is silent' }, {}, {});
    const report = await run(calls);
    const doubtful = report.tasks[1];
    await (await workflowOf(report)).result();
    expect((await temporal.workflow.getHandle(doubtful.taskId).describe()).status.name).toBe('RUNNING');
    await sign(doubtful, 'applied');
    expect(await endsOf(report)).toEqual(Array(4).fill('completed'));
    expect(calls.map((line) => paid(line).length)).toEqual([1, 1, 1, 1]);
  });

  test('asks again for a line that expired, only for its own requester, and never for one that was rejected', async () => {
    const calls = [...linesOf('brief', {}), ...linesOf('pay', {})];
    const report = await run(calls);
    await sign(report.tasks[1], 'reject');
    expect(await endsOf(report)).toEqual(['expired', 'rejected']);
    expired.add(calls[0].id);

    const strangers = await run(calls, { token: await stack.token({ subject: 'another' }) });
    expect(strangers.unpaid).toHaveLength(2);
    expect((await run(calls)).unpaid).toEqual([report.tasks[1].taskId]);
    expect((await requestOf(report.tasks[0])).detail).toMatch(/#1 expired with nothing sent/);
    await sign(report.tasks[0]);
    expect(await endsOf(report)).toEqual(['completed', 'rejected']);
    expect(calls.map((line) => paid(line).length)).toEqual([1, 0]);
  });

  test.each([
    ['its ID', ({ tasks }) => [tasks[0].taskId], 'It is now cancelled too'],
    ['its batch', ({ batch }) => ['--batch', batch, '--yes'], 'Cancelled: 1 of 1.'],
    ['its batch and tool', ({ batch }) => ['--batch', batch, '--tool', 'brief', '--yes'], 'Cancelled: 1 of 1.'],
  ])('does not ask again for an expired line that was cancelled by %s', async (_, chosen, said) => {
    const calls = linesOf('brief', {});
    const report = await run(calls);
    expect(await endsOf(report)).toEqual(['expired']);
    expired.add(calls[0].id);
    const { stdout, stderr } = await cli(['cancel', ...chosen(report)], { env: stack.env });
    expect(stdout + stderr).toContain(said);
    expect(await run(calls)).toMatchObject({ tasks: [{ status: 'failed' }], unpaid: [report.tasks[0].taskId] });
  });

  test.each([
    ['cancel', 'cancelled'],
    ['terminate', 'terminated'],
  ])('ends all its lines if an operator chooses %s in Temporal', async (act, end) => {
    const report = await run(linesOf('pay', {}, {}, {}, {}));
    await eventOf('batch.ready', report);
    await (await workflowOf(report))[act]();
    expect(await endsOf(report)).toEqual(Array(4).fill(end));
  });

  test('whose workflow Temporal has lost says so, and goes on when its file is run again', async () => {
    const calls = linesOf('pay', {}, {});
    const report = await run(calls);
    await eventOf('batch.ready', report);
    await forget((await workflowOf(report)).workflowId);
    await eventually(() =>
      events.some(({ type, taskId }) => type === 'task.lost' && taskId === report.tasks[0].taskId),
    );
    expect((await run(calls)).lost).toHaveLength(2);
    await Promise.all(report.tasks.map((task) => sign(task)));
    expect(await endsOf(report)).toEqual(['completed', 'completed']);
  });

  test('from a file names a bad line by its place there, and `status --batch` adds it up', async () => {
    const [first, last] = linesOf('auto', { eur: 1200 }, { eur: 34 }).map((line) => JSON.stringify(line));
    const [file, batch] = [join(await mkdtemp(join(tmpdir(), 'run-')), 'run.jsonl'), randomUUID()];
    await writeFile(file, `\ufeff${first}\r\n\r\n{"tool":"auto",\r\n${last}`);
    const options = { env: { ...stack.env, COUNTERSIGN_TOKEN: token } };
    const ran = await cli(['run', '--file', file, '--batch', batch, '--wait'], options);
    expect(ran.stderr).toMatch(/run.jsonl, line 3: not JSON/);
    expect(ran).toMatchObject({ code: 1, stdout: expect.stringContaining('2 of 2 completed, 1 refused.') });
    expect((await cli(['status', '--batch', batch], options)).stdout).toBe(
      '2 tasks: 2 completed\nPaid: 1,234.00 EUR\n',
    );
  });
});

test('a freeze holds the lines in their run, and they go on when it is lifted', async () => {
  await service.call('freeze', { reason: 'Fraud.' });
  const calls = linesOf('auto', {}, {}, {}, {});
  const report = await run(calls);
  expect(await eventOf('batch.ready', report)).toMatchObject({
    counts: { waiting: 4 },
    totals: [{ waiting: '400.00' }],
  });
  expect(calls.flatMap(paid)).toEqual([]);
  await rows('update freezes set lifted_at = now()');
  expect(await endsOf(report)).toEqual(Array(4).fill('completed'));
});

test('after a restore, a task comes back to a call that it had seen finish, though another of its calls waits', async () => {
  const [doubtful, asking] = [...linesOf('auto', {}), ...linesOf('pay', {})].map(({ tool, args }) => ({ tool, args }));
  const task = await client.start({ agent: 'puppet', goal: 'Pay.', input: { steps: [[doubtful, asking]] }, token });
  await requestOf(task);
  const { key } = await eventually(async () =>
    (await client.status(task)).effects.find(({ status }) => status === 'applied'),
  );
  await eventually(
    async () => (await temporal.workflow.getHandle(task.taskId).describe()).raw.pendingActivities.length === 0,
  );

  await rows("update effects set state = 'unknown' where key = $1", key);
  await rows('update calls set status = null where key = $1', key);
  await rows(
    "insert into freezes (reason, set_by, loss, recovered_at, lifted_at) values ('Restored.', 'test', true, now(), now())",
  );
  await temporal.workflow.getHandle(task.taskId).signal('recheck');
  await eventually(async () => (await client.status(task)).waitingFor?.some(({ what }) => what === 'unknown_outcome'));
});
