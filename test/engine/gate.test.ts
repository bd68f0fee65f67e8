import { outcome, z } from 'countersign';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { problemsIn } from '../../audit/checks.js';
import { factsOf } from '../../engine/calls/facts.js';
import { keysInCommon } from '../../engine/gate/key-lists.js';
import { endUnsent, passGate } from '../../engine/gate/pass.js';
import { reviewHeldCalls } from '../../engine/gate/review.js';
import { rowFor } from '../../engine/turns/proposals.js';
import { keyedBy } from '../../protocol/particulars.js';
import { CANCELLED } from '../../protocol/task.js';
import { readTaskRecord } from '../../store/audit.js';
import { loadCallRows } from '../../store/call-rows.js';
import { listEffects } from '../../store/effect-list.js';
import { endTerminated } from '../../store/ending.js';
import { freezeForLoss } from '../../store/freezes.js';
import { markRecovered } from '../../store/losses.js';
import { dueNudges } from '../../store/nudges.js';
import { recordApplied } from '../../store/outcomes.js';
import { stopTask, withTask } from '../../store/tasks.js';
import { first, lost, noting, openWorkbench, payTool, second } from './workbench.js';

const { database, sql, deploy, pass, now, told, eventsOf, newTenant, unfreeze } = await openWorkbench();
let bank;
let tenant;
beforeEach(() => {
  [bank, tenant] = [[], newTenant()];
});

const paying = (more, config) => deploy({ tools: [payTool(bank, more)], ...config });
const unsigned = (more, config) => paying({ effect: 'write', ...more }, config);
const isWoken = async ({ taskId }) => (await dueNudges(sql, 10_000)).some((nudge) => nudge.taskId === taskId);
const tomorrow = async () => new Date((await now()).getTime() + 86_400_000);
const [IBAN, OTHER_IBAN] = ['DE89370400440532013000', 'LT601010012345678901'];

describe('a list of business keys', () => {
  const grouped = { businessKey: ({ id }) => id.split(' ') };

  test('is paid once: the same list is replayed, and an overlap names what is paid and what is not', async () => {
    const worker = await unsigned(grouped);
    const first = await worker.start({ id: 'A B' }, { tenant });
    expect(first.effect).toMatchObject({ businessKey: 'A', businessKeys: ['A', 'B'], status: 'applied' });
    expect(await told(await worker.start({ id: 'A B' }, { tenant }))).toMatchObject({ replayed: true });
    const overlap = await worker.start({ id: 'C B' }, { tenant });
    expect((await told(overlap)).message).toMatch(/Left unpaid: C\. Paid already: B\./);
    expect(await eventsOf(overlap, 'effect.not_done')).toMatchObject([
      { status: 'conflict', businessKeys: ['C', 'B'] },
    ]);
    expect([bank, await listEffects(sql, { tenant, businessKey: 'B' })]).toMatchObject([['A B'], [{ key: first.key }]]);
  });

  test('that overlaps a long one tells people all that is left unpaid', async () => {
    const keys = Array.from({ length: 200 }, (_, index) => `INV-2027-${index}`);
    const worker = await unsigned({ businessKey: ({ id }) => keys.slice(0, Number(id)) });
    await worker.start({ id: '100' }, { tenant });
    expect(await eventsOf(await worker.start({ id: '200' }, { tenant }), 'effect.not_done')).toMatchObject([
      {
        reason: expect.stringContaining('Left unpaid: INV-2027-100'),
        unpaidKeys: keys.slice(100),
        paidKeys: keys.slice(0, 100),
      },
    ]);
  });

  test('takes a signature if two of its own differ only in letter case', async () => {
    const { request } = await (await unsigned(grouped)).start({ id: 'INV-1 B inv-1' }, { tenant });
    expect([request.warnings, bank]).toEqual([['Its business keys INV-1, inv-1 differ only in letter case.'], []]);
  });

  test('is normalised once, however many calls share it', () => {
    const keys = Array.from({ length: 1000 }, (_, index) => `K${index}`);
    const [own, normalise] = [keyedBy(keys), vi.fn((key) => key)];
    expect(keys.flatMap((key) => keysInCommon(own, [keyedBy([key])], normalise))).toEqual(keys);
    expect(normalise).toHaveBeenCalledTimes(2000);
  });

  test('waits for a doubt on any key, and is released as one', async () => {
    const doubt = await (await unsigned({ ...grouped, run: lost })).start({ id: 'A B' }, { tenant });
    const worker = await unsigned(grouped);
    const call = await worker.start({ id: 'B C' }, { tenant });
    expect(call.status).toBe('blocked');
    await worker.sign(doubt, 'applied');
    await worker.release(doubt);
    expect([await isWoken(call), (await worker.run(call)).status]).toEqual([true, 'ok']);
    expect((await worker.start({ id: 'A' }, { tenant })).status).toBe('ok');
  });

  test('of 1,000 neither deadlocks nor pays twice when lists race in opposite orders', async () => {
    const keys = Array.from({ length: 1000 }, (_, index) => `K${index}`);
    const worker = await unsigned({ businessKey: ({ id }) => (id % 2 ? keys : keys.toReversed()) });
    await Promise.all(['1', '2', '3', '4'].map((id) => worker.start({ id }, { tenant })));
    expect(bank).toHaveLength(1);
  });
});

