import { outcome, z } from 'countersign';
import { describe, expect, test } from 'vitest';
import { problemsIn } from '../../audit/checks.js';
import { isUnsignedPayment } from '../../cli/audit/folder.js';
import { factsOf } from '../../engine/calls/facts.js';
import { passGate } from '../../engine/gate/pass.js';
import { reviewMandates } from '../../engine/mandates/force.js';
import { enterLost } from '../../engine/restore.js';
import { ageControls } from '../../store/ageing.js';
import { readTaskRecord } from '../../store/audit.js';
import { loadCallRows } from '../../store/call-rows.js';
import { publishConfig } from '../../store/configs.js';
import { freezeForLoss } from '../../store/freezes.js';
import { markRecovered } from '../../store/losses.js';
import { caller, serviceOn } from '../service/callers.js';
import { cfo, first, lost, noting, openWorkbench, payTool, second } from './workbench.js';

const { database, sql, deploy, newTenant, pass, now, eventsOf, freeze, unfreeze } = await openWorkbench();
const call = serviceOn(database);
const IBAN = 'DE89370400440532013000';
const DAY = 24 * 3_600_000;
const inDays = async (days) => new Date((await now()).getTime() + days * DAY).toISOString();

/** A worker, and a tenant of its own. Each account is a payee of its own. */
async function office(tool = {}, config = {}) {
  const [bank, tenant] = [[], newTenant()];
  const payee = ({ to = IBAN }) => ({ name: to, account: to });
  const redeploy = (changes = {}, more = {}) =>
    deploy({ tools: [payTool(bank, { payee, mandate: { role: 'cfo' }, ...tool, ...changes })], ...config, ...more });
  const worker = await redeploy();
  const operator = caller('operator', { tenant, reads: true, operates: true });
  const boundsOf = async (more) => ({
    tool: 'pay',
    requesters: ['clerk'],
    accounts: ['de89 3704 0044 0532 0130 00'],
    currency: 'EUR',
    each: '200',
    limits: [{ max: '300.00', per: '30d' }],
    until: await inDays(89),
    ...more,
  });
  const ask = async (more, subject) => worker.askForMandate(await boundsOf(more), { tenant, subject });
  return {
    bank,
    tenant,
    worker,
    redeploy,
    ask,
    async grant(more) {
      const asked = await ask(more);
      expect(await worker.sign(asked.request, 'approve', { by: cfo })).toMatchObject({ closed: true, counted: true });
      return asked;
    },
    pay: (id, args, more) => worker.start({ id, ...args }, { tenant, ...more }),
    end: ({ taskId }) => call(operator, 'endMandate', { id: taskId.split('/')[1], reason: 'We have moved.' }),
    read: (name, input) => call(operator, name, input),
  };
}

