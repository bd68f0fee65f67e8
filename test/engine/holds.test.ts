import { outcome } from 'countersign';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { reviewHeldCalls } from '../../engine/gate/review.js';
import { judgeDecisions } from '../../engine/requests/judge.js';
import { revoke } from '../../store/ending.js';
import { dueNudges } from '../../store/nudges.js';
import { reportStalls } from '../../store/sweeping.js';
import { lost, noting, openWorkbench, payTool, second } from './workbench.js';

const workbench = await openWorkbench();
const { database, sql, deploy, pass, now, told, eventsOf, newTenant, unfreeze } = workbench;
let bank;
let tenant;
beforeEach(() => {
  [bank, tenant] = [[], newTenant()];
});

const ungated = (more, config) => deploy({ tools: [payTool(bank, { effect: 'write', ...more })], ...config });
const gated = (more, config) => deploy({ tools: [payTool(bank, more)], ...config });
const freeze = (scope) => workbench.freeze({ tenant, ...scope });
afterEach(unfreeze);

describe('a freeze', () => {
  test('holds a call after its signature, says so once, and is no stall', async () => {
    const worker = await gated();
    const { id } = await freeze();
    const call = await worker.startApproved({ id: 'A' }, { tenant });
    expect(call).toMatchObject({ hold: 'frozen', detail: expect.stringContaining(id), approved: { kind: 'approval' } });
    await worker.run(call);
    await pass('1 day');
    await reportStalls(database, 60_000, 1000);
    expect(await eventsOf(call, 'task.stalled')).toEqual([]);
    expect(await eventsOf(call, 'effect.held')).toMatchObject([{ hold: 'frozen', amount: { value: '100.00' } }]);
    expect([await worker.woken(call), bank]).toEqual([[], []]);

    await unfreeze();
    expect([await worker.woken(call), await worker.woken(call)]).toEqual([[call], []]);
    await pass('6 min');
    expect(await worker.woken(call), 'its signal may have been lost').toEqual([call]);
    expect(await worker.run(call)).toMatchObject({ status: 'ok' });
  });

  test.each([
    [{ tenant: null }, true],
    [{ tenant: 'another' }, false],
    [{ tool: 'p*' }, true],
    [{ tool: 'p_y' }, false],
    [{ tool: 'pa' }, false],
  ])('of %j holds the call: %s', async (scope, held) => {
    await freeze(scope);
    expect((await (await ungated()).start({ id: 'A' }, { tenant })).hold === 'frozen').toBe(held);
  });

  test('lists the sends in flight', async () => {
    let listed;
    const run = async () => {
      listed = (await freeze()).inFlight;
      return outcome.rateLimited();
    };
    const worker = await ungated({ run });
    const call = await worker.start({ id: 'A' }, { tenant });
    expect(listed).toMatchObject([{ key: call.key }]);
  });

  test('holds a resend without using up `pollFor`, and the lookup is repeated afterwards', async () => {
    let run = lost;
    const lookups = [];
    const recovery = { lookup: noting(lookups, outcome.notApplied) };
    const worker = await ungated({ recovery, pollFor: '1h', run: () => run() });
    const call = await worker.start({ id: 'A' }, { tenant });
    await freeze();
    await pass('10 min');
    expect(await worker.run(call)).toMatchObject({ hold: 'frozen', effect: { status: 'unknown' } });
    await pass('5 h');
    await unfreeze();
    [lookups.length, run] = [0, outcome.ok];
    expect([await worker.woken(call), (await worker.run(call)).status, lookups]).toEqual([[call], 'ok', ['A']]);
  });

  test("does not stretch the provider's key window", async () => {
    const worker = await ungated({ recovery: { resendWithin: '1h' }, run: noting(bank, lost) });
    const call = await worker.start({ id: 'A' }, { tenant });
    await freeze();
    await pass('10 min');
    expect(await worker.run(call)).toMatchObject({ hold: 'frozen' });
    await pass('1 h');
    await unfreeze();
    expect([(await worker.run(call)).request.kind, bank]).toEqual(['unknown_outcome', ['A']]);
  });
});