test.each([
  [{ businessKey: () => [] }, 'businessKey: its list is empty'],
  [{ businessKey: () => Array.from({ length: 1001 }, (_, index) => `${index}`) }, 'over 1000 keys'],
  [{ businessKey: () => ['A', 7] }, 'key number 2 must be text'],
  [{ businessKey: () => ['A', 'A\u200b'] }, 'has A twice'],
  [{ payee: () => ({ account: IBAN }) }, 'payee: its name must be text'],
  [{ payee: () => ' \u200b' }, 'payee: its name must be text'],
  [{ payee: () => ({ name: 'Acme', account: 12345 }) }, 'payee: its account must be text'],
  [{ payee: () => ({ name: 'Acme' }) }, 'payee: its account must be text'],
])('bad facts send nothing (%#)', async (more, message) => {
  const call = await (await unsigned(more)).start({ id: 'A' }, { tenant });
  expect([await told(call), bank]).toMatchObject([{ status: 'failed', message: expect.stringContaining(message) }, []]);
});

describe('a payee with an account', () => {
  const input = z.object({ id: z.string(), eur: z.string().default('100.00'), to: z.looseObject({}) });
  const acme = (account, more) => ({ name: 'Acme', account, ...more });
  const withAccounts = { input, payee: ({ to }) => to };

  test('is new at first, and takes a signature at any other account, however either is spelt', async () => {
    const { request } = await (await paying(withAccounts)).start({ id: 'new', to: acme(IBAN) }, { tenant });
    expect(request).toMatchObject({ payee: 'Acme', account: IBAN, newPayee: true });
    expect(request.warnings).toBeUndefined();

    const worker = await unsigned(withAccounts);
    await worker.start({ id: 'A', to: acme(IBAN, { id: 'V1' }) }, { tenant });
    await worker.start({ id: 'C', to: acme(OTHER_IBAN, { id: 'V2' }) }, { tenant });
    await worker.start({ id: 'B', to: acme('de89 3704 0044 0532 0130 00') }, { tenant });
    const changed = await worker.start({ id: 'D', to: acme('123-x', { name: 'Renamed', id: 'V1' }) }, { tenant });
    expect(changed.request).toMatchObject({
      policy: { approve: [{ role: 'operator' }] },
      warnings: [`Renamed was last paid at ${IBAN}, and never at 123-x.`],
    });
    expect(bank).toEqual(['A', 'C', 'B']);
  });

  test('gets no account vouched for by a payment that is in doubt or came back', async () => {
    const worker = await unsigned(withAccounts);
    await worker.start({ id: 'A', to: acme(IBAN) }, { tenant });
    await worker.release(await worker.startApproved({ id: 'B', to: acme(OTHER_IBAN) }, { tenant }));
    await (await unsigned({ ...withAccounts, run: lost })).startApproved({ id: 'C', to: acme(OTHER_IBAN) }, { tenant });
    expect((await worker.start({ id: 'D', to: acme(OTHER_IBAN) }, { tenant })).request.warnings).toHaveLength(1);
  });

  test('takes a signature while its first payment, to another account, is in doubt, and keeps it after that', async () => {
    const doubt = await (await unsigned({ ...withAccounts, run: lost })).start({ id: 'A', to: acme(IBAN) }, { tenant });
    const worker = await unsigned(withAccounts);
    const call = await worker.start({ id: 'B', to: acme(OTHER_IBAN) }, { tenant });
    expect(call.request.warnings).toEqual([expect.stringContaining(IBAN), expect.stringContaining('not confirmed')]);
    await worker.sign(doubt, 'applied');
    await worker.sign(call);
    expect([(await worker.run(call)).status, bank]).toEqual(['ok', ['B']]);
  });

  test.each([
    ['name', (index) => acme(`${index}`)],
    ['ID', (index) => acme(`${index}`, { id: 'V1', name: `Acme ${index}` })],
  ])('is paid unsigned at one account only when first payments race, by its %s', async (_, to) => {
    const worker = await unsigned(withAccounts);
    const calls = await Promise.all(
      [1, 2, 3, 4, 5, 6].map((id) => worker.propose({ id: `${id}`, to: to(id) }, { tenant })),
    );
    await Promise.all(calls.map(worker.run));
    expect(bank).toHaveLength(1);
  });

  test('voids no signature on a request that had none', async () => {
    const call = await (await paying({ payee: () => 'Acme' })).start({ id: 'A' }, { tenant });
    const worker = await paying({ payee: () => acme(IBAN, { id: 'V1' }) });
    await worker.sign(call);
    expect((await worker.run(call)).status).toBe('ok');
  });
});

