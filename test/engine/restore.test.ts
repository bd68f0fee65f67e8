import { outcome } from 'countersign';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { keysText } from '../../cli/format.js';
import { unfreezingOf } from '../../engine/holds/freezes.js';
import { enterFound, enterLost } from '../../engine/restore.js';
import { requestCheck } from '../../engine/settlement/check.js';
import { finish } from '../../engine/tasks/finish.js';
import { isBehind, isBehindWitness, witnessStops } from '../../engine/witness.js';
import { CANCELLED } from '../../protocol/task.js';
import { cancel, revoke } from '../../store/ending.js';
import { freezeForLoss, freezesInForce } from '../../store/freezes.js';
import { signedRows } from '../../store/inbox.js';
import { markRecovered, missingFrom, unrecoveredLoss } from '../../store/losses.js';
import { findSchedules, insertSchedule, markDeleted, markPaused } from '../../store/schedules.js';
import { addRefusal, addSubmission, findSubmission, removeSubmission } from '../../store/submissions.js';
import { findTask, stopTask } from '../../store/tasks.js';
import { lost, noting, openWorkbench, payTool, second } from './workbench.js';

const { database, sql, deploy, pass, told, eventsOf, newTenant, freeze, unfreeze } = await openWorkbench();
let bank;
let tenant;
let witness;
beforeEach(() => {
  [bank, tenant, witness] = [[], newTenant(), []];
});
afterEach(async () => {
  await markRecovered(sql);
  await unfreeze();
  await sql`delete from stops`;
});

const host = {
  witnessed: async () => witness,
  witness: async (record) => void witness.push(JSON.parse(JSON.stringify(record))),
};
const deployed = (more, config) => deploy({ tools: [payTool(bank, { effect: 'write', ...more })], host, ...config });

/** As if the backup had been taken before the claim, or before the task began. */
async function forget({ taskId, key }, wholeTask) {
  await sql`
    with logged as (delete from attempts where key = ${key}), watched as (delete from watches where key = ${key})
    delete from effects where key = ${key}`;
  await sql`update calls set status = null where key = ${key}`;
  if (!wholeTask) return;
  await sql`
    with turned as (delete from turns where task_id = ${taskId}), called as (delete from calls where key = ${key}),
      decided as (delete from decisions where task_id = ${taskId}), asked as (delete from requests where task_id = ${taskId}),
      told as (delete from events where task_id = ${taskId})
    delete from tasks where id = ${taskId}`;
}
async function enterMissing() {
  await isBehind(database, witness);
  const missing = await missingFrom(sql, witness);
  const entered = await enterLost(
    database,
    missing.map(({ key, fence, isStop }) => ({
      key,
      fence,
      isStop,
      said: missing.filter((each) => each.fence === fence),
    })),
  );
  await markRecovered(sql);
  return entered;
}
const failOver = () => sql`update clock.server set started_at = started_at + '1 s'`;
const recover = () => enterMissing().then(unfreeze);

/** The witness takes the stops, and the ledger forgets that it had any. */
async function forgetStops() {
  await witnessStops(database, host);
  await sql`delete from stops`;
}

test('a ledger that is behind the witness freezes before anything is sent, until it has been recovered', async () => {
  const worker = await deployed();
  await forget(await worker.start({ id: 'A' }, { tenant }), true);
  const calls = await Promise.all(['A', 'B'].map((id) => worker.start({ id }, { tenant })));
  const freezes = await freezesInForce(sql);
  expect([calls.map(({ hold }) => hold), freezes.length, bank]).toEqual([['frozen', 'frozen'], 1, ['A']]);
  await expect(unfreezingOf(sql, freezes[0].id)).rejects.toThrow('countersign recover');

  await recover();
  const reports = await Promise.all(calls.map(worker.run));
  expect([reports.map(({ status }) => status), bank]).toEqual([
    ['blocked', 'ok'],
    ['A', 'B'],
  ]);
});

