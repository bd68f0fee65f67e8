// Delegation on PostgreSQL alone. Crashes and restores are the simulator's, and workflows are in `tasks/children.test.ts`.
import { randomUUID } from 'node:crypto';
import { defineTool, outcome, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { advanceUndos, requestUndo } from '../../engine/settlement/undo.js';
import { finish } from '../../engine/tasks/finish.js';
import { reservedId } from '../../protocol/ids.js';
import { limits } from '../../protocol/limits.js';
import { CANCELLED, FORGOTTEN, paidNothing } from '../../protocol/task.js';
import { readTaskRecord } from '../../store/audit.js';
import { announceBatches } from '../../store/batches.js';
import { finishCall } from '../../store/calls.js';
import { childrenToStart, markStarted } from '../../store/children.js';
import { cancel, revoke } from '../../store/ending.js';
import { enterTaskStop } from '../../store/forgotten.js';
import { prune } from '../../store/pruning.js';
import { reportStalls } from '../../store/sweeping.js';
import { findTask, stopTask } from '../../store/tasks.js';
import { pdf } from '../files/samples.js';
import { caller, serviceOn } from '../service/callers.js';
import { eventually } from '../support/stack.js';
import { first, openWorkbench, payTool } from './workbench.js';

const { database, sql, deploy, told, eventsOf, pass, newTenant } = await openWorkbench();
const [bank, lists, news] = [[], new Map(), new Map()];
const clerk = testApprover({ subject: 'clerk' });
const split = defineTool({
  name: 'split',
  description: 'Split the work.',
  effect: 'read',
  direct: true,
  input: z.object({ list: z.string() }),
  run: async ({ list }) => outcome.delegate(await lists.get(list)()),
});
const worker = await deploy({
  approvers: [first.entry, clerk.entry],
  tools: [
    split,
    payTool(bank, { direct: true }),
    payTool(bank, { name: 'hidden' }),
    payTool(bank, { name: 'scoped', direct: true, scopes: ['admin'] }),
    payTool(bank, { name: 'sly', preview: () => outcome.delegate([]) }),
  ],
  host: { newsOf: async (workflowId) => news.get(workflowId) ?? 'none' },
});

function listOf(children) {
  const list = randomUUID();
  lists.set(list, typeof children === 'function' ? children : () => children);
  return { list };
}
const delegate = (children, more) => worker.start(listOf(children), { tool: 'split', ...more });
async function delegateAgain(parent, children) {
  const call = await worker.proposeIn(parent, listOf(children), 'split');
  return { ...call, ...(await worker.run(call)) };
}
const payment = (id) => ({ id, tool: 'pay', args: { id: randomUUID() } });
const agent = (id, more) => ({ id, agent: 'puppet', goal: 'Pay.', ...more });
const idOf = ({ taskId }, id) => `${taskId}/child:${id}`;
const childrenOf = ({ taskId }) => sql`select * from tasks where parent = ${taskId} order by id`;
const ask = (name, input) => serviceOn(database)(caller('reader', { reads: true }), name, input);
const statusOf = ({ taskId }) => ask('getTask', { id: taskId.slice('acme/'.length) });

/** A direct child's call, dispatched once. */
async function dispatch(parent, id) {
  const [call] = await sql`select task_id, key from calls where task_id = ${idOf(parent, id)}`;
  return { ...call, ...(await worker.run(call)) };
}

async function decide(parent, id, verdict) {
  await worker.sign((await dispatch(parent, id)).request, verdict);
  return dispatch(parent, id);
}

describe('the list', () => {
  test("makes tasks under the parent's grant and batch, with one run for the direct calls", async () => {
    const more = { batch: 'may', scopes: ['erp'], scheduledAt: new Date('2027-01-01') };
    const parent = await delegate([agent('a', { files: [pdf()] }), payment('b'), payment('c')], more);
    const { grantedAt } = await findTask(sql, parent.taskId);
    const [a, b, c] = await childrenOf(parent);
    for (const child of [a, b, c]) expect(child).toMatchObject({ ...more, subject: 'clerk', grantedAt });
    expect([a.run, a.files.length, b.run]).toEqual([null, 1, c.run]);
    expect(await sql`select size from runs where id = ${b.run}`).toEqual([{ size: 2 }]);
    expect(parent.status).toBe('children');
  });

  test('is recorded once, though two attempts return different ones and a third fails', async () => {
    const [arrived, ids] = [[], ['one', 'other']];
    const together = () =>
      new Promise((resolve) => {
        arrived.push(() => resolve([agent(ids.pop())]));
        if (arrived.length === 2) for (const go of arrived) go();
      });
    const call = await worker.propose(listOf(together), { tool: 'split' });
    await Promise.all([worker.run(call), worker.run(call)]);
    await finishCall(sql, call.key, { status: 'failed', message: 'It timed out.' });
    expect((await worker.run(call)).status).toBe('children');
    expect(await childrenOf(call)).toHaveLength(1);
  });

  test('joins a child that is named again, and refuses other work under its ID', async () => {
    const paid = payment('a');
    const parent = await delegate([paid]);
    await decide(parent, 'a', 'approve');
    expect((await told(await delegateAgain(parent, [paid]))).data.counts).toMatchObject({ tasks: 1, completed: 1 });
    expect((await delegateAgain(parent, [payment('b'), payment('a')])).status).toBe('conflict');
    expect(await childrenOf(parent)).toHaveLength(1);
  });

  test('gives IDs that no caller can take, however long', async () => {
    const children = await childrenOf(await delegate([agent('a'), agent('b'.repeat(200))]));
    expect(children.map(({ id }) => reservedId(id)?.code)).toEqual(['conflict', 'conflict']);
    expect(Math.max(...children.map(({ id }) => id.length))).toBeLessThanOrEqual(limits.taskIdBytes);
  });

  test.for([
    [{}, 'takes a list'],
    [[agent('a'), null], 'child 2 is not an object'],
    [[agent('a'), agent()], 'ID of child 2'],
    [[agent('a'), agent('a')], 'Two children have the ID "a"'],
    [[agent('a', { batch: 'other' })], 'has "batch"'],
    [Array(limits.children + 1).fill(agent('a')), `may have ${limits.children} children`],
  ])('is refused whole for a mistake of the tool (%#)', async ([list, cause]) => {
    const parent = await delegate(list);
    expect(await told(parent)).toMatchObject({ status: 'failed', message: expect.stringContaining(cause) });
    expect(await childrenOf(parent)).toEqual([]);
  });

  test('loses only its bad children, and says why, even after `prune`', async () => {
    const stranger = await delegate([agent('a', { files: [pdf()] })], { subject: 'stranger' });
    const [{ files }] = await childrenOf(stranger);
    const bad = {
      'no agent "nobody"': { agent: 'nobody', goal: 'Pay.' },
      'no agent "mandate:pay"': { agent: 'mandate:pay', goal: 'Pay.' },
      'its bytes are text': { agent: 'puppet', goal: 'Pay.', files: [{ name: 'a.pdf', data: 'Hello.' }] },
      'not yours to read': { agent: 'puppet', goal: 'Pay.', files },
      'direct: true': { tool: 'hidden', args: { id: 'x' } },
      'needs the scopes': { tool: 'scoped', args: { id: 'x' } },
      'do not fit': { tool: 'pay', args: {} },
    };
    const parent = await delegate([
      payment('good'),
      ...Object.values(bad).map((each, id) => ({ id: `${id}`, ...each })),
    ]);
    await decide(parent, 'good', 'approve');
    await prune(sql, 0);
    await worker.run(parent);
    const { data } = await told(parent);
    expect(data.notDone.map(({ reason }) => reason)).toEqual(
      Object.keys(bad).map((why) => expect.stringContaining(why)),
    );
    expect(data.done).toMatchObject([{ id: 'good' }]);
    expect(await eventsOf({ taskId: idOf(parent, 0) }, 'task.failed')).toHaveLength(1);
    expect((await ask('listTasks', { parent: parent.taskId })).items).toHaveLength(8);
  });

  test('may come from neither a child nor a preview', async () => {
    const parent = await delegate([{ id: 'a', tool: 'split', args: listOf([agent('b')]) }]);
    expect((await told(await dispatch(parent, 'a'))).message).toContain('a child has no children');
    expect((await told(await worker.start({ id: 'x' }, { tool: 'sly' }))).message).toContain(
      'only a read may delegate',
    );
  });
});

describe("a child's payment", () => {
  test('passes the gate, reaches the inbox, and cannot be signed by whoever started the parent', async () => {
    const parent = await delegate([payment('a'), payment('b')]);
    const [{ request }] = [await dispatch(parent, 'a'), await dispatch(parent, 'b')];
    expect(await worker.sign(request, 'approve', { by: clerk })).toMatchObject({ counted: false });
    const { items } = await ask('listRequests', { parent: parent.taskId });
    expect(items).toMatchObject(Array(2).fill({ parent: parent.taskId, batch: parent.taskId, requester: 'clerk' }));
    expect(await statusOf(parent)).toMatchObject({ status: 'waiting', children: { tasks: 2, asking: 2 } });
    expect((await statusOf(request)).parent).toBe(parent.taskId);
  });

  test('is not taken for finished while it waits, and comes first in the result if it was not made', async () => {
    const parent = await delegate([payment('paid'), agent('rejected')]);
    await decide(parent, 'paid', 'approve');
    const call = await worker.proposeIn({ taskId: idOf(parent, 'rejected') }, { id: randomUUID() });
    const { request } = await worker.run(call);
    expect((await worker.run(parent)).status).toBe('children');
    await worker.sign(request, 'reject');
    await worker.run(call);
    await worker.complete(call);
    await worker.run(parent);
    const { data } = await told(parent);
    expect(Object.keys(data)).toEqual(['counts', 'notDone', 'done']);
    expect(data.counts).toMatchObject({ tasks: 2, completed: 2, notDone: 1 });
    expect(data.notDone).toMatchObject([{ id: 'rejected', calls: [{ status: 'rejected' }], output: 'Done.' }]);
    const { items } = await ask('listTasks', { parent: parent.taskId });
    expect(items.filter(({ notDone }) => notDone)).toMatchObject([{ taskId: call.taskId, status: 'completed' }]);
    expect((await readTaskRecord(database, parent.taskId)).task.children).toContain(call.taskId);
    expect((await readTaskRecord(database, call.taskId)).task.parent).toBe(parent.taskId);
  });

  test.for([
    ['cancelled', ({ taskId }) => cancel(database, taskId, CANCELLED)],
    ['revoked', ({ tenant }) => revoke(database, tenant, 'clerk')],
    ['cancelled in Temporal', ({ taskId }) => news.set(taskId, 'cancelled')],
    ['terminated', ({ taskId }) => news.set(taskId, 'closed')],
  ])('is not sent, though signed, once its parent is %s', async ([, stop]) => {
    const [tenant, signed] = [newTenant(), payment('a')];
    const parent = await delegate([signed, agent('unstarted')], { tenant });
    await worker.sign((await dispatch(parent, 'a')).request);
    await stop({ ...parent, tenant });
    expect((await dispatch(parent, 'a')).status).toBe('stopped');
    expect(bank).not.toContain(signed.args.id);
    expect((await childrenOf(parent)).map(({ stop }) => stop !== null)).toEqual([true, true]);
  });

  test('is listed as left by an undo of its parent', async () => {
    const parent = await delegate([payment('a')]);
    const { key } = await decide(parent, 'a', 'approve');
    await worker.run(parent);
    await worker.complete(parent);
    await requestUndo(database, parent.taskId, 'The wrong mailbox.', { subject: 'cfo', verified: true });
    await advanceUndos(worker.services);
    expect(await eventsOf(parent, 'undo.completed')).toMatchObject([{ left: [{ key }] }]);
  });
});

describe('a parent', () => {
  test('that is stopped while its tool runs gets no children', async () => {
    const call = await worker.propose(
      listOf(() => cancel(database, call.taskId, CANCELLED).then(() => [agent('a')])),
      { tool: 'split' },
    );
    expect((await worker.run(call)).status).toBe('stopped');
    expect(await childrenOf(call)).toEqual([]);
  });

  test('stops the children of a delegation that its stop has waited for', async () => {
    const call = await worker.propose(listOf([agent('a')]), { tool: 'split', batch: 'raced' });
    const waiting = (count) =>
      eventually(async () => {
        const rows =
          await sql`select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`;
        return rows.length === count;
      });
    const begun = [];
    await database.transaction(async (inside) => {
      await inside`select from batches where batch = 'raced' for update`;
      begun.push(worker.run(call));
      await waiting(1);
      begun.push(stopTask(sql, call.taskId, CANCELLED));
      await waiting(2);
    });
    await Promise.all(begun);
    expect(await childrenOf(call)).toMatchObject([{ stop: { code: 'cancelled' } }]);
  });

  test('that `recover` enters after its child is not said to have paid nothing', async () => {
    const parent = {
      taskId: `acme/${randomUUID()}`,
      tenant: 'acme',
      subject: 'clerk',
      agent: 'puppet',
      fingerprint: '',
    };
    await enterTaskStop(database, { ...parent, taskId: idOf(parent, 'a'), parent: parent.taskId }, FORGOTTEN);
    await enterTaskStop(database, parent, CANCELLED);
    const status = await statusOf(parent);
    expect([status.children?.tasks, paidNothing(status)]).toEqual([1, false]);
  });

  test('that is cancelled ends after its children', async () => {
    const parent = await delegate([payment('a')]);
    const end = async (taskId) => (await finish(worker.services)({ taskId, stop: CANCELLED })).status;
    expect([await end(parent.taskId), await end(idOf(parent, 'a'))]).toEqual(['unfinished', 'ended']);
    await worker.run(parent);
    expect(await end(parent.taskId)).toBe('ended');
  });

  test('has a few children at work at once, and neither it nor the rest count as stalled', async () => {
    const parent = await delegate(['a', 'b', 'c', 'd'].map((id) => agent(id)));
    const due = async () =>
      (await childrenToStart(sql, 2, 1000)).flatMap(({ id }) => (id.startsWith(parent.taskId) ? id.at(-1) : []));
    expect(await due()).toEqual(['a', 'b']);
    await pass('2 days');
    await reportStalls(database, 60_000, 1000);
    for (const task of [parent, { taskId: idOf(parent, 'a') }])
      expect(await eventsOf(task, 'task.stalled')).toEqual([]);
    for (const id of ['a', 'b']) await markStarted(sql, idOf(parent, id), false);
    expect(await due()).toEqual([]);
    await worker.run(await worker.proposeIn({ taskId: idOf(parent, 'a') }, { id: randomUUID() }));
    expect(await due()).toEqual(['c']);
  });

  test.for([{}, { batch: 'nightly', scheduledAt: new Date() }])(
    'holds back `batch.ready` until it only waits for children that ask (%#)',
    async (more) => {
      const tenant = newTenant();
      const readies = async () => {
        await pass('1 min');
        await announceBatches(database, 1000);
        return (await sql`select from events where tenant = ${tenant} and details ->> 'type' = 'batch.ready'`).length;
      };
      const parent = await delegate([payment('a')], { tenant, ...more });
      const second = await worker.proposeIn(parent, listOf([payment('b')]), 'split');
      const asking = await dispatch(parent, 'a');
      expect(await readies()).toBe(0);
      await worker.run(second);
      expect(await readies()).toBe(0);
      await dispatch(parent, 'b');
      expect(await readies()).toBe(1);
      expect(await eventsOf(asking, 'request.opened')).toMatchObject([{ batched: true }]);
    },
  );
});