test('a limit by payee sees through case and invisible characters, and wakes no call that cannot go', async () => {
  const limits = [{ currency: 'EUR', max: '100.00', per: '24h', by: 'payee', whenExceeded: 'wait' }];
  const worker = await unsigned({}, { limits });
  const calls = [];
  for (const to of [
    'Müller Straße',
    'MÜLLER STRASSE',
    'Mu\u0308l\u200bler  Straße',
    `${'\u200b'.repeat(300)}Müller Straße`,
  ])
    calls.push(await worker.start({ id: `${calls.length}`, to }, { tenant }));
  expect([bank, await worker.woken(...calls)]).toEqual([['0'], []]);
});

test.each([
  ['amount', { amount: () => ({ value: '6000', currency: 'EUR' }) }, 'it was 100.00 EUR, and this is 6,000.00 EUR'],
  ['payee', { payee: () => ({ name: 'Mallory', account: IBAN }) }, 'it was Acme, and this is Mallory'],
  ['account', { payee: () => ({ name: 'Acme', account: OTHER_IBAN }) }, `it was ${IBAN}, and this is ${OTHER_IBAN}`],
])('the same arguments with another %s are a conflict, and no replay', async (_, more, difference) => {
  const payee = () => ({ name: 'Acme', account: IBAN });
  await (await unsigned({ payee })).start({ id: 'A' }, { tenant });
  const call = await (await unsigned({ payee, ...more })).start({ id: 'A' }, { tenant });
  expect(await told(call)).toMatchObject({ status: 'conflict', message: expect.stringContaining(difference) });
});

test('a request that replaces a signed one warns of each change, with both values', async () => {
  let iban = IBAN;
  const worker = await paying({ preview: () => ({ iban }) });
  const call = await worker.start({ id: 'A' }, { tenant });
  iban = OTHER_IBAN;
  await worker.sign(call);
  expect((await worker.run(call)).request.warnings).toEqual([
    `Since ${call.request.id} was signed, preview.iban has changed from "${IBAN}" to "${OTHER_IBAN}".`,
  ]);
});

test('a change since it was signed stays a warning through any number of edits', async () => {
  let iban = IBAN;
  const worker = await paying({ preview: () => ({ iban }), editable: ['to'] });
  const call = await worker.start({ id: 'A' }, { tenant, batch: 'run' });
  iban = OTHER_IBAN;
  await worker.sign(call);
  let { request } = await worker.run(call);
  for (const [to, by] of [
    ['Acme', first],
    ['Acme Ltd', second],
  ]) {
    expect(await worker.sign(request, 'edit', { set: { to }, by })).toMatchObject({ counted: true });
    [{ body: request }] = await sql`select body from requests where task_id = ${call.taskId} and outcome is null`;
    expect(request.warnings).toContainEqual(expect.stringMatching(`${call.request.id} was signed, preview.iban`));
  }
});

test('an edited call with a warning needs no operator on top of the policy that it inherits', async () => {
  const more = { editable: ['to'], businessKey: () => ['A', 'a'] };
  const call = await (await paying(more)).start({ id: 'A' }, { tenant });
  await (await unsigned(more)).sign(call.request, 'edit', { set: { to: 'Acme' } });
  const [{ body }] = await sql`select body from requests where task_id = ${call.taskId} and outcome is null`;
  expect(body.policy).toEqual(call.request.policy);
});