describe.each([
  ['its task', true],
  ['its claim', false],
])('a send that is forgotten with %s', (_, wholeTask) => {
  test('counts against the limits, is neither looked up nor resent, and replays once a person has found it', async () => {
    const recovery = { resendWithin: 'forever', lookup: noting(bank, outcome.notApplied) };
    const worker = await deployed({ recovery }, { limits: [{ currency: 'EUR', max: '150.00', per: '24h' }] });
    const call = await worker.start({ id: 'A' }, { tenant });
    await forget(call, wholeTask);
    await recover();
    await pass('1 h');
    expect(Object.keys((await worker.run(call)).request.policy)).toEqual(['applied', 'not_applied', 'abort']);
    expect((await worker.start({ id: 'B' }, { tenant })).status).toBe('limit_exceeded');
    expect(await eventsOf(call, 'task.failed')).toHaveLength(wholeTask ? 1 : 0);
    await worker.sign(call, 'applied');
    expect([await told(await worker.start({ id: 'A' }, { tenant })), bank]).toMatchObject([{ replayed: true }, ['A']]);
  });
});

test('a forgotten resend puts a refused effect back in doubt', async () => {
  const worker = await deployed({ run: () => outcome.rateLimited() });
  const call = await worker.start({ id: 'A' }, { tenant });
  witness.push({ ...witness[0], fence: 2 });
  await recover();
  expect((await worker.run(call)).request).toMatchObject({ kind: 'unknown_outcome', fence: 2 });
});

test('a forgotten send of a call that has ended otherwise stops its task, which had gone on without it', async () => {
  const call = await (await deployed({ run: () => outcome.failed('No.') })).start({ id: 'A' }, { tenant });
  witness.push({ ...witness[0], fence: 2 });
  await recover();
  expect(await sql`select stop from tasks where id = ${call.taskId}`).toMatchObject([{ stop: { code: 'forgotten' } }]);
});

test.each([
  ['nothing', () => {}],
  ['an older refusal', (id) => addRefusal(sql, { id, tenant }, { code: 'refused', message: 'Too early.' })],
])('a task of which the ledger has %s fails with an event', async (_, leave) => {
  const taskId = `${tenant}/lost`;
  await leave(taskId);
  await finish({ database })({ taskId, stop: CANCELLED });
  expect(await eventsOf({ taskId }, 'task.failed')).toMatchObject([{ error: { code: 'forgotten' } }]);
});

test('two forgotten sends may share a business key', async () => {
  const refused = await (await deployed({ run: () => outcome.failed('No.') })).start({ id: 'A' }, { tenant });
  const made = await (await deployed()).start({ id: 'A' }, { tenant });
  for (const call of [refused, made]) await forget(call, false);
  await recover();
  expect(await sql`select state from effects where tenant = ${tenant}`).toEqual(Array(2).fill({ state: 'unknown' }));
});

test.each(['payment', 'undo'])(
  'a forgotten payment ends released by its forgotten undo, with the %s resolved first',
  async (first) => {
    const worker = await deployed();
    const payment = await worker.start({ id: 'A' }, { tenant });
    await forget(payment, true);
    const undo = { key: (first === 'undo' ? 'c' : 'd').repeat(64), taskId: `${tenant}/undo` };
    witness.push({ ...witness[0], ...undo, businessKey: null, undoes: payment.key });
    await recover();
    for (const call of first === 'undo' ? [undo, payment] : [payment, undo]) {
      await worker.run(call);
      await worker.sign(call, 'applied');
    }
    expect(await sql`select state from effects where key = ${payment.key}`).toEqual([{ state: 'released' }]);
    expect(await eventsOf(payment, 'effect.undone')).toMatchObject([{ undoTaskId: undo.taskId }]);
  },
);

test('approvals from before the loss are void, signed or not, and stop a resend', async () => {
  const worker = await deployed({ effect: 'destructive', recovery: { resendWithin: '9d' }, run: noting(bank, lost) });
  const inDoubt = await worker.startApproved({ id: 'A' }, { tenant });
  const calls = [await worker.start({ id: 'B' }, { tenant }), await worker.start({ id: 'C' }, { tenant })];
  await worker.sign(calls[0]);
  witness.push({ ...witness[0], key: 'f'.repeat(64), taskId: `${tenant}/gone`, businessKey: 'gone' });
  await pass('1 min');
  await recover();
  for (const call of [inDoubt, ...calls]) expect((await worker.run(call)).request.detail).toMatch(/has been restored/);
  await worker.sign(calls[1], 'approve', { by: second });
  await worker.run(calls[1]);
  expect(bank).toEqual(['A', 'C']);
});

