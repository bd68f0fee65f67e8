import { defineTool, outcome, z } from 'countersign';
import { beforeEach, describe, expect, test } from 'vitest';
import { enterLost } from '../../engine/restore.js';
import { advanceUndos, requestUndo } from '../../engine/settlement/undo.js';
import { finish } from '../../engine/tasks/finish.js';
import { CANCELLED } from '../../protocol/task.js';
import { readTaskRecord } from '../../store/audit.js';
import { revoke } from '../../store/ending.js';
import { statusOf } from '../../store/status.js';
import { takeUnwitnessed } from '../../store/stops.js';
import { findTask, stopTask } from '../../store/tasks.js';
import { puppet } from '../support/desk.js';
import { first, lost, noting, openWorkbench, payTool, second } from './workbench.js';

const { database, sql, deploy, pass, told, eventsOf, newTenant } = await openWorkbench();
let bank;
let tenant;
let says;
beforeEach(async () => {
  [bank, tenant, says] = [[], newTenant(), {}];
  await sql`update undos set ended_at = now()`;
});

const settlement = (name) => ({ check: () => (says[name] ?? outcome.pending)(), watchFor: '60d' });
const recallTool = (more) =>
  defineTool({
    name: 'recall',
    description: 'Recall a payment.',
    effect: 'write',
    input: z.object({ id: z.string() }),
    repeatable: true,
    run: noting(bank, outcome.ok),
    ...more,
  });
const undo = { tool: 'recall', args: ({ id }, { result }) => ({ id: `recall ${id}/${result.number}` }) };
const deployed = (recall, pay, agent) =>
  deploy({
    tools: [payTool(bank, { effect: 'write', undo, ...pay }), recallTool(recall)],
    agents: [puppet({ tools: ['pay'], ...agent })],
  });
const slowRecall = () => ({ run: noting(bank, outcome.accepted), settlement: settlement('recall') });

/** A completed task that has paid these. */
async function paid(worker, id, ...more) {
  const calls = [await worker.start({ id }, { tenant })];
  for (const each of more) calls.push(await worker.proposeIn(calls[0], { id: each }));
  for (const call of calls) await worker.run(call);
  await worker.complete(calls[0]);
  return calls[0];
}
const ask = ({ taskId }, by = 'treasurer') =>
  requestUndo(database, taskId, 'Wrong run.', { subject: by, verified: true });

/** Lets the undo take a step, and gives that step's call unless it has finished. */
async function step(worker, { taskId }) {
  await Promise.all([advanceUndos(worker.services), advanceUndos(worker.services)]);
  const calls = await sql`
    select calls.task_id, key from calls join tasks on tasks.id = calls.task_id
    where state = 'running' and undoes in (select key from effects where task_id = ${taskId})`;
  expect(calls.length).toBeLessThan(2);
  return calls[0];
}
async function runAll(worker, task) {
  for (let call = await step(worker, task); call; call = await step(worker, task)) await worker.run(call);
}
const effects = async ({ taskId }) =>
  (await statusOf(sql, await findTask(sql, taskId))).effects.map(({ status }) => status);
async function checked(worker, call, name, answer) {
  says[name] = answer;
  await pass('2 days');
  await worker.check(call);
}
const comesBack = () => outcome.returned('No.');