test('a signed key that grows into a list is asked for again, and fails its audit if it was not', async () => {
  const call = await (await paying()).start({ id: 'A' }, { tenant });
  const worker = await paying({ businessKey: () => ['pay:A', 'pay:B'] });
  await worker.sign(call);
  expect([(await worker.run(call)).request.warnings, bank]).toEqual([[expect.stringContaining('businessKey')], []]);

  const paid = await (await paying()).startApproved({ id: 'C' }, { tenant });
  const record = await readTaskRecord(database, paid.taskId);
  expect(await problemsIn(record)).toEqual([]);
  record.effects[0].businessKeys = ['pay:C', 'pay:D'];
  expect(await problemsIn(record)).toEqual([expect.stringContaining('approved in: businessKeys')]);
});

test.each([[{}], [{ businessKey: undefined, repeatable: true }]])(
  'a rejection makes the next call take a signature, until one has been signed (%#)',
  async (more) => {
    const gated = await paying(more);
    await gated.sign(await gated.start({ id: 'A' }, { tenant }), 'reject');
    const worker = await unsigned({ ...more, run: more.repeatable ? () => outcome.ok() : () => outcome.failed('No.') });
    const again = await worker.start({ id: 'A' }, { tenant });
    expect(again.request).toMatchObject({
      policy: { approve: [{ role: 'operator' }] },
      warnings: [expect.stringContaining('rejected')],
    });
    await worker.sign(again);
    await worker.run(again);
    expect((await worker.start({ id: 'A' }, { tenant })).request).toBeUndefined();
  },
);

describe('behind a signed call that is not sent yet', () => {
  async function held() {
    const due = await tomorrow();
    const worker = await paying({ notBefore: () => due });
    return { worker, first: await worker.startApproved({ id: 'A' }, { tenant }) };
  }

  test('a duplicate waits, names it, and replays it', async () => {
    const { worker, first } = await held();
    const second = await worker.start({ id: 'A' }, { tenant });
    expect(second).toMatchObject({ status: 'blocked', detail: expect.stringContaining(first.taskId) });
    await pass('25 h');
    await worker.run(first);
    expect([await isWoken(second), (await worker.run(second)).effect.status, bank]).toEqual([true, 'replayed', ['A']]);
    expect(await eventsOf(second, 'effect.conflicting')).toEqual([]);
  });

  test('a call with other facts says so once, and goes on if the first ends unpaid', async () => {
    const { worker, first } = await held();
    const second = await worker.start({ id: 'A', eur: '5' }, { tenant });
    await worker.run(second);
    expect(await eventsOf(second, 'effect.conflicting')).toMatchObject([
      { reason: expect.stringContaining('5.00 EUR') },
    ]);
    await worker.sign(first.approved, 'reject');
    expect([await isWoken(second), (await worker.run(second)).status]).toEqual([true, 'awaiting_approval']);
  });

  test('of two that were signed at one instant, just one waits', async () => {
    const due = await tomorrow();
    const worker = await paying({ notBefore: () => due });
    const calls = [await worker.start({ id: 'A' }, { tenant }), await worker.start({ id: 'A' }, { tenant })];
    for (const call of calls) await worker.sign(call);
    await sql`update requests set closed_at = now() where topic = any(${calls.map(({ key }) => key)})`;
    const reports = await Promise.all(calls.map(worker.run));
    expect(reports.map(({ hold }) => hold ?? 'behind').sort()).toEqual(['behind', 'not_before']);
  });
});