test('whoever signed a forgotten send sees it in doubt, even if the ledger has forgotten the last signature', async () => {
  const worker = await deployed({ effect: 'destructive' });
  const call = await worker.startApproved({ id: 'A' }, { tenant });
  await forget(call);
  await sql`update requests set outcome = null where topic = ${call.key}`;
  await recover();
  expect(await signedRows(sql, { tenant, subject: 'first' }, 3_600_000, 10)).toMatchObject([{ fate: 'in_doubt' }]);
});

test('a restore that lost no send voids the approvals too, once an operator has told of it', async () => {
  const worker = await deployed({ effect: 'destructive' });
  const call = await worker.start({ id: 'A' }, { tenant });
  await worker.sign(call);
  await pass('1 min');
  await freezeForLoss(database);
  await recover();
  expect([(await worker.run(call)).request.detail, bank]).toEqual([expect.stringMatching(/has been restored/), []]);
});

test('an open approval from before the loss is withdrawn if its call ends without it', async () => {
  const call = await (await deployed({ effect: 'destructive' })).start({ id: 'A' }, { tenant });
  const worker = await deployed();
  await worker.start({ id: 'A' }, { tenant });
  witness.push({ ...witness[0], key: 'b'.repeat(64), taskId: `${tenant}/gone`, businessKey: 'gone' });
  await pass('1 min');
  await recover();
  expect((await worker.run(call)).status).toBe('ok');
  expect(await eventsOf(call, 'request.closed')).toMatchObject([{ outcome: 'void' }]);
});

test('a claim whose details make no sense still becomes a doubt, so that it freezes only once', async () => {
  witness.push({ key: 'e'.repeat(64), fence: 1, amount: { value: '-1', currency: '?' } });
  await recover();
  expect(await isBehind(database, witness)).toBe(false);
  expect(await sql`select state from effects where key = ${witness[0].key}`).toEqual([{ state: 'unknown' }]);
});

test('nothing is sent that the witness has not taken', async () => {
  const call = await (await deployed({}, { host: { witness: async () => lost() } })).start({ id: 'A' }, { tenant });
  expect([call.effect.status, bank]).toEqual(['not_applied', []]);
  await pass('1 min');
  expect([(await (await deployed()).run(call)).status, bank]).toEqual(['ok', ['A']]);
});

describe('a failover that has lost a payment', () => {
  async function loseAPayment() {
    await forget(await (await deployed()).start({ id: 'A' }, { tenant }), true);
    await failOver();
  }
  /** The signals of older claims have overtaken the lost one. */
  const crowded = { ...host, witnessed: async (reach) => (reach === 'far' ? witness : []) };

  test('is noticed by a worker that had read the witness just before it', async () => {
    async function witnessed(reach) {
      const marks = [...witness];
      if (reach === 'latest' && bank.length === 0) await loseAPayment();
      return marks;
    }
    const worker = await deployed(undefined, { host: { ...host, witnessed } });
    expect([(await worker.start({ id: 'A' }, { tenant })).hold, bank]).toEqual(['frozen', ['A']]);
  });

  test.each([
    ['a claim', async () => (await deployed(undefined, { host: crowded })).start({ id: 'A' }, { tenant })],
    ['a chore', () => isBehindWitness(database, crowded)],
    ['the outbox of stops', () => freeze({ tenant: 'other' }).then(() => witnessStops(database, crowded))],
  ])('is noticed by %s, though the latest marks are all there', async (_, look) => {
    await loseAPayment();
    await look();
    expect([await unrecoveredLoss(sql), bank]).toEqual([expect.any(String), ['A']]);
  });
});

test('nothing is claimed after a failover that comes while an earlier one is looked into', async () => {
  const witnessed = (reach) => (reach === 'far' ? failOver().then(() => []) : []);
  const worker = await deployed(undefined, { host: { ...host, witnessed } });
  await failOver();
  await expect(worker.start({ id: 'A' }, { tenant })).rejects.toThrow('failed over');
  expect(bank).toEqual([]);
});

