import { outcome, z } from 'countersign';
import { beforeEach, describe, expect, test } from 'vitest';
import { requestRelease } from '../../engine/requests/release.js';
import { dueChecks, requestCheck } from '../../engine/settlement/check.js';
import { endTerminated } from '../../store/ending.js';
import { prune } from '../../store/pruning.js';
import { reportStalls } from '../../store/sweeping.js';
import { findWatch, reportOverdue } from '../../store/watches.js';
import { lost, noting, openWorkbench, payTool } from './workbench.js';

const workbench = await openWorkbench();
const { database, sql, deploy, pass, now, told, eventsOf, requestsOf, newTenant } = workbench;
let bank;
let tenant;
let says;
let asked;
beforeEach(async () => {
  [bank, tenant, says, asked] = [[], newTenant(), outcome.pending, []];
  await sql`delete from watches`;
});

function check(args, ctx) {
  asked.push({ args, ...ctx });
  return says();
}
const slow = (settlement, more, config) =>
  deploy({
    tools: [
      payTool(bank, {
        effect: 'write',
        run: noting(bank, () => outcome.accepted({ id: 'tr_1' })),
        settlement: { check, ...settlement },
        ...more,
      }),
    ],
    ...config,
  });
const pay = (worker, args, more) => worker.start({ id: 'A', ...args }, { tenant, ...more });
const ledger = async ({ key }) =>
  Object.values((await sql`select state, settlement from effects where key = ${key}`)[0]);
async function checkAfter(span, worker, call, answer = says) {
  says = answer;
  await pass(span);
  return worker.check(call);
}
const comesBack = () => outcome.returned('Account closed.');
const overdue = async (call) => {
  await reportOverdue(database, 900_000, 100);
  return (await eventsOf(call, 'effect.overdue')).map(({ reason }) => reason);
};

describe('an accepted effect', () => {
  test('is applied at once, and holds its business key and its limit', async () => {
    const worker = await slow({}, {}, { limits: [{ currency: 'EUR', max: '150.00', per: '24h' }] });
    const call = await pay(worker);
    expect(call.effect).toMatchObject({ status: 'applied', settlement: 'pending' });
    expect(await told(call)).toEqual({ status: 'ok', data: { id: 'tr_1' }, settlement: 'pending' });
    expect((await pay(worker)).effect).toMatchObject({ status: 'replayed', settlement: 'pending' });
    expect([(await pay(worker, { id: 'B' })).status, bank]).toEqual(['limit_exceeded', ['A']]);
  });

  test('is checked with its result and reference, after `prune` too, until it settles', async () => {
    const worker = await slow();
    const call = await pay(worker, {}, { input: { run: 7 } });
    await worker.complete(call);
    await pass('1 min');
    await prune(sql, 1);
    expect([await worker.check(call), await worker.check(call)]).toEqual(['pending', 'skipped']);
    expect(asked).toMatchObject([{ result: { id: 'tr_1' }, reference: call.key.slice(0, 32), input: { run: 7 } }]);
    await checkAfter('1 h', worker, call, outcome.ok);
    expect([await ledger(call), await findWatch(sql, call.key)]).toEqual([['applied', 'settled'], undefined]);
    expect(await eventsOf(call, 'effect.settled')).toMatchObject([{ businessKey: 'pay:A' }]);
  });

  test('is checked ever more seldom, and once more when `watchFor` ends', async () => {
    const worker = await slow({ watchFor: '9d' });
    const call = await pay(worker);
    const pauses = [];
    says = outcome.ok;
    for (let watch = await findWatch(sql, call.key); watch; watch = await findWatch(sql, call.key)) {
      pauses.push(Math.max(watch.dueAt - (await now()), 0) + 1);
      await checkAfter(`${pauses.at(-1)} ms`, worker, call);
    }
    const days = pauses.map((ms) => ms / 86_400_000);
    expect(days.reduce((sum, each) => sum + each)).toBeCloseTo(9, 1);
    expect([Math.max(...days) <= 1.001, days.length < 50]).toEqual([true, true]);
  });

  test.each([
    ['a lookup', { recovery: { lookup: () => outcome.ok({ id: 'found' }) } }, { id: 'found' }],
    ['a person', {}, null],
  ])('that %s finds starts as pending', async (_, more, result) => {
    const worker = await slow({}, { run: lost, ...more });
    const call = await pay(worker);
    await pass('1 min');
    if ((await worker.run(call)).request) await worker.sign(call, 'applied');
    expect([await checkAfter('1 min', worker, call), asked[0].result]).toEqual(['pending', result]);
  });

  test('that `run` calls ok has settled, and is still watched', async () => {
    const worker = await slow({ watchFor: '1d' }, { run: () => outcome.ok() });
    const call = await pay(worker);
    expect([call.effect.settlement, await checkAfter('1 h', worker, call, comesBack)]).toEqual(['settled', 'returned']);
  });

  test("is checked on its tool's queue alone, and under a freeze", async () => {
    const call = await pay(await slow());
    const loop = await slow({}, { queue: 'bank' });
    await workbench.freeze({ tenant });
    expect(await checkAfter('1 min', loop, call)).toBe('skipped');
    expect(await dueChecks(loop.services, 9)).toMatchObject([{ queue: 'engine.bank', watches: [{ key: call.key }] }]);
    const onQueue = await slow({}, { queue: 'bank' }, { host: { queue: () => 'engine.bank' } });
    expect(await onQueue.check(call)).toBe('pending');
  });
});