describe('a held call', () => {
  test('is asked for again as soon as its key is rejected elsewhere', async () => {
    const due = await tomorrow();
    const worker = await paying({ notBefore: () => due });
    const other = await worker.start({ id: 'A' }, { tenant });
    const call = await worker.startApproved({ id: 'A' }, { tenant });
    await worker.sign(other, 'reject');
    expect([await isWoken(call), (await worker.run(call)).status]).toEqual([true, 'awaiting_approval']);
  });

  test('with a warning and a policy that is a function is left asleep', async () => {
    const due = await tomorrow();
    const worker = await paying(
      { approval: () => ({ role: 'treasury' }), notBefore: () => due, businessKey: () => ['A', 'a'] },
      { approvers: [{ ...first.entry, roles: ['treasury'] }] },
    );
    const call = await worker.startApproved({ id: 'A' }, { tenant });
    await reviewHeldCalls(worker.services, false);
    expect([call.hold, await isWoken(call)]).toEqual(['not_before', false]);
  });

  test('is reviewed without summing its line, and is left in it though it would fit alone', async () => {
    const limits = [{ currency: 'EUR', max: '150.00', per: '1h', whenExceeded: 'wait' }];
    const worker = await paying({}, { limits });
    const calls = [];
    for (const eur of ['100', '99', '10']) calls.push(await worker.startApproved({ id: eur, eur }, { tenant }));
    const spy = vi.fn(sql);
    await reviewHeldCalls({ ...worker.services, database: { ...database, sql: spy } }, false);
    expect(spy.mock.calls.filter(([parts]) => parts.join().includes('as ahead'))).toEqual([]);
    expect([calls[2].hold, await isWoken(calls[2])]).toEqual(['limit', false]);
  });

  test("keeps its signatures though today's limit is full", async () => {
    const due = await tomorrow();
    const limits = [{ currency: 'EUR', max: '150.00', per: '1h', whenExceeded: { role: 'cfo' } }];
    const worker = await paying({ notBefore: ({ id }) => (id === 'A' ? due : undefined) }, { limits });
    const call = await worker.startApproved({ id: 'A' }, { tenant });
    await worker.startApproved({ id: 'B' }, { tenant });
    await reviewHeldCalls(worker.services, true);
    expect([await isWoken(call), (await worker.run(call)).hold]).toEqual([false, 'not_before']);
  });
});

describe('a doubt', () => {
  const looking = (lookup, more) => unsigned({ run: noting(bank, lost), recovery: { settle: '1m', lookup }, ...more });
  /** As `recover` leaves it when the ledger had forgotten both the end of this doubt and the other's send. */
  async function besideAnApplied(worker) {
    const doubt = await worker.start({ id: 'A' }, { tenant });
    await sql`update effects set state = 'not_applied' where key = ${doubt.key}`;
    const other = await (await unsigned({ run: () => outcome.ok() })).start({ id: 'A' }, { tenant });
    await sql`update effects set stub = true where key = ${other.key}`;
    await sql`update effects set state = 'unknown' where key = ${doubt.key}`;
    await pass('5 min');
    return doubt;
  }

  test('that is found absent is not resent onto a key that is paid, and replays it', async () => {
    const worker = await looking(() => outcome.notApplied());
    const doubt = await besideAnApplied(worker);
    await worker.run(doubt);
    expect([(await worker.run(doubt)).effect.status, bank]).toEqual(['replayed', ['A']]);
  });

  test("is not resent onto one by the provider's key or by a person, and is contradicted if it had landed", async () => {
    const worker = await looking(undefined, { recovery: { resendWithin: '24h' } });
    const doubt = await besideAnApplied(worker);
    expect((await worker.run(doubt)).request.detail).toContain('holds the same business key');
    expect(await worker.sign(doubt, 'retry')).toMatchObject({ counted: true });
    expect([(await worker.run(doubt)).status, bank]).toEqual(['unknown', ['A']]);
    await worker.sign(doubt, 'applied');
    expect(await eventsOf(doubt, 'effect.contradicted')).toMatchObject([{ reason: expect.stringContaining('twice') }]);
  });

  test.each(['not_applied', 'retry'])(
    'takes no %s that was signed while the send could land, however late it is read',
    async (verdict) => {
      const worker = await looking(undefined);
      const doubt = await worker.start({ id: 'A' }, { tenant });
      const at = await now();
      await pass('5 min');
      await worker.run(doubt);
      expect((await worker.sign(doubt, verdict, { at })).message).toContain('may still land');
      expect(await worker.sign(doubt, verdict)).toMatchObject({ counted: true });
    },
  );

  test('of a terminated task is looked up and not resent', async () => {
    const worker = await looking(() => outcome.notApplied());
    const call = await worker.start({ id: 'A' }, { tenant });
    await endTerminated(database, call.taskId);
    await pass('5 min');
    expect([(await worker.run(call)).effect.status, bank]).toEqual(['not_applied', ['A']]);
  });

  test('that people are asked about is still looked up after a cancellation', async () => {
    const worker = await looking(lost);
    const call = await worker.start({ id: 'A' }, { tenant });
    await pass('5 min');
    expect((await worker.run(call)).status).toBe('unknown');
    await stopTask(sql, call.taskId, CANCELLED);
    await pass('1 s');
    expect((await (await looking(() => outcome.ok())).run(call)).status).toBe('ok');
  });
});