test('after a failover that has lost nothing, the witness is read far back once, and payments go on', async () => {
  const reaches = [];
  const witnessed = async (reach) => reaches.push(reach) && witness;
  const worker = await deployed(undefined, { host: { ...host, witnessed } });
  await failOver();
  await Promise.all(['A', 'B', 'C'].map((id) => worker.start({ id }, { tenant })));
  expect([bank.toSorted(), reaches.filter((reach) => reach === 'far')]).toEqual([['A', 'B', 'C'], ['far']]);
});

describe('a claim that a failover takes before the witness has it', () => {
  /** A worker whose claim is lost, and which then stands still for `meanwhile`. */
  const stalling = (meanwhile) =>
    deployed(undefined, {
      host: {
        ...host,
        async witness(record) {
          await forget(record, false);
          await meanwhile(record);
          await host.witness(record);
        },
      },
    });

  test('is not sent, since another task may have paid its business key', async () => {
    const other = await deployed();
    const worker = await stalling(() => other.start({ id: 'A' }, { tenant }));
    await worker.start({ id: 'A' }, { tenant });
    expect(bank).toEqual(['A']);
  });

  test('does not give back the claim that another worker has made under the same fence', async () => {
    let sending;
    let answer;
    const other = await deployed({
      run: noting(bank, () => new Promise((resolve) => (answer = () => resolve(outcome.ok())))),
    });
    const worker = await stalling(async (call) => {
      sending = other.run(call);
      await expect.poll(() => bank).toEqual(['A']);
    });
    const { key } = await worker.start({ id: 'A' }, { tenant });
    const effects = await sql`select state from effects where key = ${key}`;
    answer();
    expect([effects, (await sending).status, bank]).toEqual([[{ state: 'unknown' }], 'ok', ['A']]);
  });
});

test("a sender whose fence a failover has reissued freezes the deployment, and frees no other's claim", async () => {
  let sending;
  let timeOut;
  // Its check came before the witness had the first claim.
  const other = await deployed(
    { run: noting(bank, () => new Promise((_, reject) => (timeOut = () => reject(new Error('504'))))) },
    { host: { ...host, witnessed: async () => [] } },
  );
  const worker = await deployed({
    async run() {
      await forget(call, false);
      sending = other.run(call);
      await expect.poll(() => bank).toEqual(['A']);
      return outcome.rateLimited();
    },
  });
  const call = await worker.propose({ id: 'A' }, { tenant });
  await worker.run(call);
  timeOut();
  await sending;
  const effects = await sql`select state from effects where key = ${call.key}`;
  expect([effects, await freezesInForce(sql)]).toMatchObject([[{ state: 'unknown' }], [{ setBy: 'a worker' }]]);
});

test('a claim that a resend has overtaken is not sent, and is not dated as if it had been', async () => {
  const resending = { recovery: { resendWithin: 'forever' } };
  const other = await deployed(resending);
  const stall = (call) => pass('10 min').then(() => other.run(call));
  const worker = await deployed(resending, { host: { ...host, witness: stall } });
  const { key } = await worker.start({ id: 'A' }, { tenant });
  const effects =
    await sql`select fence, went_out_at(effects) > first_sent_at + '9 min' as later from effects where key = ${key}`;
  expect([effects, bank]).toEqual([[{ fence: 2, later: true }], ['A']]);
});

test('a payment from a statement holds its business key, and is entered once', async () => {
  const found = { tenant, tool: 'pay', businessKey: 'pay:A', amount: { value: '100.00', currency: 'EUR' } };
  const stub = await enterFound(database, { ...found, reference: 'AB'.repeat(16) });
  await expect(enterFound(database, { ...found, reference: 'ab'.repeat(16) })).rejects.toThrow('already');
  const worker = await deployed();
  const call = await worker.start({ id: 'A' }, { tenant });
  await worker.run(stub);
  await worker.sign(stub, 'applied');
  expect([stub.key.slice(0, 4), call.status, (await worker.run(call)).status, bank]).toEqual([
    'abab',
    'blocked',
    'conflict',
    [],
  ]);
});