describe('a return', () => {
  test.each([
    ['a business key', {}],
    ['a repeatable call', { businessKey: undefined, repeatable: true }],
  ])('frees %s, and paying again takes a signature', async (_, more) => {
    const worker = await slow({}, more);
    const call = await pay(worker);
    await checkAfter('1 min', worker, call, comesBack);
    expect(await ledger(call)).toEqual(['released', 'returned']);
    expect(await eventsOf(call, 'effect.returned')).toMatchObject([{ reason: 'Account closed.' }]);
    const again = await pay(worker);
    expect(again.request).toMatchObject({
      policy: { approve: [{ role: 'operator' }] },
      warnings: [expect.stringContaining('Account closed.')],
    });
    await worker.sign(again);
    expect([(await worker.run(again)).status, bank]).toEqual(['ok', ['A', 'A']]);
  });

  test.each([outcome.notApplied, () => outcome.failed('Unknown.'), () => 'returned', lost])(
    'is not read into %s',
    async (answer) => {
      const worker = await slow();
      const call = await pay(worker);
      expect([await checkAfter('1 min', worker, call, answer), await ledger(call)]).toEqual([
        'failed',
        ['applied', 'pending'],
      ]);
    },
  );

  test('after `watchFor` is found by a hint, and closes an open release', async () => {
    const worker = await slow();
    const call = await pay(worker);
    await checkAfter('1 min', worker, call, outcome.ok);
    await requestRelease(database, call.taskId, call.key, 'It came back.', { subject: 'treasurer', verified: true });
    expect(await checkAfter('90 days', worker, call, comesBack)).toBe('skipped');
    await requestCheck(database, call.key);
    expect([await worker.check(call), (await requestsOf(call))[0].outcome]).toEqual(['returned', 'void']);
  });

  test.each([outcome.rateLimited, outcome.pending])(
    'is not missed when its hint gets no answer: %#',
    async (silent) => {
      const worker = await slow();
      const call = await pay(worker);
      await checkAfter('2 s', worker, call, outcome.ok);
      await requestCheck(database, call.key);
      await checkAfter('1 s', worker, call, silent);
      await checkAfter('1 day', worker, call, comesBack);
      expect(await ledger(call)).toEqual(['released', 'returned']);
    },
  );

  test('is not missed when its hint comes during a check', async () => {
    const worker = await slow();
    const call = await pay(worker);
    await checkAfter('1 min', worker, call, () => requestCheck(database, call.key).then(outcome.ok));
    says = comesBack;
    expect(await worker.check(call)).toBe('returned');
  });
});

