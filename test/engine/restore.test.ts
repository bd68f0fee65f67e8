import { outcome } from 'countersign';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { unfreezingOf } from '../../engine/freezes.js';
import { enterFound, isBehind, sendBehind } from '../../engine/restore.js';
import { freezeForLoss, freezesInForce } from '../../store/freezes.js';
import { enterStub, markRecovered } from '../../store/losses.js';
import { lost, noting, openWorkbench, payTool, second } from './workbench.js';

const { database, sql, deploy, pass, told, eventsOf, newTenant, unfreeze } = await openWorkbench();
let bank;
let tenant;
let witness;
beforeEach(() => {
  [bank, tenant, witness] = [[], newTenant(), []];
});
afterEach(() => markRecovered(sql).then(unfreeze));

const host = { witnessed: async () => witness, witness: async (send) => void witness.push(send) };
const deployed = (more, config) => deploy({ tools: [payTool(bank, { effect: 'write', ...more })], host, ...config });

/** As if the backup had been taken before the claim, or before the task began. */
async function forget({ taskId, key }, wholeTask) {
  await sql`with logged as (delete from attempts where key = ${key}) delete from effects where key = ${key}`;
  await sql`update calls set status = null where key = ${key}`;
  if (!wholeTask) return;
  await sql`
    with turned as (delete from turns where task_id = ${taskId}), called as (delete from calls where key = ${key})
    delete from tasks where id = ${taskId}`;
}
async function recover() {
  await isBehind(database, witness);
  for (const send of witness) await enterStub(database, sendBehind({ key: send.key, fence: send.fence }, [send]));
  await markRecovered(sql);
  await unfreeze();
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