test('a forgotten payment is watched, and its return frees its business key', async () => {
  const checked = [];
  const check = (args, { preview, input, result }) => {
    checked.push({ id: args.id, preview, input, result });
    return outcome.returned('AC04');
  };
  const recovery = { lookup: () => outcome.ok({ number: 7 }) };
  const worker = await deployed({ preview: () => ({ iban: 'DE89' }), recovery, settlement: { check } });
  const call = await worker.start({ id: 'A' }, { tenant, input: { run: 3 } });
  await forget(call, true);
  await recover();
  await worker.run(call);
  await worker.sign(call, 'applied');
  await pass('1 min');
  expect(await worker.check(call)).toBe('returned');
  expect(checked).toEqual([{ id: 'A', preview: { iban: 'DE89' }, input: { run: 3 }, result: { number: 7 } }]);
  expect((await worker.start({ id: 'A' }, { tenant })).request.warnings).toEqual([
    expect.stringContaining('came back'),
  ]);
});

test('a grouped payment from a statement holds each of its keys, and is checked as a tool would be', async () => {
  const amount = { value: '100.00', currency: 'EUR' };
  const payee = { payee: 'Acme', payeeId: 'V1', account: 'de89 3704 0044 0532 0130 00' };
  const found = { tenant, tool: 'pay', businessKey: ['pay:A', 'pay:B'], amount, ...payee };
  for (const [bad, message] of [
    [{ businessKey: ['pay:A', 'pay:A '] }, 'has pay:A twice'],
    [{ businessKey: ['pay:A', ''] }, 'key number 2'],
    [{ payee: undefined }, 'its name'],
    [{ account: undefined }, 'its account'],
  ])
    await expect(enterFound(database, { ...found, ...bad })).rejects.toThrow(message);
  const stub = await enterFound(database, found);
  expect([keysText(stub), stub.payeeId, stub.account]).toEqual(['pay:A +1 more', 'V1', 'DE89370400440532013000']);
  await expect(enterFound(database, { ...found, businessKey: ['pay:B', 'pay:A'] })).rejects.toThrow('already');
  const worker = await deployed();
  for (const id of ['A', 'B']) expect((await worker.start({ id }, { tenant })).status).toBe('blocked');
});

test('a payment from a statement cannot be checked, and the refusal says why', async () => {
  const amount = { value: '100.00', currency: 'EUR' };
  const stub = await enterFound(database, { tenant, tool: 'pay', businessKey: 'pay:A', amount });
  const worker = await deployed({ settlement: { check: () => outcome.ok() } });
  await worker.run(stub);
  await worker.sign(stub, 'applied');
  await expect(requestCheck(database, stub.key)).rejects.toThrow('`recover` entered it');
});