describe('an undo', () => {
  test('cannot be edited', async () => {
    const worker = await deployed({ effect: 'destructive', editable: ['id'] });
    const task = await paid(worker, 'A');
    await ask(task);
    const { request } = await worker.run(await step(worker, task));
    expect(request.editable).toBeUndefined();
    expect((await worker.sign(request, 'edit', { set: { id: 'less' } })).message).toContain('undo cannot be edited');
  });

  test('does not wait for its own task, which has made the same call', async () => {
    const worker = await deployed({ repeatable: undefined, businessKey: ({ id }) => id }, {}, { tools: ['*'] });
    const recalled = await worker.start({ id: 'recall A/2' }, { tenant, tool: 'recall' });
    await worker.run(await worker.proposeIn(recalled, { id: 'A' }));
    await worker.complete(recalled);
    await ask(recalled);
    await runAll(worker, recalled);
    expect(await eventsOf(recalled, 'undo.stopped')).toHaveLength(1);
  });

  test('that is released contradicts the effect that it had freed', async () => {
    const worker = await deployed();
    const task = await paid(worker, 'A');
    await ask(task);
    const call = await step(worker, task);
    await worker.run(call);
    await worker.release(call);
    expect(await eventsOf(task, 'effect.contradicted')).toMatchObject([
      { reason: expect.stringContaining('stands after all') },
    ]);
  });

  test('goes newest first, with a tool that no agent has, and paying again takes a signature', async () => {
    const worker = await deployed();
    const task = await paid(worker, 'A', 'B');
    const replay = await worker.start({ id: 'A' }, { tenant });
    await ask(task);
    await runAll(worker, task);
    expect(bank).toEqual(['A', 'B', 'recall B/2', 'recall A/1']);
    expect([await effects(task), await effects(replay)]).toEqual([['released', 'released'], ['released']]);
    expect(await eventsOf(task, 'undo.completed')).toMatchObject([{ left: [] }]);
    expect((await worker.start({ id: 'A' }, { tenant })).request.policy.approve).toMatchObject([{ role: 'operator' }]);
    await expect(ask(task)).rejects.toThrow('nothing to undo');
  });

  test('is not signed by whoever asked, and a rejection stops the rest', async () => {
    const worker = await deployed({ effect: 'destructive' });
    const task = await paid(worker, 'A', 'B');
    await ask(task, first.entry.subject);
    await expect(ask(task)).rejects.toThrow('already');
    const call = await step(worker, task);
    expect((await worker.run(call)).request.detail).toMatch(/undoes pay B.*Wrong run/);
    expect((await worker.sign(call)).message).toMatch(/asked for this undo/);
    await worker.sign(call, 'reject', { by: second, reason: 'It was right.' });
    await runAll(worker, task);
    const [{ reason, left }] = await eventsOf(task, 'undo.stopped');
    expect([reason, left.length, bank]).toEqual([expect.stringContaining('It was right.'), 2, ['A', 'B']]);

    expect((await readTaskRecord(database, task.taskId)).undos).toMatchObject([
      { askedBy: 'first', reason: 'Wrong run.', problem: reason },
    ]);

    await ask(task);
    expect((await step(worker, task)).taskId, 'another may follow').not.toBe(call.taskId);
  });

  describe('whose step a restore has taken away', () => {
    async function forgetStep(worker) {
      const task = await paid(worker, 'A');
      await ask(task);
      const call = await step(worker, task);
      await stopTask(sql, call.taskId, CANCELLED);
      const stops = (await takeUnwitnessed(sql, 1000)).filter(({ details }) => details.task?.taskId === call.taskId);
      await sql`
        with unstepped as (update undos set step_id = null where step_id = ${call.taskId}), unstopped as (delete from stops),
          turned as (delete from turns where task_id = ${call.taskId}), called as (delete from calls where key = ${call.key})
        delete from tasks where id = ${call.taskId}`;
      return { task, call, lost: stops.map((stop) => ({ ...stop, said: stop })) };
    }

    test('takes it again under an ID that Temporal has not seen', async () => {
      const worker = await deployed();
      const { task, call } = await forgetStep(worker);
      await pass('1 min');
      expect((await step(worker, task)).taskId).not.toBe(call.taskId);
    });

    test('stops if that step had been cancelled', async () => {
      const worker = await deployed();
      const { task, lost } = await forgetStep(worker);
      await enterLost(database, lost);
      await runAll(worker, task);
      expect([await eventsOf(task, 'undo.stopped'), bank]).toMatchObject([
        [{ reason: expect.stringContaining('cancelled') }],
        ['A'],
      ]);
    });
  });

  test('holds a replay back, and releases its effect only once it has settled', async () => {
    const worker = await deployed(slowRecall());
    const task = await paid(worker, 'A', 'B');
    await ask(task);
    const call = await step(worker, task);
    await worker.run(call);
    const replay = await worker.start({ id: 'B' }, { tenant });
    expect([replay.status, await step(worker, task), await effects(task)]).toEqual([
      'blocked',
      undefined,
      ['applied', 'applied'],
    ]);
    await checked(worker, call, 'recall', outcome.ok);
    expect([await effects(task), (await worker.run(replay)).status]).toEqual([
      ['applied', 'released'],
      'awaiting_approval',
    ]);
  });

  test("waits for its task's doubts, and stops the task meanwhile", async () => {
    const worker = await deployed({}, { run: lost });
    const task = await worker.start({ id: 'A' }, { tenant });
    await ask(task);
    const end = () => finish(worker.services)({ taskId: task.taskId, stop: { code: 'internal', message: '' } });
    expect([(await end()).status, await step(worker, task)]).toEqual(['unfinished', undefined]);
    await worker.sign(task, 'applied', { result: { number: 9 } });
    expect((await end()).result.status).toBe('cancelled');
    await runAll(worker, task);
    expect(bank).toEqual(['recall A/9']);
  });

  test('takes a signature if the tool has changed since', async () => {
    const task = await paid(await deployed(), 'A');
    const worker = await deployed({}, { input: z.object({ id: z.string(), eur: z.string() }) });
    await ask(task);
    expect((await worker.run(await step(worker, task))).request.warnings).toEqual([expect.stringContaining('changed')]);
  });

  test.each([
    ['its arguments do not fit', {}, { undo: { ...undo, args: () => ({ id: 1 }) } }, 'do not fit'],
    ['they cannot be made', {}, { undo: { ...undo, args: lost } }, '504'],
    ['the grant lacks a scope', { scopes: ['recall'] }, {}, 'scopes'],
    ['the provider refuses', { run: () => outcome.failed('Too late.') }, {}, 'Too late.'],
    ["it has its effect's business key", { repeatable: undefined, businessKey: () => 'pay:A' }, {}, 'already done'],
    ['the grant is revoked', {}, {}, 'revoked'],
  ])('stops and says why if %s', async (why, recall, pay, reason) => {
    const worker = await deployed(recall, pay);
    const task = await paid(worker, 'A');
    if (why.includes('revoked')) await revoke(database, tenant, 'clerk');
    await ask(task);
    await runAll(worker, task);
    expect(await eventsOf(task, 'undo.stopped')).toMatchObject([{ reason: expect.stringContaining(reason) }]);
    expect([await effects(task), bank]).toEqual([['applied'], ['A']]);
  });

  test('names what it leaves for want of an `undo`', async () => {
    const worker = await deployed({}, { undo: undefined });
    const task = await paid(worker, 'A');
    await ask(task);
    await runAll(worker, task);
    expect(await eventsOf(task, 'undo.completed')).toMatchObject([{ left: [{ businessKey: 'pay:A' }] }]);
  });
});

