import { outcome } from 'countersign';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { prepare } from '../../engine/calls/run.js';
import { claimAndSend } from '../../engine/calls/send.js';
import { loadCallRows } from '../../store/call-rows.js';
import { endTerminated } from '../../store/ending.js';
import { amountAhead, takeFromLine } from '../../store/holds.js';
import { usageOf } from '../../store/spending.js';
import { eventually } from '../support/stack.js';
import { cfo, first, lost, noting, openWorkbench, payTool } from './workbench.js';

const { database, sql, deploy, now, pass, newTenant } = await openWorkbench();
let bank;
let tenant;
beforeEach(() => {
  [bank, tenant] = [[], newTenant()];
});

const ungated = (more, config) => deploy({ tools: [payTool(bank, { effect: 'write', ...more })], ...config });
const gated = (more, config) => deploy({ tools: [payTool(bank, more)], ...config });

describe('a limit', () => {
  const limit = (more) => ({ currency: 'EUR', max: '250.00', per: '24h', ...more });
  const waiting = { limits: [limit({ whenExceeded: 'wait' })] };

  test('that waits lets the oldest go first, and wakes only those that fit', async () => {
    const worker = await ungated({}, waiting);
    const calls = [];
    for (const [id, eur] of Object.entries({ A: '200', B: '200', C: '10', D: '100' }))
      calls.push(await worker.start({ id, eur }, { tenant }));
    const [, b, c, d] = calls;
    expect([calls.map(({ hold }) => hold), await worker.woken(...calls)]).toEqual([
      [undefined, 'limit', 'limit', 'limit'],
      [],
    ]);
    await pass('25 h');
    expect(await worker.woken(...calls)).toEqual([b, c]);
    for (const call of [d, c, b]) await worker.run(call);
    expect(bank).toEqual(['A', 'C', 'B']);
  });

  test.each([
    ['a release', (worker, paid) => worker.release(paid).then(() => worker)],
    [
      'a deploy that raises it',
      () => pass('1 min').then(() => ungated({}, { limits: [limit({ max: '500', whenExceeded: 'wait' })] })),
    ],
  ])('that waits has room after %s', async (_, happen) => {
    const before = await ungated({}, waiting);
    const [paid, held] = [
      await before.start({ id: 'A', eur: '200' }, { tenant }),
      await before.start({ id: 'B' }, { tenant }),
    ];
    const worker = await happen(before, paid);
    expect([await worker.woken(held), (await worker.run(held)).status]).toEqual([[held], 'ok']);
  });

  test('that waits is not blocked by a call that has left the line, and keeps a place for one that is signed anew', async () => {
    const worker = await gated(
      { approval: ({ id }) => ({ role: 'approver', expiresIn: id === 'B' ? '1h' : '9d' }) },
      waiting,
    );
    const start = (id, eur) => worker.startApproved({ id, eur }, { tenant });
    const [, b, c, d] = [
      await start('A', '200'),
      await start('B', '200'),
      await start('C', '200'),
      await start('D', '50'),
    ];
    await pass('2 h');
    await worker.run(b);
    await endTerminated(database, c.taskId);
    expect(await worker.woken(b, c, d)).toEqual([d]);
    await worker.sign({ key: b.key });
    await worker.run(b);
    expect(await worker.run(d)).toMatchObject({
      hold: 'limit',
      detail: expect.stringContaining('200.00 EUR waits ahead'),
    });
  });

  async function sendTogether({ services }, calls) {
    const group = calls.map(async ({ taskId, key }) => {
      const rows = await loadCallRows(sql, taskId, key);
      return prepare({ ...rows, services, dispatchedAt: rows.now, tool: services.catalog.get('pay') });
    });
    await claimAndSend(services, await Promise.all(group));
  }

  test('that waits lets no call overtake one in its own group that has waited longer', async () => {
    const worker = await ungated({}, waiting);
    await worker.start({ id: 'A', eur: '200' }, { tenant });
    const held = await worker.start({ id: 'B', eur: '200' }, { tenant });
    await pass('25 h');
    await sendTogether(worker, [await worker.propose({ id: 'C' }, { tenant }), held]);
    expect(bank).toEqual(['A', 'B']);
  });

  test('that waits reads a long line only as far as the answer needs', async () => {
    const worker = await ungated({}, waiting);
    await worker.start({ id: 'A', eur: '250' }, { tenant });
    const calls = await Promise.all(
      Array.from({ length: 110 }, (_, id) => worker.propose({ id: `${id}`, eur: '1' }, { tenant })),
    );
    await sendTogether(worker, calls);
    const [{ line }] = await sql`select line from calls where key = ${calls[0].key}`;
    const sums = await Promise.all(['0', '104', '250', undefined].map((room) => amountAhead(sql, line, { room })));
    expect(sums.map(Number)).toEqual([100, 105, 110, 110]);
    const wake = async () => (await takeFromLine(sql, line, { upTo: '5' }, 3)).length;
    expect([await wake(), await wake(), await wake()]).toEqual([3, 2, 0]);
  });

  test('refuses what could never fit, unless a policy may allow it', async () => {
    expect(await (await gated({}, waiting)).start({ id: 'A', eur: '251' }, { tenant })).toMatchObject({
      status: 'limit_exceeded',
    });
    const worker = await ungated({}, { limits: [limit({ whenExceeded: { role: 'cfo' } })] });
    const call = await worker.start({ id: 'B', eur: '251' }, { tenant });
    expect(call.request).toMatchObject({
      policy: { approve: [{ role: 'cfo', quorum: 1 }] },
      detail: expect.stringContaining('would exceed'),
    });
    await worker.sign(call, 'approve', { by: cfo });
    expect(await worker.run(call)).toMatchObject({ status: 'ok' });
  });

  test('with a policy that is exceeded only by the time of the claim asks again, with its signers too', async () => {
    const worker = await gated({}, { limits: [limit({ whenExceeded: { role: 'cfo' } })] });
    const call = await worker.start({ id: 'A' }, { tenant });
    await worker.startApproved({ id: 'B', eur: '200' }, { tenant });
    await worker.sign(call);
    const { request } = await worker.run(call);
    expect(request.policy.approve.map(({ role }) => role)).toEqual(['approver', 'cfo']);
    for (const by of [cfo, first]) await worker.sign(request, 'approve', { by });
    expect(await worker.run(call)).toMatchObject({ status: 'ok' });
  });

  test('by payee counts each payee however it is spelt, and refuses a call with none', async () => {
    const worker = await ungated({}, { limits: [limit({ by: 'payee' })] });
    const statuses = [];
    for (const [id, to] of Object.entries({ A: 'Nord', B: 'S\u00fcd', C: 'su\u0308d ', D: undefined }))
      statuses.push((await worker.start({ id, eur: '200', ...(to && { to }) }, { tenant })).status);
    expect(statuses).toEqual(['ok', 'ok', 'limit_exceeded', 'limit_exceeded']);
  });

  test('counts to the moment, wherever in an hour its window begins', async () => {
    const worker = await ungated({}, { limits: [limit({ max: '900.00', per: '150m' })] });
    const spent = [];
    for (let id = 0; id < 8; id++) {
      await worker.start({ id: `${id}` }, { tenant });
      spent.push(Number((await usageOf(sql, worker.services.limits[0], tenant, { payee: null })).spent) / 10_000);
      await pass('35 min');
    }
    expect(spent).toEqual([1, 2, 3, 4, 5, 5, 5, 5]);
  });

  test('by payee counts to the second, across hours and minutes, under an ID or a name', async () => {
    const payee = ({ to }) => ({ ...(to === 'id' && { id: 'V1' }), name: 'Nord', account: 'DE1' });
    const worker = await ungated({ payee }, { limits: [limit({ max: '9000.00', per: '2h', by: 'payee' })] });
    for (const [index, gap] of ['3 s', '59 s', '7 min', '61 min', '0 s'].entries()) {
      await worker.start({ id: `${index}`, eur: `${2 ** index}`, to: index % 2 ? 'id' : 'name' }, { tenant });
      await pass(gap);
    }
    const times = await sql`select sent_at from effects where tenant = ${tenant} order by 1`;
    const spentSince = async (moment, who) => {
      const windowMs = (await now()) - moment;
      return Number((await usageOf(sql, { ...worker.services.limits[0], windowMs }, tenant, who)).spent) / 100;
    };
    for (const [index, { sentAt }] of times.entries()) {
      const later = 32 - 2 ** index;
      expect(await spentSince(sentAt - 900, { payee: 'NORD' })).toBe(later);
      expect(await spentSince(sentAt - 900, { payee: 'Nord', payeeId: 'V1' })).toBe(later);
      expect(await spentSince(sentAt - 900, { payee: 'Nord', payeeId: 'V2' })).toBe(later & 0b10101);
      expect(await spentSince(sentAt.getTime() + 2, { payee: 'Nord' })).toBe(later - 2 ** index);
    }
  });

  test('for some tenants replaces the like general one for them alone', async () => {
    const limits = [limit(), limit({ max: '900', per: '1d', tenants: [tenant] }), limit({ max: '500', per: '7d' })];
    const worker = await ungated({}, { limits });
    const pay = async (id, eur, of) => (await worker.start({ id, eur }, { tenant: of })).status;
    expect([await pay('A', '400', tenant), await pay('B', '400', tenant), await pay('C', '400', newTenant())]).toEqual([
      'ok',
      'limit_exceeded',
      'limit_exceeded',
    ]);
  });
});