describe('a stop that the ledger has lost', () => {
  test('a freeze still holds every payment, and comes back under its own ID', async () => {
    const worker = await deployed();
    const { id } = await freeze({ tenant });
    await witnessStops(database, host);
    await sql`delete from freezes where id = ${id}`;
    expect([(await worker.start({ id: 'A' }, { tenant })).hold, bank]).toEqual(['frozen', []]);
    await enterMissing();
    expect(await freezesInForce(sql)).toContainEqual(expect.objectContaining({ id, tenant, reason: 'Fraud.' }));
    expect(await isBehind(database, witness)).toBe(false);
  });

  test('is noticed before newer stops can hide it', async () => {
    const { id } = await freeze({ tenant });
    await witnessStops(database, host);
    await sql`delete from freezes where id = ${id}`;
    await freeze({ tenant: 'other' });
    await witnessStops(database, host);
    expect(await isBehind(database, witness.slice(1))).toBe(true);
  });

  test('a revocation stops the grants that it had covered, and no later one', async () => {
    const worker = await deployed();
    const earlier = await worker.propose({ id: 'A' }, { tenant });
    await revoke(database, tenant, 'clerk', 'security');
    await forgetStops();
    witness = witness.filter(({ details }) => details.kind === 'revocation');
    await sql`with gone as (delete from revocations) update tasks set stop = null where tenant = ${tenant}`;
    await pass('1 min');
    const [{ now: grantedAt }] = await sql`select now()`;
    const later = await worker.propose({ id: 'B' }, { tenant, grantedAt });
    await recover();
    for (const call of [earlier, later]) await worker.run(call);
    expect([(await findTask(sql, earlier.taskId)).stop, bank]).toMatchObject([
      { code: 'revoked', by: 'security' },
      ['B'],
    ]);
    expect(await sql`select subject from revocations where tenant = ${tenant}`).toEqual([{ subject: 'clerk' }]);
  });

  test.each([
    ['running', false],
    ['cancelled', true],
  ])('a cancellation stops its task, which is then %s', async (state, wholeTask) => {
    const call = await (await deployed()).propose({ id: 'A' }, { tenant });
    await stopTask(sql, call.taskId, { ...CANCELLED, by: 'first' });
    await forgetStops();
    await sql`update tasks set stop = null where id = ${call.taskId}`;
    await forget(call, wholeTask);
    await recover();
    expect(await findTask(sql, call.taskId)).toMatchObject({ state, stop: { code: 'cancelled', by: 'first' } });
  });

  test.each(['queued', 'forgotten'])('a cancellation from before admission stops a task that is now %s', async (is) => {
    const id = `${tenant}/queued`;
    const work = { agent: 'call:pay', fingerprint: 'A', taskQueue: 'engine', batch: 'march', envelope: null };
    const send = () => addSubmission(database, { id, tenant, subject: null, ...work });
    await send();
    await cancel(database, id, { ...CANCELLED, by: 'first' });
    await forgetStops();
    await sql`update submissions set stop = null where task_id = ${id}`;
    if (is === 'forgotten') await removeSubmission(sql, id);
    await recover();
    await send();
    expect(await findSubmission(sql, id)).toMatchObject({ error: null, stop: { by: 'first' } });
  });

  describe.each([
    ['a business key', {}],
    ['the same arguments', { businessKey: undefined, repeatable: true }],
  ])('a rejection is remembered for %s', (_, keyed) => {
    test.each([
      ['its task is forgotten', true, false],
      ['its request is open again', false, false],
      ['it had overturned an approval', false, true],
    ])('when %s', async (_, wholeTask, late) => {
      const strict = await deployed({ ...keyed, effect: 'destructive' });
      const call = await strict.start({ id: 'A' }, { tenant });
      if (late) await strict.sign(call);
      await strict.sign(call, 'reject', { by: second, reason: 'A forged invoice.' });
      await forgetStops();
      await sql`
        with gone as (delete from decisions where task_id = ${call.taskId} and verdict = 'reject')
        update requests set outcome = ${late ? 'approve' : null} where topic = ${call.key}`;
      await forget(call, wholeTask);
      await recover();
      const again = await (await deployed(keyed)).start({ id: 'A' }, { tenant });
      expect([(await told(call)).status, bank]).toEqual(['rejected', []]);
      expect(again.request.warnings).toEqual([expect.stringMatching(/second rejected .*A forged invoice/)]);
    });
  });

  test.each([
    ['pause', (schedule) => markPaused(sql, schedule, true), ['paused']],
    ['deletion', (schedule) => markDeleted(sql, schedule), []],
  ])("a schedule's %s comes back", async (_, stop, states) => {
    const id = `${tenant}/rent`;
    const grant = { grantId: id, id, name: 'rent', tenant, subject: 'clerk', scopes: [], grantedAt: new Date() };
    await stop(await insertSchedule(database, { ...grant, work: {}, cron: '0 0 1 * *', timeZone: 'UTC' }));
    await forgetStops();
    await sql`update schedules set paused = false, deleted_at = null where id = ${id}`;
    await recover();
    expect((await findSchedules(sql, id)).map(({ state }) => state)).toEqual(states);
  });

  test('one that makes no sense is reported, and freezes only once', async () => {
    witness.push({ key: 'a'.repeat(64), fence: 1, isStop: true, details: { kind: 'freeze', id: '\0' } });
    expect((await enterMissing()).unreadable).toMatchObject([{ key: witness[0].key, isStop: true }]);
    expect(await isBehind(database, witness)).toBe(false);
  });
});

test('a stop stays in the outbox while the witness is away', async () => {
  const { id } = await freeze({ tenant });
  await expect(witnessStops(database, { ...host, witness: async () => lost() })).rejects.toThrow('504');
  await witnessStops(database, host);
  await witnessStops(database, host);
  expect(witness).toMatchObject([{ details: { kind: 'freeze', id } }]);
});