describe('asking for one', () => {
  test('leads with the most that it can pay, and completes its task when it is granted', async () => {
    const { grant, worker, read } = await office();
    const asked = await grant();
    expect(asked.request).toMatchObject({ kind: 'mandate', mandate: { accounts: [IBAN], each: '200.00' } });
    expect(asked.request.detail).toMatch(/^This can pay up to 900.00 EUR in all/);
    expect((await worker.run(asked)).ended).toMatchObject({ status: 'completed', output: { mandate: asked.taskId } });
    expect((await read('listMandates')).mandates).toMatchObject([{ signers: ['cfo'], limits: [{ left: '300.00' }] }]);
  });

  test.for([
    [{ each: undefined }, 'each'],
    [{ each: '0.001' }, 'each'],
    [{ payees: [] }, 'payees'],
    [{ limits: [] }, 'limits'],
    [{ limits: [{ max: '1', per: '90' }] }, 'limits[0].per'],
    [{ accounts: ['*'] }, 'accounts[0]'],
    [{ currency: 'EURO' }, 'currency'],
    [{ until: '2020-01-01' }, 'until'],
    [{ tool: 'absent' }, 'tool'],
    [{ requesters: ['CFO'] }, 'requesters'],
  ])('%j is refused by the name of its field', async ([bounds, field]) => {
    await expect((await office()).ask(bounds)).rejects.toThrow(`The mandate, ${field}:`);
  });

  test('a tool takes one only if it says who may grant it, and would otherwise ask', async () => {
    await expect((await office({ mandate: undefined })).ask()).rejects.toThrow('tool: pay has no `mandate` policy');
    await expect(office({ effect: 'write' })).rejects.toThrow('Tool "pay", mandate:');
    await expect(office({ payee: undefined })).rejects.toThrow('Tool "pay", mandate:');
  });

  test('neither whoever asks nor a requester can sign it', async () => {
    const { ask, worker } = await office({ mandate: ({ each }) => ({ role: each === '200.00' ? 'approver' : 'cfo' }) });
    const { request } = await ask({ requesters: ['first'] }, 'second');
    for (const by of [first, second]) expect((await worker.sign(request, 'approve', { by })).counted).toBe(false);
  });

  test('one that is rejected, or ended before it is signed, pays nothing', async () => {
    const { ask, worker, pay, end } = await office();
    const [rejected, withdrawn] = [await ask(), await ask()];
    await worker.sign(rejected.request, 'reject', { by: cfo });
    expect((await worker.run(rejected)).ended.error.code).toBe('rejected');
    expect((await end(withdrawn)).granted).toBe(false);
    expect((await worker.sign(withdrawn.request, 'approve', { by: cfo })).counted).toBe(false);
    expect((await pay('A')).status).toBe('awaiting_approval');
  });
});