describe('the breaker', () => {
  let down;
  const flaky = (more, config) =>
    ungated({ breaker: 3, run: noting(bank, () => (down ? lost() : outcome.ok())), ...more }, config);
  async function startMany(worker, count) {
    const calls = [];
    for (let id = 0; id < count; id++) calls.push(await worker.start({ id: `${id}` }, { tenant }));
    return calls;
  }
  beforeEach(() => {
    down = true;
  });

  test('lets one call through at growing intervals, and all at the first definite answer', async () => {
    const worker = await flaky();
    const calls = await startMany(worker, 3);
    // So that the machine's own speed cannot bring a probe due.
    await sql`update breakers set since = since - interval '1 min', probe_at = now() + interval '1 min'`;
    const held = [];
    for (const id of 'abcd') held.push(await worker.start({ id }, { tenant }));
    expect([held.map(({ hold }) => hold), await worker.woken(...held)]).toEqual([Array(4).fill('breaker'), []]);
    expect(await worker.start({ id: 'other' }, { tenant: newTenant() })).toMatchObject({ status: 'unknown' });

    await pass('1 min');
    expect(await worker.woken(...held)).toEqual([held[0]]);
    for (const call of held) await worker.run(call);
    await pass('90 s');
    expect([bank.length, await worker.woken(...held)]).toEqual([calls.length + 2, []]);

    await pass('5 min');
    down = false;
    expect(await worker.run(held[1])).toMatchObject({ status: 'ok' });
    expect(await worker.woken(...held)).toEqual(held.slice(2));
  });

  test('counts only first sends, and only in a row', async () => {
    const worker = await flaky({ recovery: { resendWithin: '24h' } });
    const [call] = await startMany(worker, 2);
    await pass('1 min');
    await worker.run(call);
    expect(await sql`select unknowns from breakers where tenant = ${tenant}`).toEqual([{ unknowns: 2 }]);
    down = false;
    await pass('1 min');
    await worker.run(call);
    expect(await sql`select unknowns from breakers where tenant = ${tenant}`).toEqual([]);
  });

  test('keeps a call held that its own doubts have crowded out of a limit', async () => {
    const worker = await flaky({}, { limits: [{ currency: 'EUR', max: '300.00', per: '24h' }] });
    await startMany(worker, 3);
    await pass('1 h');
    expect(await worker.start({ id: 'next' }, { tenant })).toMatchObject({ hold: 'breaker' });
  });

  test('can be turned off', async () => {
    await startMany(await flaky({ breaker: false }), 12);
    expect(bank).toHaveLength(12);
  });
});

// Claims queue for a limit's lock. If that used up their time, they would be given back and queue again.
test("the wait for a limit's lock is not taken from the handler's timeout", async () => {
  const worker = await ungated({}, { limits: [{ currency: 'EUR', max: '250.00', per: '24h' }] });
  const { starting } = await database.transaction(async (holder) => {
    await holder`select pg_advisory_xact_lock(hashtextextended(${`limit ${tenant} EUR`}, 0))`;
    const queued = worker.start({ id: 'A' }, { tenant });
    await eventually(
      async () => (await holder`select 1 from pg_locks where pg_backend_pid() = any(pg_blocking_pids(pid))`).length,
    );
    const { now } = Date;
    const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + 3_600_000);
    onTestFinished(() => clock.mockRestore());
    return { starting: queued };
  });
  expect([(await starting).status, bank]).toEqual(['ok', ['A']]);
});