describe('a held call', () => {
  test('can be rejected', async () => {
    const worker = await gated();
    await freeze();
    const call = await worker.startApproved({ id: 'A' }, { tenant });
    expect(await worker.sign(call.approved, 'reject', { by: second })).toMatchObject({ counted: true });
    await unfreeze();
    expect([(await worker.run(call)).status, bank]).toEqual(['rejected', []]);
  });

  test("is woken when its caller's grant is revoked", async () => {
    const worker = await gated();
    await freeze();
    const call = await worker.startApproved({ id: 'A' }, { tenant });
    await revoke(database, tenant, 'clerk');
    expect(await dueNudges(sql, 1000)).toContainEqual(expect.objectContaining({ taskId: call.taskId }));
    expect((await worker.run(call)).status).toBe('stopped');
  });

  test('is not slept through by a workflow that was reset to before its approval', async () => {
    const { services, start, sign } = await gated();
    const { taskId, request } = await start({ id: 'A' }, { tenant });
    await sign(request);
    expect(await judgeDecisions(services, { taskId, requestIds: [request.id] })).toEqual({ closed: [request.id] });
  });

  test('wakes at the deadline of its signatures, and asks for them again', async () => {
    const worker = await gated();
    await freeze();
    const call = await worker.startApproved({ id: 'A' }, { tenant });
    expect(call.retryAfterMs / 3_600_000).toBeCloseTo(72, 1);
    await pass('3 days');
    expect((await worker.run(call)).request.detail).toMatch(/lapsed while the call was held/);
  });

  test.each([
    ['its signer leaves', {}, { approvers: [second.entry] }],
    ['its policy tightens', { approval: { role: 'approver', quorum: 2 } }],
    ["its policy's function tightens", { approval: () => ({ role: 'cfo' }) }],
  ])('is woken when %s, and not before', async (_, more, config) => {
    const isWoken = async ({ services }) => {
      await reviewHeldCalls(services, true);
      return (await dueNudges(sql, 1000)).some(({ taskId }) => taskId === call.taskId);
    };
    await freeze();
    const call = await (await gated()).startApproved({ id: 'A' }, { tenant });
    const worker = await gated(more, config);
    expect([await isWoken(await gated()), await isWoken(worker)]).toEqual([false, true]);
    expect((await worker.run(call)).request.detail).toMatch(/no longer meet/);
  });
});

describe('a due date', () => {
  const inDays = async (days) => new Date((await now()).getTime() + days * 86_400_000);

  test('is shown at once, outlasts `expiresIn`, and is not brought forward by a deploy', async () => {
    const due = await inDays(30);
    const worker = await gated({ notBefore: () => due });
    const call = await worker.start({ id: 'A' }, { tenant });
    expect(call.request).toMatchObject({
      dueAt: due.toISOString(),
      detail: expect.stringContaining(due.toISOString()),
    });
    expect(Date.parse(call.request.deadline) - due).toBe(3 * 86_400_000);
    await worker.sign(call);
    expect(await (await gated()).run(call)).toMatchObject({ hold: 'not_before', until: due.toISOString() });
    await pass('30 days');
    expect(await worker.run(call)).toMatchObject({ status: 'ok' });
  });

  test('is asked for again before the claim, as a cut-off needs', async () => {
    let due = await inDays(1);
    const worker = await ungated({ notBefore: () => due });
    const call = await worker.start({ id: 'A' }, { tenant });
    await pass('1 day');
    due = await inDays(1);
    expect(await worker.run(call)).toMatchObject({ hold: 'not_before', until: due.toISOString() });
  });

  test.each([lost, () => '2030-01-01', () => new Date('soon'), () => null])(
    'from %s refuses the call',
    async (notBefore) => {
      const call = await (await ungated({ notBefore })).start({ id: 'A' }, { tenant });
      expect([await told(call), bank]).toEqual([
        { status: 'failed', message: expect.stringContaining('notBefore') },
        [],
      ]);
    },
  );
});

describe('when its start races with claims on two workers,', () => {
  const race = async (tool, config, count, meanwhile = () => {}) => {
    const workers = [await ungated(tool, config), await ungated(tool, config)];
    const calls = await Promise.all(
      Array.from({ length: count }, (_, id) => workers[0].propose({ id: `${id}` }, { tenant })),
    );
    const reports = Promise.all(calls.map((call, index) => workers[index % 2].run(call)));
    return [await meanwhile(), await reports];
  };

  test('nothing is claimed after a freeze has returned', async () => {
    const firstSend = {};
    firstSend.promise = new Promise((resolve) => Object.assign(firstSend, { resolve }));
    const claims = async () => (await sql`select key from effects where tenant = ${tenant}`).length;
    const run = () => outcome.ok(firstSend.resolve());
    const [claimed, reports] = await race({ run }, {}, 30, () => firstSend.promise.then(() => freeze()).then(claims));
    expect([await claims(), reports.filter(({ hold }) => hold === 'frozen').length]).toEqual([claimed, 30 - claimed]);
  });

  test('a limit that waits is filled and not overshot', async () => {
    const [, reports] = await race(
      {},
      { limits: [{ currency: 'EUR', max: '350.00', per: '24h', whenExceeded: 'wait' }] },
      12,
    );
    expect([bank.length, reports.filter(({ hold }) => hold === 'limit').length]).toEqual([3, 9]);
  });

  test('a cut-off holds every call that it was given for', async () => {
    const later = new Date((await now()).getTime() + 3_600_000);
    let asked = 0;
    const [, reports] = await race({ notBefore: () => (asked++ < 4 ? undefined : later) }, {}, 12);
    expect([bank.length, reports.filter(({ hold }) => hold === 'not_before').length]).toEqual([4, 8]);
  });

  test('an open breaker lets one probe through', async () => {
    const tool = { breaker: 1, run: noting(bank, lost) };
    await (await ungated(tool)).start({ id: 'first' }, { tenant });
    await pass('1 h');
    const [, reports] = await race(tool, {}, 12);
    expect([bank.length, reports.filter(({ hold }) => hold === 'breaker').length]).toEqual([2, 11]);
  });
});
