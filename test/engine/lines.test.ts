// Where a run's lines meet edits, doubts and restores. test/tasks/runs.test.ts has what needs a workflow.

import { outcome } from 'countersign';
import { expect, test, vi } from 'vitest';
import { takeStep } from '../../engine/calls/run.js';
import { advanceLines } from '../../engine/runs/advance.js';
import { CANCELLED, FORGOTTEN, TERMINATED } from '../../protocol/task.js';
import { loadCallRows } from '../../store/call-rows.js';
import { cancel, endTerminated } from '../../store/ending.js';
import { enterTaskStop } from '../../store/forgotten.js';
import { prune } from '../../store/pruning.js';
import { closeRequest } from '../../store/requests.js';
import {
  addLines,
  addRun,
  findRun,
  linesNumbered,
  markTallied,
  openRuns,
  parkLines,
  wakeAllLines,
} from '../../store/runs.js';
import { addSubmission, findSubmission, refuseSubmission } from '../../store/submissions.js';
import { findTask, stopTask, withTask } from '../../store/tasks.js';
import { moveOut } from '../../workers/wakers.js';
import { lost, openWorkbench, payTool, second } from './workbench.js';

const { database, sql, deploy, newTenant, eventsOf } = await openWorkbench();
const worker = await deploy({ tools: [payTool([], { editable: ['eur'], run: lost })] });

const nudgesOf = async ({ taskId }) =>
  (await sql`select what from nudges where task_id = ${taskId}`).map(({ what }) => what);

test.each([
  ['knows of', 'edited'],
  ['has forgotten', null],
])('a cancelled line that %s an edit in doubt gets a workflow of its own', async (_, status) => {
  const tenant = newTenant();
  const line = await worker.start({ id: 'A' }, { tenant });
  const { taskId } = line;
  await worker.sign(line.request, 'edit', { set: { eur: '50.00' }, by: second });
  const edit = { taskId, key: (await worker.run(line)).next.key };
  await worker.sign(edit);
  expect((await worker.run(edit)).request.kind).toBe('unknown_outcome');

  const run = `run:${tenant}/march`;
  await addRun(sql, { id: run, tenant, batch: 'march', taskQueue: 'engine', size: 1 });
  await addLines(sql, run, [{ taskId, number: 1, tool: 'pay', key: line.key }]);
  await sql`update tasks set run = ${run} where id = ${taskId}`;
  await sql`update calls set status = ${status} where key = ${line.key}`;
  await stopTask(sql, taskId, CANCELLED);
  await advanceLines(worker.services)({ run, tool: 'pay', numbers: [1] });
  expect(await nudgesOf(line)).toContain('leave');
});

test.each(['runs', 'has ended'])(
  'each workflow that may wait for a doubt hears it close, when its task %s',
  async (state) => {
    const call = await worker.startApproved({ id: 'A' }, { tenant: newTenant() });
    expect(call.request.kind).toBe('unknown_outcome');
    if (state === 'has ended') await endTerminated(database, call.taskId, TERMINATED);
    await sql`delete from nudges where task_id = ${call.taskId}`;
    await withTask(database, call.taskId, (locked) => closeRequest(locked, call.key, { outcome: 'applied' }));
    expect(await nudgesOf(call)).toEqual(['recheck']);
  },
);

test('a forgotten line that is still queued stays in its batch', async () => {
  const tenant = newTenant();
  const facts = { tenant, subject: 'clerk', agent: 'call:pay', fingerprint: '' };
  const taskId = `${tenant}/line`;
  await addSubmission(database, { ...facts, id: taskId, batch: 'march', taskQueue: 'engine', envelope: null });
  await enterTaskStop(database, { ...facts, taskId }, FORGOTTEN);
  expect(await findTask(sql, taskId)).toMatchObject({ state: 'failed', batch: 'march' });
  expect(await findSubmission(sql, taskId)).toBeUndefined();
});

