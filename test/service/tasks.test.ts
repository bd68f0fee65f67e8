// Tasks that no worker has admitted, and what the lists say of those that one has.
import { createClient, outcome } from 'countersign';
import { describe, expect, test } from 'vitest';
import { CountersignError } from '../../protocol/errors.js';
import { findSubmission, refuseSubmission, removeSubmission } from '../../store/submissions.js';
import { openWorkbench, payTool } from '../engine/workbench.js';
import { caller, serviceOn } from './callers.js';

const { database, sql, deploy, newTenant, freeze, unfreeze, now } = await openWorkbench();
const call = serviceOn(database);
const due = new Map();
const worker = await deploy({
  tools: [
    payTool([], { notBefore: ({ id }) => due.get(id) }),
    payTool([], { name: 'dollars', effect: 'write', amount: ({ eur }) => ({ value: eur, currency: 'USD' }) }),
    payTool([], {
      name: 'wire',
      effect: 'write',
      run: () => outcome.accepted({}),
      settlement: { check: () => outcome.pending(), expectWithin: '3d', wait: true },
    }),
  ],
});

/** A new tenant, and its clerk. */
function office() {
  const tenant = newTenant();
  const clerk = caller('clerk', { tenant });
  return { tenant, clerk, list: async (name, input) => (await call(clerk, name, input)).items };
}
const work = { agent: 'puppet', goal: 'Pay.', id: 'one' };
const codeOf = (promise) => promise.catch(({ code }) => code);

describe('a task that is not admitted', () => {
  test("waits for a worker, is listed, and is already its starter's alone", async () => {
    const { tenant, clerk, list } = office();
    const queued = { taskId: `${tenant}/one`, status: 'waiting', waitingFor: [{ what: 'worker' }] };
    expect([await call(clerk, 'startTask', work), await call(clerk, 'startTask', work)]).toMatchObject([
      queued,
      queued,
    ]);
    expect(await list('listTasks', { status: 'waiting' })).toMatchObject([queued]);
    expect(await codeOf(call(clerk, 'startTask', { ...work, goal: 'Another.' }))).toBe('conflict');
    for (const name of ['getTask', 'cancelTask'])
      expect(await codeOf(call({ ...clerk, subject: 'other' }, name, { id: 'one' }))).toBe('not_found');
    const undoing = call({ ...clerk, operates: true }, 'undoTask', { id: 'one', reason: 'A mistake.' });
    await expect(undoing).rejects.toMatchObject({
      code: 'refused',
      message: expect.stringContaining('nothing to undo'),
    });
  });

  test('keeps its ID if nobody has verified who started it', async () => {
    const { clerk } = office();
    await call({ ...clerk, verified: false }, 'startTask', work);
    await expect(call(clerk, 'startTask', work)).rejects.toThrow('Keep the ID');
  });

  test('is cancelled by a row that admission finds', async () => {
    const { tenant, clerk } = office();
    await call(clerk, 'startTask', work);
    await call(clerk, 'cancelTask', { id: 'one' });
    expect(await removeSubmission(sql, `${tenant}/one`)).toMatchObject({ stop: { code: 'cancelled', by: 'clerk' } });
  });

  test('reads as failed once it is refused, and leaves its ID free', async () => {
    const { tenant, clerk, list } = office();
    await call(clerk, 'startTask', work);
    const error = { code: 'refused', message: 'There is no such agent.' };
    await refuseSubmission(sql, await findSubmission(sql, `${tenant}/one`), error);
    expect(await call(clerk, 'getTask', { id: 'one' })).toMatchObject({ status: 'failed', error });
    expect(await list('listTasks', { status: 'failed' })).toMatchObject([{ error }]);
    expect(await call(clerk, 'startTask', { ...work, goal: 'Another.' })).toMatchObject({ status: 'waiting' });
  });

  test('does not run later if its caller was told that Temporal is away', async () => {
    const { tenant, clerk } = office();
    const away = serviceOn(database, () => Promise.reject(new CountersignError('unavailable', 'Away.')));
    expect(await codeOf(away(clerk, 'startTask', work))).toBe('unavailable');
    expect(await findSubmission(sql, `${tenant}/one`)).toMatchObject({ envelope: null });
  });
});

test("a client with only Temporal's address is told what to set", async () => {
  const client = createClient({ env: { TEMPORAL_ADDRESS: '127.0.0.1:1' } });
  await expect(client.pending().finally(client.close)).rejects.toMatchObject({
    code: 'invalid_config',
    message: expect.stringMatching(/COUNTERSIGN_URL.*DATABASE_URL/),
  });
});