describe('spending it', () => {
  test('inside its bounds nobody is asked, and the records name it', async () => {
    const { grant, pay, bank, read } = await office();
    const { taskId: mandate } = await grant();
    expect(await pay('A')).toMatchObject({ status: 'ok', effect: { status: 'applied', mandate } });
    expect((await pay('A')).effect.status).toBe('replayed');
    expect([bank, (await read('listEffects')).items]).toMatchObject([['A'], [{ mandate }]]);
  });

  test('outside them a request names the bound', async () => {
    const { grant, pay, bank } = await office();
    await grant();
    await pay('A', { eur: '200.00' });
    expect((await pay('B', { eur: '200.01' })).request.detail).toContain('(each: 200.01 EUR is more than 200.00 EUR)');
    expect((await pay('C', { to: 'thief' })).request.detail).toContain('(accounts: thief is not among them)');
    expect((await pay('D', { eur: '100.01' })).request.detail).toContain('(limits: 100.01 EUR would exceed 300.00 EUR');
    expect((await pay('E', {}, { subject: 'other' })).status).toBe('awaiting_approval');
    expect((await pay('F', {}, { tenant: newTenant() })).status).toBe('awaiting_approval');
    await pass('30 days');
    await pay('G', { eur: '200.00' });
    expect(bank).toEqual(['A', 'G']);
  });

  test('it covers no warning, no rejected key, no edit and nothing over a limit', async () => {
    const limits = [{ currency: 'EUR', max: '150.00', per: '24h', whenExceeded: { role: 'cfo' } }];
    const warnings = ({ id }) => (id === 'W' ? ['Odd.'] : []);
    const { grant, pay, worker, bank } = await office({ warnings, editable: ['eur'] }, { limits });
    await grant();
    expect((await pay('W')).request.detail).toContain('does not cover a call with a warning');
    expect((await pay('L', { eur: '160.00' })).request.detail).toContain(
      'does not cover a call that goes over a limit',
    );
    await worker.sign((await pay('R', { eur: '250.00' })).request, 'reject');
    expect((await pay('R')).status).toBe('awaiting_approval');
    const large = await pay('E', { eur: '250.00' });
    await worker.sign(large.request, 'edit', { set: { eur: '50.00' } });
    const { key } = (await worker.run(large)).next;
    expect([(await worker.run({ ...large, key })).status, bank]).toEqual(['awaiting_approval', []]);
  });

  test('a doubt keeps its room however old it is, and a release gives none back', async () => {
    const { grant, pay, worker } = await office({ run: ({ id }) => (id === 'A' ? lost() : outcome.ok()) });
    await grant();
    expect((await pay('A', { eur: '200.00' })).request.policy.retry).toEqual([{ role: 'approver', quorum: 1 }]);
    await pass('31 days');
    expect((await worker.release(await pay('B'))).closed).toBe(true);
    expect((await pay('C', { eur: '0.01' })).request.detail).toContain('300.00 EUR is used');
  });

  test('workers that race for its last room cannot overshoot it', async () => {
    const { grant, worker, redeploy, bank, tenant } = await office();
    await grant();
    // An account that is vouched for takes no lock, so only the mandate's own orders the rest.
    await worker.start({ id: 'first' }, { tenant });
    const workers = [worker, await redeploy()];
    const calls = await Promise.all([...'ABCDEFGH'].map((id) => worker.propose({ id, eur: '200.00' }, { tenant })));
    await Promise.all(calls.map((each, index) => workers[index % 2].run(each)));
    expect(bank).toHaveLength(2);
  });

  test('nor can the calls of one list', async () => {
    const { grant, worker, tenant } = await office();
    await grant();
    const { services } = worker;
    const list = [];
    for (const id of 'AB') {
      const { taskId, key } = await worker.propose({ id, eur: '200.00' }, { tenant });
      const rows = await loadCallRows(sql, taskId, key);
      const job = { ...rows, services, dispatchedAt: rows.now, tool: services.catalog.get('pay') };
      list.push({ dispatch: job, wish: { to: 'send', tool: job.tool, facts: await factsOf(job, null) } });
    }
    expect(await database.transaction((inside) => passGate(inside, services, list))).toHaveLength(1);
  });

  test('a call that is due after its end is put to people now', async () => {
    const dueAt = new Date(await inDays(100));
    const { grant, pay } = await office({ notBefore: () => dueAt });
    await grant();
    expect((await pay('A')).request.detail).toContain('(until:');
  });

  test('the test kit moves due dates, windows and its end', async () => {
    const dueAt = new Date(await inDays(10));
    const { grant, pay, worker, bank } = await office({ notBefore: ({ id }) => (id === 'B' ? dueAt : undefined) });
    await grant();
    await pay('A', { eur: '200.00' });
    const held = await pay('B', { eur: '200.00' });
    await ageControls(sql, 31 * DAY);
    await worker.run(held);
    await ageControls(sql, 60 * DAY);
    expect([(await pay('C')).request.detail, bank]).toEqual([expect.stringContaining('has ended'), ['A', 'B']]);
  });
});

