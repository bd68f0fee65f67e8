// Which task a call with no ID joins.
import { randomUUID } from 'node:crypto';
import { defineTool, outcome, z } from 'countersign';
import { afterAll, expect, test } from 'vitest';
import { endOneCall, planWork, recordOneCalls } from '../../engine/tasks/one-call.js';
import { CountersignError } from '../../protocol/errors.js';
import { directWork } from '../../protocol/work.js';
import { openDatabase } from '../../store/database.js';
import { endTerminated } from '../../store/ending.js';
import { removeSubmission } from '../../store/submissions.js';
import { markLost } from '../../store/sweeping.js';
import { addTask, findTask } from '../../store/tasks.js';
import { lost, openWorkbench, payTool, second } from '../engine/workbench.js';
import { caller, serviceOn } from './callers.js';

const { url, database, sql, deploy, pass, service } = await openWorkbench();
const otherPool = openDatabase(url);
afterAll(() => otherPool.close());
const [door, otherDoor] = [serviceOn(database), serviceOn(otherPool)];

const direct = (name, more) => payTool([], { name, direct: true, ...more });
const worker = await deploy({
  tools: [
    direct('pay', { editable: ['eur'] }),
    direct('lose', { run: lost }),
    direct('decline', { run: () => outcome.failed('The account is closed.') }),
    direct('bounce', { run: () => outcome.accepted({}), settlement: { check: () => outcome.returned('Closed.') } }),
    direct('tip', { businessKey: undefined, repeatable: true }),
    defineTool({
      name: 'split',
      description: 'Tip through a child.',
      effect: 'read',
      direct: true,
      input: z.object({ id: z.string() }),
      run: (args) => outcome.delegate([{ id: 'a', tool: 'tip', args }]),
    }),
  ],
});
const clerk = caller('clerk');
const newCall = (tool = 'pay') => ({ tool, args: { id: randomUUID(), eur: '100.00' } });

/** Makes a call, admits it as a worker would, and dispatches it once. */
async function open(asked = newCall()) {
  const { taskId, joined } = await door(clerk, 'callTool', asked);
  expect(joined).toBe(false);
  const work = directWork(asked);
  const call = await planWork(worker.services, taskId, clerk, work);
  await database.transaction(async (inside) => {
    const submission = await removeSubmission(inside, taskId);
    await addTask(inside, { ...submission, ...work, scopes: [], grantedAt: new Date(), input: null });
    await recordOneCalls(inside, [{ taskId, call }]);
  });
  const task = { taskId, key: call.key, asked };
  return { ...task, ...(await worker.run(task)) };
}

async function end(task) {
  await worker.run(task);
  await endOneCall(worker.services, task.taskId);
  return task;
}

async function decided(verdict, tool) {
  const task = await open(newCall(tool));
  await worker.sign(task, verdict);
  return end(task);
}

const joins = async ({ asked, taskId }) => (await door(clerk, 'callTool', asked)).taskId === taskId;
const cancel = ({ taskId }) => door(clerk, 'cancelTask', { id: taskId.slice('acme/'.length) });

test('retries that arrive at once at two doors make one task', async () => {
  // Several rounds, since the first also opens the pools' connections one after another.
  for (let round = 0; round < 4; round++) {
    const asked = newCall();
    const answers = await Promise.all(
      Array.from({ length: 16 }, (_, index) => (index % 2 ? door : otherDoor)(clerk, 'callTool', asked)),
    );
    expect(new Set(answers.map(({ taskId }) => taskId)).size).toBe(1);
    expect(answers.filter(({ joined }) => !joined)).toHaveLength(1);
  }
});

test('only the same caller, tool and arguments join, in any order of keys', async () => {
  const { asked, taskId } = await open();
  const { id, eur } = asked.args;
  const idOf = async (who, call) => (await door(who, 'callTool', { ...asked, ...call })).taskId;
  expect(await idOf(clerk, { args: { eur, id } })).toBe(taskId);
  const others = [
    await idOf(caller('colleague', { reads: true })),
    await idOf(caller('clerk', { tenant: 'globex' })),
    await idOf(clerk, { tool: 'lose' }),
    await idOf(clerk, { args: { id, eur: '100.01' } }),
  ];
  expect(new Set([taskId, ...others]).size).toBe(5);
});

test('a default may be spelled out or left out, also when both arrive at once', async () => {
  const [spelled, bare] = [await open(), await open({ tool: 'pay', args: { id: randomUUID() } })];
  const respelled = ({ taskId, asked }, more) => ({
    taskId,
    asked: { ...asked, args: { id: asked.args.id, ...more } },
  });
  expect(await joins(respelled(spelled))).toBe(true);
  expect(await joins(respelled(bare, { eur: '100.00' }))).toBe(true);
  expect(await joins(respelled(bare, { eur: '100.01' }))).toBe(false);

  const id = randomUUID();
  const answers = await Promise.all(
    Array.from({ length: 16 }, (_, index) =>
      door(clerk, 'callTool', { tool: 'pay', args: index % 2 ? { id } : { id, eur: '100.00' } }),
    ),
  );
  expect(answers.filter(({ joined }) => !joined)).toHaveLength(1);
});