describe('when a return races with an undo', () => {
  async function undoing(recall) {
    const worker = await deployed({ ...slowRecall(), ...recall }, { settlement: settlement('pay') });
    const task = await paid(worker, 'A');
    await ask(task);
    return { worker, task, call: await step(worker, task) };
  }
  const contradictions = async (task) => (await eventsOf(task, 'effect.contradicted')).map(({ reason }) => reason);

  test('one that comes first leaves nothing to undo', async () => {
    const { worker, task, call } = await undoing();
    await checked(worker, task, 'pay', comesBack);
    await runAll(worker, task);
    expect([(await told(call)).status, bank, await contradictions(task)]).toEqual(['conflict', ['A'], []]);
  });

  test.each(['pending', 'settled'])('one that comes when it is %s is contradicted', async (stage) => {
    const { worker, task, call } = await undoing();
    await worker.run(call);
    if (stage === 'settled') await checked(worker, call, 'recall', outcome.ok);
    await checked(worker, task, 'pay', comesBack);
    await checked(worker, call, 'recall', outcome.ok);
    await checked(worker, call, 'recall', comesBack);
    expect(await contradictions(task)).toEqual([
      expect.stringContaining('twice'),
      expect.stringContaining('own return'),
    ]);
  });

  test('one that comes during its doubt stops its resend, and is contradicted if it had landed', async () => {
    const { worker, task, call } = await undoing({
      run: noting(bank, lost),
      recovery: { resendWithin: '9d' },
      pollFor: '9d',
    });
    await worker.run(call);
    await checked(worker, task, 'pay', comesBack);
    expect([(await worker.run(call)).request.kind, bank.length]).toEqual(['unknown_outcome', 2]);
    await worker.sign(call, 'applied');
    expect(await contradictions(task)).toEqual([expect.stringContaining('twice')]);
  });

  test('an undo that comes back once it has settled voids the signature for paying again', async () => {
    const { worker, call } = await undoing();
    await worker.run(call);
    await checked(worker, call, 'recall', outcome.ok);
    const again = await worker.start({ id: 'A' }, { tenant });
    await worker.sign(again);
    await checked(worker, call, 'recall', comesBack);
    expect((await worker.run(again)).request.warnings[1]).toContain('may still stand');
    expect(bank).toHaveLength(2);
  });

  test('an undo that itself comes back is contradicted, and the next takes a signature', async () => {
    const { worker, task, call } = await undoing();
    await worker.run(call);
    await checked(worker, call, 'recall', comesBack);
    await runAll(worker, task);
    expect([await contradictions(task), await effects(task)]).toEqual([
      [expect.stringContaining('stands')],
      ['applied'],
    ]);
    await ask(task);
    expect((await worker.run(await step(worker, task))).status).toBe('awaiting_approval');
  });
});