describe('with `wait`', () => {
  const nudged = async ({ taskId }) => (await sql`select from nudges where task_id = ${taskId}`).length;

  test.each([
    [() => outcome.ok({ booked: true }), { status: 'ok', data: { booked: true }, settlement: 'settled' }],
    [comesBack, { status: 'failed', message: expect.stringContaining('Account closed.'), settlement: 'returned' }],
  ])('the call and its replay read the end, and are no stall meanwhile', async (answer, result) => {
    const worker = await slow({ wait: true });
    const calls = [await pay(worker), await pay(worker)];
    expect(calls).toMatchObject([{ status: 'settlement' }, { status: 'settlement' }]);
    await pass('1 day');
    await reportStalls(database, 60_000, 1000);
    await checkAfter('1 min', worker, calls[0], answer);
    for (const call of calls) {
      await worker.run(call);
      expect([await nudged(call), await eventsOf(call, 'task.stalled')]).toEqual([1, []]);
      expect(await told(call)).toMatchObject(result);
    }
    expect(bank).toEqual(['A']);
  });

  test('a task that ends meanwhile leaves its effect applied and watched', async () => {
    const worker = await slow({ wait: true });
    const call = await pay(worker);
    await endTerminated(database, call.taskId);
    expect(await told(call)).toMatchObject({ status: 'ok', settlement: 'pending' });
    expect(await checkAfter('1 min', worker, call, outcome.ok)).toBe('settled');
  });
});

describe('`effect.overdue`', () => {
  test('is raised once after `expectWithin`, and the checks go on', async () => {
    const worker = await slow({ expectWithin: '1h' });
    const call = await pay(worker);
    await checkAfter('50 min', worker, call);
    expect(await overdue(call)).toEqual([]);
    await checkAfter('11 min', worker, call);
    await overdue(call);
    expect(await overdue(call)).toEqual([expect.stringContaining('still pending')]);
    expect(await checkAfter('1 day', worker, call, outcome.ok)).toBe('settled');
  });

  test.each([
    ['keeps throwing', () => slow({ check: lost }), '504'],
    ['has lost its tool', () => deploy({ tools: [] }), 'no tool pay'],
    ['would read other arguments', () => slow({}, { input: z.object({ id: z.number() }) }), 'has changed'],
  ])('is raised for a check that %s', async (_, change, reason) => {
    const call = await pay(await slow());
    const worker = await change();
    await checkAfter('1 min', worker, call);
    expect(await overdue(call)).toEqual([]);
    await checkAfter('16 min', worker, call);
    expect([await overdue(call), asked]).toEqual([[expect.stringContaining(reason)], []]);
  });

  test('is raised for a late payment, though an outage raised it before', async () => {
    const worker = await slow();
    const call = await pay(worker);
    await checkAfter('2 s', worker, call, lost);
    await checkAfter('16 min', worker, call);
    await overdue(call);
    await checkAfter('1 hour', worker, call, outcome.pending);
    await checkAfter('3 days', worker, call);
    expect(await overdue(call)).toEqual([expect.stringContaining('504'), expect.stringContaining('still pending')]);
  });

  test('is raised for a hint that no worker takes', async () => {
    const worker = await slow();
    const call = await pay(worker);
    await checkAfter('2 s', worker, call, outcome.ok);
    await requestCheck(database, call.key);
    expect(await overdue(call)).toEqual([]);
    await pass('16 min');
    expect(await overdue(call)).toEqual([expect.stringContaining('no worker')]);
  });

  test('is raised for a check that no worker takes', async () => {
    const call = await pay(await slow());
    await pass('16 min');
    expect(await overdue(call)).toEqual([expect.stringContaining('no worker')]);
  });
});

test('a check runs under a changed tool that still reads the same arguments', async () => {
  const call = await pay(await slow());
  const input = z.object({ id: z.string(), eur: z.string().default('100.00'), memo: z.string().optional() });
  expect(await checkAfter('1 min', await slow({}, { input }), call)).toBe('pending');
});