describe('its end', () => {
  test('wakes a held call, which asks at once, and is witnessed', async () => {
    const { grant, pay, end, worker, tenant, bank } = await office();
    const mandate = await grant();
    await freeze({ tenant });
    const held = await pay('A');
    expect(held.hold).toBe('frozen');
    await Promise.all([end(mandate), end(mandate)]);
    expect(await sql`select from nudges where task_id = ${held.taskId}`).toHaveLength(1);
    await unfreeze();
    expect([(await worker.run(held)).status, bank]).toEqual(['awaiting_approval', []]);
    expect(await eventsOf(mandate, 'mandate.ended')).toMatchObject([{ cause: 'ended', by: 'operator' }]);

    const [stop] = await sql`delete from stops where details ->> 'id' = ${mandate.taskId} returning key, details`;
    await sql`update mandates set ended_at = null, ending = null where id = ${mandate.taskId}`;
    await enterLost(database, [{ key: stop.key, fence: 1, isStop: true, said: stop }]);
    expect((await pay('B')).status).toBe('awaiting_approval');
  });

  test('stops resends, until people sign for one', async () => {
    const sent = [];
    const { grant, pay, end, worker } = await office({ run: noting(sent, lost), recovery: { resendWithin: '24h' } });
    const mandate = await grant();
    const doubt = await pay('A');
    await pass('1 minute');
    await worker.run(doubt);
    await end(mandate);
    await pass('10 minutes');
    const { request } = await worker.run(doubt);
    expect([request.detail, sent.length]).toEqual([expect.stringContaining('has ended'), 2]);
    await worker.sign(request, 'retry');
    await worker.run(doubt);
    expect(sent).toHaveLength(3);
    const record = JSON.parse(JSON.stringify(await readTaskRecord(database, doubt.taskId)));
    expect(await problemsIn(record)).toEqual([]);
    record.mandates[0].endedAt = '2020-01-01T00:00:00Z';
    expect((await problemsIn(record)).join(), 'a signed retry does not excuse the first send').toContain('had ended');
  });

  test.for([
    ['signers', {}, { approvers: [first.entry] }],
    ['signers', { mandate: { role: 'cfo', quorum: 2 } }, {}],
    ['definition', { input: z.object({ id: z.string(), eur: z.string().default('100.00') }) }, {}],
  ])('comes with a deploy that changes its %s, and going back does not revive it', async ([cause, tool, config]) => {
    const { grant, pay, redeploy, tenant } = await office();
    const mandate = await grant();
    const changed = await redeploy(tool, config);
    expect((await changed.start({ id: 'A' }, { tenant })).request.detail).toContain('has ended');
    await reviewMandates(database, changed.services);
    expect(await eventsOf(mandate, 'mandate.ended')).toMatchObject([{ cause }]);
    expect((await pay('B')).status).toBe('awaiting_approval');
  });

  test('comes with the removal of its tool, and putting that back revives nothing', async () => {
    const { grant, redeploy, pay } = await office();
    await grant();
    await reviewMandates(database, (await redeploy({ name: 'other' })).services);
    expect((await pay('A')).status).toBe('awaiting_approval');
  });

  test.for([
    [['pay'], 'ok'],
    [['tip'], 'awaiting_approval'],
  ])(
    'waits for the last task queue to drop its tool: another has %j',
    async ([toolNames, status], { onTestFinished }) => {
      const { grant, redeploy, pay } = await office();
      await grant();
      onTestFinished(() => sql`delete from configs where task_queue = 'second'`);
      await publishConfig(sql, 'second', { approvers: [], limits: [], tools: [], unsignedTools: [], toolNames });
      await reviewMandates(database, (await redeploy({ name: 'other' })).services);
      expect((await pay('A')).status).toBe(status);
    },
  );

  test('comes at `until`, and is announced before', async () => {
    const { grant, pay } = await office();
    const mandate = await grant();
    await pass('80 days');
    for (const _ of [1, 2]) await reviewMandates(database);
    expect(await eventsOf(mandate, 'mandate.expiring')).toHaveLength(1);
    await pass('9 days');
    expect((await pay('A')).status).toBe('awaiting_approval');
    await reviewMandates(database);
    expect(await eventsOf(mandate, 'mandate.ended')).toMatchObject([{ cause: 'expired' }]);
  });

  test('comes with a restore, after which one that was being asked for is asked for again', async () => {
    const { grant, ask, pay, worker } = await office();
    const [mandate, open] = [await grant(), await ask()];
    await freezeForLoss(database);
    await markRecovered(sql);
    await unfreeze();
    expect((await pay('A')).status).toBe('awaiting_approval');
    expect((await worker.run(open)).request.id).toBe(`${open.taskId}#2`);
    await reviewMandates(database);
    expect(await eventsOf(mandate, 'mandate.ended')).toMatchObject([{ cause: 'restore' }]);
  });
});

