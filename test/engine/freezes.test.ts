import { outcome } from 'countersign';
import { testApprover } from 'countersign/testing';
import { afterEach, expect, test } from 'vitest';
import { readPrivateKey } from '../../auth/approver-keys.js';
import { signDecision } from '../../auth/decision.js';
import { lacksOperator, liftFreeze, setFreeze, unfreezingOf } from '../../engine/holds/freezes.js';
import { coversAnyCall, freezesInForce } from '../../store/freezes.js';
import { recordApplied } from '../../store/outcomes.js';
import { withTask } from '../../store/tasks.js';
import { cliHere, folderWith } from '../support/cli.js';
import { cfo, first, lost, openWorkbench, payTool } from './workbench.js';

const { url, database, sql, deploy, unfreeze, newTenant, pass } = await openWorkbench();
const ofAcme = testApprover({ subject: 'of-acme', tenants: ['acme'] });
const bank = [];
const worker = await deploy({
  tools: [payTool(bank, { effect: 'write' })],
  approvers: [first, cfo, ofAcme].map(({ entry }) => entry),
});
afterEach(unfreeze);

const freeze = (scope) => setFreeze(database, { reason: 'Fraud.', by: 'dana', ...scope });
const signed = async ({ id }, { key }, verdict = 'approve', change = {}) =>
  signDecision({ ...(await unfreezingOf(sql, id)), ...change }, { verdict }, readPrivateKey(key));
const lift = ({ id }, jws) => liftFreeze(database, 'engine', id, jws);

test.each([
  ['a stranger', {}, testApprover(), /no configured approver/],
  ['one who is no operator', {}, cfo, /no operator/],
  ["one tenant's operator, of all", {}, ofAcme, /covers every tenant/],
  ["one tenant's operator, of another", { tenant: 'globex' }, ofAcme, /covers globex/],
])('%s cannot lift it', async (_, scope, by, why) => {
  const frozen = await freeze(scope);
  await expect(lift(frozen, await signed(frozen, by))).rejects.toThrow(why);
  expect(await freezesInForce(sql)).toHaveLength(1);
});

test('a signature lifts only the freeze and the deployment that it is for, once', async () => {
  const [one, other] = [await freeze({ tenant: 'acme' }), await freeze({ tenant: 'acme' })];
  const jws = await signed(one, ofAcme);
  for (const wrong of [
    jws,
    await signed(other, first, 'reject'),
    await signed(other, first, 'approve', { deployment: 'x' }),
  ])
    await expect(lift(other, wrong)).rejects.toThrow('something other');
  await lift(one, jws);
  await expect(lift(one, jws)).rejects.toMatchObject({ code: 'not_found' });
  expect(await freezesInForce(sql)).toMatchObject([{ id: other.id }]);
});

test.each([{ tool: 'pay,refund' }, { tool: '' }, { tenant: '' }, { reason: ' ' }])(
  '%j freezes nothing',
  async (order) => {
    await expect(freeze(order)).rejects.toMatchObject({ code: 'invalid_input' });
    expect(await freezesInForce(sql)).toEqual([]);
  },
);

test('the commands need only the database', async () => {
  const options = { cwd: folderWith({ 'key.pem': first.key }), env: { DATABASE_URL: url } };
  const { json, stderr } = await cliHere(
    ['freeze', '--tool', 'p*', '--reason', 'Fraud.', '--by', 'dana', '--json'],
    options,
  );
  const { id } = json;
  expect([stderr, await coversAnyCall(sql, json)]).toEqual([expect.stringContaining('Check the spelling'), false]);
  const call = await worker.start({ id: 'A' });
  expect((await cliHere(['freeze', '--list', '--json'], options)).json).toMatchObject([{ id, setBy: 'dana', held: 1 }]);
  expect(await coversAnyCall(sql, json)).toBe(true);
  const { stdout } = await cliHere(['unfreeze', id, '--key', 'key.pem', '--yes'], options);
  expect(stdout).toMatch(/Covers +p\* of every tenant\nCalls held +1,.*\nLifted/);
  expect([(await worker.run(call)).status, bank]).toEqual(['ok', ['A']]);
});

test('a freeze that nobody could lift says so', async () => {
  await deploy({ tools: [], approvers: [ofAcme.entry] });
  expect(await lacksOperator(sql, 'engine', await freeze({ tenant: 'acme' }))).toBeUndefined();
  expect(await lacksOperator(sql, 'engine', await freeze({ tenant: '*' }))).toMatch(/No approver can lift/);
});

test('a frozen resend is looked up again after a lookup that failed', async () => {
  const tenant = newTenant();
  let lookup = lost;
  const recovery = { resendWithin: 'forever', lookup: () => lookup() };
  const run = () => freeze({ tenant }).then(lost);
  const worker = await deploy({ tools: [payTool([], { effect: 'write', recovery, run })] });
  const call = await worker.start({ id: 'A' }, { tenant });
  await pass('1 h');
  const held = await worker.run(call);
  expect(held).toMatchObject({ hold: 'frozen' });
  expect(held.retryAfterMs).toBeLessThanOrEqual(10 * 60_000);
  lookup = outcome.ok;
  await pass('11 min');
  expect(await worker.run(call)).toMatchObject({ status: 'ok' });
});

test('a late success wakes the workflow of a resend that is frozen', async () => {
  const tenant = newTenant();
  const run = () => freeze({ tenant }).then(lost);
  const worker = await deploy({
    tools: [payTool([], { effect: 'write', recovery: { resendWithin: 'forever' }, run })],
  });
  const { taskId, key } = await worker.start({ id: 'A' }, { tenant });
  await pass('1 min');
  expect(await worker.run({ taskId, key })).toMatchObject({ hold: 'frozen' });
  await withTask(database, taskId, (locked) => recordApplied(locked, { key, fence: 1 }, 'send', { status: 'ok' }));
  expect(await sql`select what from nudges where call_key = ${key}`).toEqual([{ what: 'recheck' }]);
});