test.for(['approve', 'reject'])('a parent is joined for 24 hours after its child got %s', async (verdict) => {
  const parent = await open({ tool: 'split', args: { id: randomUUID() } });
  const [child] = await sql`select task_id, key from calls where task_id = ${`${parent.taskId}/child:a`}`;
  await worker.sign({ ...child, ...(await worker.run(child)) }, verdict);
  await end(child);
  await end(parent);
  expect(await door(clerk, 'callTool', parent.asked)).toMatchObject({ taskId: parent.taskId, status: 'completed' });
  await pass('25 h');
  expect(await joins(parent)).toBe(false);
});

test('a repeat starts the workflow again that Temporal has lost', async () => {
  const { taskId, asked } = await open();
  await markLost(database, [taskId], true);
  const temporal = { options: {}, workflow: { start: async () => ({}) } };
  await serviceOn(database, (work) => work(temporal))(clerk, 'callTool', asked);
  expect((await findTask(sql, taskId)).lostAt).toBeNull();
});

test('a paid or a rejected task is joined for 24 hours from its answer, and an open one at any age', async () => {
  const [paid, rejected, waiting] = [await open(), await open(), await open()];
  await pass('30 h');
  await worker.sign(paid);
  await worker.sign(rejected, 'reject');
  await Promise.all([paid, rejected].map(end));
  await pass('23 h 59 min');
  expect(await Promise.all([paid, rejected, waiting].map(joins))).toEqual([true, true, true]);
  await pass('2 min');
  expect(await Promise.all([paid, rejected, waiting].map(joins))).toEqual([false, false, true]);

  const replay = await door(clerk, 'callTool', paid.asked);
  await cancel(replay);
  const again = await end(await open(paid.asked));
  expect(await door(clerk, 'callTool', paid.asked)).toMatchObject({
    taskId: again.taskId,
    effects: [{ status: 'replayed' }],
  });
});

test('a task that came to nothing is not joined: cancelled while queued or open, declined or expired', async () => {
  const asked = newCall();
  const queued = { asked, ...(await door(clerk, 'callTool', asked)) };
  const [cancelled, declined, expired] = [await open(), await decided('approve', 'decline'), await open()];
  await Promise.all([queued, cancelled].map(cancel));
  expect(await Promise.all([queued, cancelled, declined].map(joins))).toEqual([false, false, false]);
  await pass('4 d');
  expect(await joins(await end(expired))).toBe(false);
});

test('a call that was withdrawn because Temporal was away is not joined', async () => {
  const asked = newCall();
  const away = serviceOn(database, () => Promise.reject(new CountersignError('unavailable', 'Away.')));
  await expect(away(clerk, 'callTool', asked)).rejects.toThrow('Away.');
  expect(await door(clerk, 'callTool', asked)).toMatchObject({ joined: false });
});

test('a doubt is joined at any age, even once its task is cancelled and has ended', async () => {
  const task = await decided('approve', 'lose');
  await cancel(task);
  await endTerminated(database, task.taskId);
  await pass('9 d');
  expect(await door(clerk, 'callTool', task.asked)).toMatchObject({
    taskId: task.taskId,
    status: 'cancelled',
    effects: [{ status: 'unknown' }],
  });
});

test('the arguments from before an edit join the edited payment', async () => {
  const task = await open();
  await worker.sign(task, 'edit', { set: { eur: '60.00' } });
  const [{ key }] = await sql`select key from calls where edits = ${task.key}`;
  await worker.sign({ key }, 'approve', { by: second });
  await end({ ...task, key });
  expect(await door(clerk, 'callTool', task.asked)).toMatchObject({
    taskId: task.taskId,
    status: 'completed',
    effects: [{ status: 'edited' }, { status: 'applied', amount: { value: '60.00' } }],
  });
});

test('a payment that came back is asked for anew with a warning, and one that people released is joined', async () => {
  const returned = await decided('approve', 'bounce');
  expect(await joins(returned)).toBe(true);
  await pass('1 h');
  await worker.check(returned);
  expect((await open(returned.asked)).request.warnings).toEqual([expect.stringContaining('came back')]);

  const released = await decided('approve');
  await worker.release(released);
  expect(await door(clerk, 'callTool', released.asked)).toMatchObject({
    joined: true,
    effects: [{ status: 'released' }],
  });
});

test('a repeatable tool, an unknown one and an unverified caller are refused, and leave no row', async () => {
  const count = async () => (await sql`select from submissions`).length;
  const before = await count();
  await expect(door(clerk, 'callTool', newCall('tip'))).rejects.toThrow('repeatable');
  await expect(door(clerk, 'callTool', newCall('absent'))).rejects.toMatchObject({ code: 'not_found' });
  await expect(service.call('callTool', newCall(), { token: 'a.b.c' })).rejects.toThrow('Only a door');
  expect(await count()).toBe(before);
});