describe('the lists', () => {
  test('give each task its amount, its payee and what it waits for', async () => {
    await sql`insert into workers values (gen_random_uuid(), '{engine}', now() + interval '1 day')`;
    const { tenant, list } = office();
    due.set('later', new Date('2999-01-01'));
    await worker.start({ id: 'unsigned', eur: '1.00', to: 'Alder' }, { tenant });
    await worker.startApproved({ id: 'later', eur: '2.00', to: 'Birch' }, { tenant });
    await worker.start({ id: 'wired', eur: '3.00' }, { tenant, tool: 'wire' });
    const two = await worker.startApproved({ id: 'one', eur: '4.00', to: 'Cedar' }, { tenant });
    await worker.run(await worker.proposeIn(two, { id: 'two', eur: '5.00', to: 'Dogwood' }));
    await worker.complete(await worker.startApproved({ id: 'done', eur: '6.00', to: 'Elm' }, { tenant }));
    await worker.propose({ id: 'running' }, { tenant });
    const lost = await worker.startApproved({ id: 'lost', eur: '7.00' }, { tenant });
    await sql`update tasks set lost_at = now() where id = ${lost.taskId}`;

    const brief = ({ status, amount, payee, waitingFor: [wait] = [] }) => [
      status,
      amount?.value,
      payee,
      wait?.hold ?? wait?.what,
    ];
    const tasks = await list('listTasks');
    expect(tasks.map(brief).reverse()).toEqual([
      ['waiting', '1.00', 'Alder', 'approval'],
      ['waiting', '2.00', 'Birch', 'not_before'],
      ['waiting', '3.00', null, 'settlement'],
      ['waiting', '9.00', null, 'approval'],
      ['completed', '6.00', 'Elm', undefined],
      ['running', undefined, null, undefined],
      ['waiting', '7.00', null, 'lost'],
    ]);
    for (const status of ['running', 'waiting', 'completed', 'failed'])
      expect(await list('listTasks', { status })).toEqual(tasks.filter((task) => task.status === status));
  });

  test.for([
    ['listTasks', 'taskId'],
    ['listRequests', 'id'],
    ['listEffects', 'key'],
    ['listEffects', 'key', { report: 'true' }],
  ])('hold each item once in the pages of %s, though all are of one instant', async ([name, id, filter]) => {
    const { tenant, clerk } = office();
    for (const number of '12345') {
      const task = await worker.start({ id: `paid ${number}` }, { tenant, tool: 'dollars' });
      await worker.run(await worker.proposeIn(task, { id: number }));
    }
    await sql`update tasks set created_at = '2026-01-01'`;
    await sql`update requests set opened_at = '2026-01-01'`;
    await sql`update effects set first_sent_at = '2026-01-01'`;
    const pages = [];
    for (let cursor; cursor !== null; ) {
      const { items, next } = await call(clerk, name, { ...filter, limit: 2, cursor });
      pages.push(items.map((item) => item[id]));
      cursor = next;
    }
    expect([pages.map(({ length }) => length), new Set(pages.flat()).size]).toEqual([[2, 2, 1], 5]);
  });

  test('narrow the ledger by each filter', async () => {
    const { tenant, list } = office();
    const { key, taskId } = await worker.startApproved({ id: 'A' }, { tenant });
    const [past, future] = ['2000-01-01T00:00:00Z', '2999-01-01T00:00:00Z'];
    const all = { task: taskId, state: 'applied', tool: 'pay', businessKey: 'pay:A', since: past, until: future };
    const others = { task: 'other', state: 'unknown', tool: 'wire', businessKey: 'pay:a', since: future, until: past };
    for (const task of [taskId, taskId.split('/')[1]])
      expect(await list('listEffects', { ...all, task })).toMatchObject([{ key }]);
    for (const [name, value] of Object.entries(others))
      expect(await list('listEffects', { ...all, [name]: value }), name).toEqual([]);
  });
});

describe('upcoming', () => {
  const sums = async (clerk, input) => (await call(clerk, 'getUpcoming', input)).days.map(Object.values);

  test('adds up what is signed and what is not, by day and currency, in a time zone', async () => {
    const { tenant, clerk } = office();
    for (const id of ['a', 'b', 'c', 'no']) due.set(id, new Date('2999-01-01T20:00:00Z'));
    await worker.startApproved({ id: 'a', eur: '0.10' }, { tenant, batch: 'rent' });
    await worker.startApproved({ id: 'b', eur: '90071992547409.93' }, { tenant });
    await worker.start({ id: 'c', eur: '3.00' }, { tenant });
    await worker.start({ id: 'today', eur: '4.00' }, { tenant });
    // None of these three will take any money.
    await worker.startApproved({ id: 'paid' }, { tenant });
    await worker.sign(await worker.start({ id: 'no' }, { tenant }), 'reject');
    await call(clerk, 'cancelTask', { id: (await worker.start({ id: 'off' }, { tenant })).taskId.split('/')[1] });
    await freeze({ tenant });
    await worker.start({ id: 'frozen', eur: '5.00' }, { tenant, tool: 'dollars' });
    await unfreeze();

    const today = (await now()).toISOString().slice(0, 10);
    expect(await sums(clerk)).toEqual([
      [today, 'EUR', '0.00', '4.00'],
      [today, 'USD', '5.00', '0.00'],
      ['2999-01-01', 'EUR', '90071992547410.03', '3.00'],
    ]);
    for (const timeZone of ['Asia/Kolkata', 'Asia/Calcutta'])
      expect(await sums(clerk, { batch: 'rent', timeZone })).toEqual([['2999-01-02', 'EUR', '0.10', '0.00']]);
    expect(await codeOf(sums(clerk, { timeZone: 'Berlin' }))).toBe('invalid_input');
    expect((await call(clerk, 'getUpcoming', { batch: 'rent', payments: 'true' })).days[0].payments).toMatchObject([
      { businessKey: 'pay:a', signed: true, waitsFor: 'not_before' },
    ]);
  });

  test('counts an invoice once, however many calls ask to pay it', async () => {
    const { tenant, clerk } = office();
    due.set('twice', new Date('2999-01-01'));
    const propose = (id) => worker.start({ id }, { tenant });
    const [, second] = [await propose('twice'), await propose('twice')];
    expect(await sums(clerk)).toEqual([['2999-01-01', 'EUR', '0.00', '100.00']]);
    await worker.sign(second);
    await worker.run(second);
    await propose('twice');
    await propose('paid meanwhile');
    await worker.startApproved({ id: 'paid meanwhile' }, { tenant });
    expect(await sums(clerk)).toEqual([['2999-01-01', 'EUR', '100.00', '0.00']]);
  });
});