test('a run that was seen to end stays open if a failover has since given it a line back', async () => {
  const tenant = newTenant();
  const line = await worker.start({ id: 'A' }, { tenant });
  const [run, empty] = [`run:${tenant}/march`, `run:${tenant}/april`];
  for (const id of [run, empty]) await addRun(sql, { id, tenant, batch: 'march', taskQueue: 'engine', size: 1 });
  await addLines(sql, run, [{ taskId: line.taskId, number: 1, tool: 'pay', key: line.key }]);
  for (const id of [run, empty]) await markTallied(sql, id, true);
  expect((await openRuns(sql)).filter((id) => id.includes(tenant))).toEqual([run]);
});

test('a worker that read a line before a failover does not park it after `recover` has woken it', async () => {
  const tenant = newTenant();
  const { taskId, key } = await worker.propose({ id: 'A' }, { tenant });
  const run = `run:${tenant}/march`;
  await addLines(sql, run, [{ taskId, number: 1, tool: 'pay', key }]);
  await wakeAllLines(sql, run);
  const [read] = await linesNumbered(sql, run, [1]);
  await sql`update run_lines set wakes = default where run = ${run}`;
  await wakeAllLines(sql, run);
  await parkLines(sql, run, [{ ...read, afterMs: null }]);
  expect(await linesNumbered(sql, run, [1])).toHaveLength(1);
});

test.each([
  ['the same work', '', CANCELLED],
  ['no other work', 'mended', null],
])('a cancellation from before a refusal stops %s under its ID', async (_, fingerprint, stop) => {
  const tenant = newTenant();
  const facts = { tenant, subject: 'clerk', agent: 'call:pay', fingerprint: '', batch: null, taskQueue: 'engine' };
  const queued = { ...facts, id: `${tenant}/line`, envelope: 'sealed', createdAt: new Date(0) };
  await addSubmission(database, queued);
  await cancel(database, queued.id, CANCELLED);
  await refuseSubmission(sql, queued, { code: 'refused', message: 'The token has expired.' });
  await prune(sql, 3_600_000);
  expect(await addSubmission(database, { ...queued, fingerprint })).toBe(true);
  expect(await findSubmission(sql, queued.id)).toMatchObject({ error: null, stop });
});

test('a call does not read its payment as reversed because a failover has put that back in doubt', async () => {
  const call = await worker.startApproved({ id: 'A' }, { tenant: newTenant() });
  const rows = await loadCallRows(sql, call.taskId, call.key);
  await takeStep({ ...rows, services: worker.services, dispatchedAt: rows.now }, { name: 'landed' });
  expect((await loadCallRows(sql, call.taskId, call.key)).call.status).toBeNull();
});

test.each([
  ['a rate limit', () => outcome.rateLimited()],
  ['refused credentials', () => outcome.authError('The key has expired.')],
])('people hear of a send that meets %s after its task was terminated', async (_, answer) => {
  const run = (_, { taskId }) => endTerminated(database, taskId).then(answer);
  const doomed = await deploy({ tools: [payTool([], { effect: 'write', run })] });
  const call = await doomed.start({ id: 'A' }, { tenant: newTenant() });
  expect(await eventsOf(call, 'effect.not_done')).toMatchObject([{ status: 'cancelled' }]);
});

test.each([
  ['since its run began', 1, 0],
  ['before its run began', -1, 1],
])('a leaving line gets a workflow unless its own is newer than its run: terminated %s', async (_, hours, starts) => {
  const tenant = newTenant();
  const { taskId } = await worker.startApproved({ id: 'A' }, { tenant });
  const run = `run:${tenant}/march`;
  await addRun(sql, { id: run, tenant, batch: 'march', taskQueue: 'engine', size: 1 });
  await sql`update tasks set run = ${run} where id = ${taskId}`;
  const startTime = new Date((await findRun(sql, run)).createdAt.getTime() + hours * 3_600_000);
  const described = (id) => ({ status: { name: id === run ? 'RUNNING' : 'TERMINATED' }, startTime, raw: {} });
  const start = vi.fn(async () => ({}));
  const temporal = { workflow: { start, getHandle: (id) => ({ describe: async () => described(id) }) } };
  await moveOut(worker.services, temporal, await findTask(sql, taskId));
  expect([start.mock.calls.length, (await findTask(sql, taskId)).run]).toEqual([starts, null]);
});