test('a late success on a released effect is contradicted, and paying again takes a signature', async () => {
  const worker = await unsigned();
  const call = await worker.start({ id: 'A' }, { tenant });
  await worker.release(call);
  await withTask(database, call.taskId, (locked) =>
    recordApplied(locked, { key: call.key, fence: 1 }, 'send', { status: 'ok' }),
  );
  expect(await eventsOf(call, 'effect.contradicted')).toHaveLength(1);
  expect((await worker.start({ id: 'A' }, { tenant })).status).toBe('awaiting_approval');
});

test('after a restore, a preview that is locked out opens a request in the place of the old approval', async () => {
  const call = await (await paying()).start({ id: 'A' }, { tenant });
  await freezeForLoss(database)
    .then(() => markRecovered(sql))
    .then(unfreeze);
  const worker = await paying({ preview: () => outcome.authError('Expired.') });
  expect((await worker.run(call)).request.kind).toBe('auth_error');
  await worker.sign(call, 'retry');
  expect((await (await paying()).run(call)).request.detail).toContain('restored');
});

test('a call does not end as expired if a failover has reopened its request since', async () => {
  const worker = await paying();
  const call = await worker.start({ id: 'A' }, { tenant });
  const rows = await loadCallRows(sql, call.taskId, call.key);
  const before = { ...rows, requests: [{ ...rows.requests[0], outcome: 'expired' }] };
  await endUnsent({ ...before, services: worker.services, dispatchedAt: rows.now }, { status: 'expired' });
  expect(await told(call)).toBeNull();
});

test('a step that neither reports nor changes a row throws', async () => {
  const worker = await unsigned();
  const call = await worker.propose({ id: 'A' }, { tenant });
  worker.services.database = { sql, transaction: async () => ({ sends: [] }) };
  await expect(worker.run(call)).rejects.toThrow('neither reported nor changed a row');
});

test('in a list, each verdict sees the claims before it', async () => {
  const limits = [{ currency: 'EUR', max: '250.00', per: '24h' }];
  const payee = ({ id }) => ({ name: 'Acme', account: id === 'X' ? OTHER_IBAN : IBAN });
  const { services, propose } = await unsigned({ payee }, { limits });
  const tool = services.catalog.get('pay');
  const list = [];
  for (const id of ['A', 'A', 'a', 'X', 'B', 'C']) {
    const { taskId, key } = await propose({ id }, { tenant });
    const rows = await loadCallRows(sql, taskId, key);
    const job = { ...rows, services, tool, dispatchedAt: rows.now };
    list.push({ dispatch: job, wish: { to: 'send', tool, facts: await factsOf(job, null) } });
  }
  const claimed = await database.transaction((inside) => passGate(inside, services, list));
  const outcomes = [];
  for (const { dispatch } of list) {
    const { call, requests } = await loadCallRows(sql, dispatch.task.id, dispatch.call.key);
    outcomes.push(
      claimed.some(({ key }) => key === call.key) ? 'claimed' : (call.status ?? call.delay?.status ?? requests[0].kind),
    );
  }
  expect(outcomes).toEqual(['claimed', 'blocked', 'approval', 'approval', 'claimed', 'limit_exceeded']);
});

test('a limit on one tool does not open its currency to another', async () => {
  const tools = ['pay', 'refund'].map((name) => payTool(bank, { name, effect: 'write' }));
  const limit = { max: '500.00', per: '24h' };
  const worker = await deploy({
    tools,
    limits: [
      { ...limit, currency: 'USD' },
      { ...limit, currency: 'EUR', tools: ['refund'] },
    ],
  });
  expect(await told(await worker.start({ id: 'A' }, { tenant }))).toMatchObject({ status: 'limit_exceeded' });
  expect((await worker.start({ id: 'A' }, { tenant, tool: 'refund' })).status).toBe('ok');
});

test('a call to a paying tool that its agent lacks is still a payment that was not made', async () => {
  const { catalog } = (await paying()).services;
  const stage = { agent: { tools: new Map() }, catalog, transcript: { task: { id: 'acme/1', steps: 0 } } };
  const refused = (tool) => rowFor(stage, { tool, args: {} }, { refusal: { status: 'not_offered' } });
  expect([refused('pay'), refused('other')]).toMatchObject([
    { mutating: true, dispatched: false },
    { mutating: false },
  ]);
});