describe('`onFailure`', () => {
  /** Pays A and B, and then meets refused credentials. */
  async function stuck() {
    const run = ({ id }) => (id === 'C' ? outcome.authError('401') : outcome.ok({ number: bank.push(id) }));
    const worker = await deployed({}, { run }, { onFailure: 'undo' });
    const task = await worker.start({ id: 'A' }, { tenant });
    await worker.run(await worker.proposeIn(task, { id: 'B' }));
    const call = await worker.proposeIn(task, { id: 'C' });
    await worker.run(call);
    const end = (code) => finish(worker.services)({ taskId: task.taskId, stop: { code, message: 'From Temporal.' } });
    return { worker, task, call, end };
  }

  test('undoes an aborted task, but not what another task has replayed', async () => {
    const { worker, task, call, end } = await stuck();
    await worker.start({ id: 'B' }, { tenant });
    await worker.sign(call, 'abort');
    await end('internal');
    await runAll(worker, task);
    expect(bank).toEqual(['A', 'B', 'recall A/1']);
    expect(await eventsOf(task, 'undo.completed')).toMatchObject([{ left: [{ businessKey: 'pay:B' }] }]);
  });

  test.each(['cancelled', 'terminated', 'internal', 'unverified'])(
    'leaves alone a task that Temporal calls %s',
    async (code) => {
      const { worker, task, end } = await stuck();
      await end(code);
      await runAll(worker, task);
      expect(bank).toEqual(['A', 'B']);
    },
  );
});

test("the undo of a run's line has a workflow of its own, which the sweeper checks", async () => {
  const worker = await deployed();
  const line = await paid(worker, 'A');
  await sql`update tasks set run = ${`run:${tenant}/march`} where id = ${line.taskId}`;
  await ask(line);
  expect((await findTask(sql, (await step(worker, line)).taskId)).run).toBeNull();
});