test('a deputy signs between their dates, which stays signed, and grants nothing that outlasts them', async () => {
  const dates = { from: await inDays(1), until: await inDays(2) };
  const approvers = [first.entry, { ...second.entry, ...dates }];
  const { worker, pay, ask, bank } = await office({ mandate: { role: 'approver' } }, { approvers });
  const [early, late, mandate] = [await pay('A'), await pay('B'), await ask()];
  const sign = ({ request }) => worker.sign(request, 'approve', { by: second });
  expect((await sign(early)).message).toContain('signs only from');
  await pass('25 hours');
  expect((await sign(early)).counted).toBe(true);
  expect((await sign(mandate)).message).toContain('cannot grant a mandate that lasts longer');
  await pass('24 hours');
  expect((await sign(late)).message).toContain('signed only until');
  await worker.run(early);
  expect(bank).toEqual(['A']);
});

describe('exposure', () => {
  const exposure = async ({ read }) => (await read('getExposure')).exposure;

  test('adds what mandates have left to what is signed and not sent', async () => {
    const desk = await office();
    expect(await exposure(desk)).toEqual([]);
    await desk.grant();
    const hourly = await desk.grant({ accounts: ['other'], limits: [{ max: '10.00', per: '5h' }] });
    await desk.pay('A');
    await desk.worker.sign((await desk.pay('B', { eur: '1000.00' })).request);
    const sources = [{ max: '200.00' }, { id: hourly.taskId, max: '50.00' }, { kind: 'signed', max: '1000.00' }];
    expect(await exposure(desk)).toMatchObject([{ currency: 'EUR', max: '1250.00', sources }]);
    // The payment leaves its window within the day.
    await pass('29 days 1 hour');
    expect((await exposure(desk))[0].sources[0].max).toBe('300.00');
  });

  test.for([
    [[], { currency: '*', max: null }],
    [[{ currency: 'EUR', max: '500.00', per: '24h', by: 'payee' }], { currency: 'EUR', max: null }],
    [[{ currency: 'EUR', max: '500.00', per: '12h' }], { currency: 'EUR', max: '1000.00' }],
  ])('of a tool that asks nobody, under the limits %j', async ([limits, expected]) => {
    expect(await exposure(await office({ effect: 'write', mandate: undefined }, { limits }))).toMatchObject([expected]);
  });
});

test("an audit checks a mandate's signatures, its bounds and its running total", async () => {
  const { grant, pay } = await office();
  await grant();
  await pay('A', { eur: '200.00' });
  const written = JSON.stringify(await readTaskRecord(database, (await pay('B')).taskId));
  const problemsAfter = async (change) => {
    const record = JSON.parse(written);
    change(record.mandates[0], record.effects[0]);
    return (await problemsIn(record)).join();
  };
  expect(await problemsAfter(() => {})).toBe('');
  const [payment] = JSON.parse(written).effects;
  expect([payment, { ...payment, mandateId: undefined }].map(isUnsignedPayment)).toEqual([false, true]);
  expect(await problemsAfter(({ request }) => request.body.mandate.accounts.push('thief'))).toContain('does not hold');
  expect(await problemsAfter((_, effect) => Object.assign(effect, { account: 'thief' }))).toContain('(accounts:');
  expect(await problemsAfter(({ payments }) => Object.assign(payments[0].amount, { value: '200.01' }))).toContain(
    '(limits:',
  );
  expect(await problemsAfter((mandate) => Object.assign(mandate, { endedAt: '2020-01-01T00:00:00Z' }))).toContain(
    'had ended',
  );
  expect(await problemsAfter((_, effect) => Object.assign(effect, { mandateId: 'other' }))).toContain('nobody granted');
});

test("exposure counts the unsigned tools of every task queue's workers", async ({ onTestFinished }) => {
  const { read } = await office();
  onTestFinished(() => sql`delete from configs where task_queue = 'second'`);
  await publishConfig(sql, 'second', { approvers: [], limits: [], tools: [], unsignedTools: ['tip'] });
  expect((await read('getExposure', {})).exposure).toMatchObject([{ max: null, sources: [{ tool: 'tip' }] }]);
});
