// Every operation, as every kind of caller.

import { randomUUID } from 'node:crypto';
import { outcome } from 'countersign';
import { expect, test } from 'vitest';
import { keyIdOf, readPrivateKey } from '../../auth/approver-keys.js';
import { sign, signDecision } from '../../auth/decision.js';
import { decisionOnList, entryOn } from '../../protocol/decision.js';
import { CountersignError } from '../../protocol/errors.js';
import { checkFile } from '../../protocol/files.js';
import { Denied } from '../../service/caller.js';
import { OPERATIONS } from '../../service/table.js';
import { attachFiles } from '../../store/files.js';
import { insertSchedule } from '../../store/schedules.js';
import { withTask } from '../../store/tasks.js';
import { first, openWorkbench, payTool } from '../engine/workbench.js';
import { eventually } from '../support/stack.js';
import { caller, serviceOn } from './callers.js';

const { database, sql, deploy, freeze, unfreeze, service } = await openWorkbench();
const call = serviceOn(database);

const CALLERS = {
  foreigner: caller('clerk', { tenant: 'globex', reads: true, operates: true, approves: true }),
  stranger: caller('stranger'),
  owner: caller('clerk', { scopes: ['payments:write'] }),
  approver: caller('first', { approves: true }),
  reader: caller('reader', { reads: true }),
  operator: caller('operator', { operates: true }),
};
const { foreigner, stranger, owner, operator } = CALLERS;

let whileSending = async () => {};
const settlement = { check: () => outcome.pending(), expectWithin: '3d' };
const run = () => whileSending().then(() => outcome.accepted({ receipt: 'Secret' }));
const worker = await deploy({
  tools: [
    payTool([], { run, settlement, mandate: { role: 'approver' } }),
    payTool([], { name: 'wire', direct: true, scopes: ['payments:write'] }),
  ],
  limits: [{ currency: 'EUR', max: '1000000.00', per: '24h', by: 'payee' }],
});

/** All that is the owner's has the word "Secret" in it. */
const secret = () => ({ id: `Secret-${randomUUID()}`, to: 'Secret Ltd' });
const about = ({ taskId }) => ({ id: taskId.slice('acme/'.length), tenant: 'acme' });
const waiting = (more) => worker.start(secret(), more);
async function paid() {
  const payment = await worker.startApproved(secret());
  await worker.complete(payment);
  return payment;
}
async function schedule() {
  const name = randomUUID();
  const grant = { tenant: 'acme', subject: 'clerk', scopes: [], grantedAt: new Date(), grantId: name };
  const work = { agent: 'puppet', goal: 'Secret.' };
  await insertSchedule(database, { ...grant, id: `acme/${name}`, name, work, cron: '0 9 * * *', timeZone: 'UTC' });
  return { name };
}
const signed = (request, verdict) => signDecision(request, { verdict }, readPrivateKey(first.key));
const [open, done, standing] = [await waiting(), await paid(), await schedule()];
const queued = { agent: 'puppet', goal: 'Pay.', id: 'Secret' };
await call(owner, 'startTask', queued);

// What an answer shows of the owner's things: all, or none. A number is a refusal.
const [all, none] = ['all', 'none'];
const STATUS = { not_found: 404, conflict: 409, refused: 422, unavailable: 503 };
const statusOf = (error) => (error instanceof Denied ? 403 : (STATUS[error.code] ?? error.message));
const showing = (mark, answer) => answer.then((body) => (JSON.stringify(body).includes(mark) ? all : none), statusOf);

const reading =
  (input = {}, mark = 'Secret') =>
  (who, name) =>
    showing(mark, call(who, name, input));

const WRITTEN = [
  'tasks',
  'schedules',
  'deliveries',
  'requests',
  'undos',
  'freezes',
  'revocations',
  'submissions',
  'mandates',
  'uploads',
];
async function contents() {
  const client = await database.connect();
  const text = WRITTEN.map((table) => `(select array_agg(${table}::text) from ${table}) as ${table}`).join();
  return (await client.query(`select ${text}`).finally(() => client.release())).rows;
}

/** Each caller gets a target of their own. A refusal must change nothing, and any other answer something. */
const writing =
  (prepare, mark = () => 'Secret') =>
  async (who, name) => {
    const input = await prepare();
    const before = await contents();
    const found = await showing(mark(input), call(who, name, input));
    expect(JSON.stringify(await contents()) === JSON.stringify(before)).toBe(typeof found !== 'string');
    return found;
  };

async function deciding(who, name) {
  const { request } = await waiting();
  await call(who, name, { decisions: [await signed(request, 'reject')] });
  return (await sql`select from deliveries where request_id = ${request.id}`).length > 0 ? all : none;
}

async function listing() {
  const entries = [entryOn((await waiting()).request, 'reject')];
  return { entries, decision: await sign(decisionOnList('acme', entries), readPrivateKey(first.key)) };
}
const list = await call(owner, 'sendDecisionList', await listing());

async function freezingASend(who, name) {
  let found;
  whileSending = async () => {
    found = await writing(() => ({ tenant: 'acme', reason: 'A drill.' }))(who, name);
  };
  await paid();
  whileSending = async () => {};
  await unfreeze();
  return found;
}

const frozen = await freeze({ tenant: 'acme', tool: 'other', reason: 'Secret.' });
const freezing = () => freeze({ tenant: 'acme', tool: 'other', reason: 'Secret.' });
async function lifting() {
  const { id } = await freezing();
  const { unfreezing } = await call(owner, 'getUnfreezing', { id });
  return { id, decision: await signed(unfreezing, 'approve') };
}
async function leaving() {
  const subject = randomUUID();
  await waiting({ subject });
  return { subject, tenant: 'acme' };
}
async function paused() {
  const input = await schedule();
  await call(owner, 'pauseSchedule', input);
  return input;
}
/** A worker makes the grant, for whoever the token names. So it is enough to get as far as Temporal. */
const withoutTemporal = serviceOn(database, () => Promise.reject(new CountersignError('unavailable', 'Away.')));
const granting = (who, name) =>
  withoutTemporal(who, name, { name: 'daily', agent: 'puppet', goal: 'Pay.', cron: '0 9 * * *' }).catch(statusOf);

const bounds = {
  tool: 'pay',
  requesters: ['payer'],
  accounts: ['Secret'],
  currency: 'EUR',
  each: '1.00',
  until: '2999-01-01',
  limits: [{ max: '1.00', per: '1d' }],
};
async function granted() {
  const asked = await worker.askForMandate(bounds, { subject: 'clerk' });
  await worker.sign(asked.request);
  return asked;
}
const mandate = await granted();
const asked = { ...bounds, id: 'Secret-mandate' };
await call(owner, 'createMandate', asked);

const invoice = await checkFile({ name: 'invoice.txt', data: 'Secret' });
const withFile = await worker.propose(secret());
await withTask(database, withFile.taskId, (locked) => attachFiles(locked.sql, locked.task, [invoice]));
await worker.run(withFile);

const filed = { id: 'Secret', calls: [{ id: 'Secret-line', tool: 'wire', args: secret() }] };
await call(owner, 'startRun', filed);

const acme = { tenant: 'acme' };
const keyId = keyIdOf(readPrivateKey(first.key));
const reason = 'It came back.';
// biome-ignore format: it is a table
const TABLE = {
  //                 foreigner stranger owner approver reader operator
  startTask:       [[none,     409,     all,  409,     409,   409 ], reading(queued, 'acme/Secret')],
  startRun:        [[none,     none,    all,  none,    none,  none], reading(filed, '"taskId":"acme/Secret-line')],
  getBatch:        [[404,      404,     all,  all,     all,   404 ], reading({ ...acme, id: 'Secret' })],
  listTasks:       [[none,     none,    all,  none,    all,   none], reading(acme)],
  getTask:         [[404,      404,     all,  404,     all,   404 ], reading(about(done))],
  getSteps:        [[404,      404,     all,  404,     all,   404 ], reading(about(done))],
  cancelTask:      [[404,      404,     all,  404,     403,   none], writing(() => waiting().then(about))],
  revoke:          [[403,      403,     403,  403,     403,   none], writing(leaving, () => 'acme/')],
  addFile:         [[none,     none,    none, none,    none,  none], writing(() => ({ name: 'a.txt', data: Buffer.from(randomUUID()) }))],
  getFile:         [[404,      404,     all,  all,     all,   404 ], reading({ ...acme, sha256: invoice.sha256 }, invoice.data.join())],
  listRequests:    [[none,     none,    all,  all,     all,   none], reading(acme)],
  getRequest:      [[404,      404,     all,  all,     all,   404 ], reading({ ...acme, id: open.request.id })],
  checkSigning:    [[none,     none,    all,  all,     all,   none], reading({ keyId, verdict: 'retry', requests: [open.request.id] }, open.request.id)],
  sendDecisions:   [[none,     none,    all,  all,     all,   none], deciding],
  sendDecisionList:[[404,      404,     all,  all,     all,   404 ], writing(listing, () => 'places')],
  getDecisionList: [[404,      404,     all,  all,     all,   404 ], reading({ id: list.id }, 'places')],
  beginSignIn:     [[none,     none,    none, none,    none,  none], reading()],
  signIn:          [[422,      422,     422,  422,     422,   422 ], reading({ signed: 'a.b.c' })],
  signOut:         [[403,      403,     403,  403,     403,   403 ], reading()],
  getInbox:        [[403,      403,     403,  403,     403,   403 ], reading()],
  listOwnTenants:  [[403,      403,     403,  403,     403,   403 ], reading()],
  listSigned:      [[403,      403,     403,  403,     403,   403 ], reading()],
  listEffects:     [[none,     none,    all,  none,    all,   none], reading({ ...acme, task: done.taskId, report: 'true' })],
  getUpcoming:     [[none,     none,    all,  all,     all,   none], reading({ ...acme, payments: 'true' })],
  checkEffect:     [[404,      404,     403,  404,     403,   none], reading({ key: done.key })],
  releaseEffect:   [[404,      404,     403,  404,     403,   none], writing(async () => ({ key: (await paid()).key, reason }), () => 'acme/')],
  undoTask:        [[404,      404,     403,  404,     403,   none], writing(async () => ({ ...about(await paid()), reason }))],
  listPaymentKeys: [[none,     403,     403,  403,     all,   403 ], reading(acme, done.key)],
  findPayments:    [[none,     403,     403,  403,     all,   403 ], reading({ ...acme, starts: [done.key] })],
  listFreezes:     [[none,     all,     all,  all,     all,   all ], reading()],
  getUnfreezing:   [[404,      all,     all,  all,     all,   all ], reading({ id: frozen.id })],
  unfreeze:        [[404,      all,     all,  all,     all,   all ], writing(lifting)],
  freeze:          [[403,      403,     403,  403,     403,   none], freezingASend],
  listLimits:      [[none,     none,    none, all,     all,   none], reading(acme)],
  listTools:       [[none,     none,    all,  none,    none,  none], reading({}, 'wire')],
  callTool:        [[403,      403,     all,  403,     403,   403 ], writing(() => ({ tool: 'wire', args: secret() }), () => 'acme/')],
  createMandate:   [[none,     409,     all,  409,     409,   409 ], reading(asked, 'acme/Secret')],
  listMandates:    [[none,     none,    all,  all,     all,   none], reading(acme)],
  endMandate:      [[404,      404,     none, none,    403,   none], writing(async () => ({ ...about(await granted()), reason }))],
  getExposure:     [[none,     403,     403,  403,     all,   403 ], reading(acme, mandate.taskId)],
  createSchedule:  [[503,      503,     503,  503,     503,   503 ], granting],
  listSchedules:   [[none,     none,    all,  none,    all,   none], reading()],
  pauseSchedule:   [[404,      404,     all,  404,     403,   none], writing(schedule)],
  resumeSchedule:  [[404,      404,     all,  404,     403,   none], writing(paused)],
  triggerSchedule: [[404,      404,     all,  404,     all,   404 ], writing(() => standing, ({ name }) => name)],
  deleteSchedule:  [[404,      404,     none, 404,     403,   none], writing(schedule)],
};

test('every operation has a row', () => {
  expect(Object.keys(TABLE).sort()).toEqual(Object.keys(OPERATIONS).sort());
});

test.for(Object.entries(TABLE))('%s', async ([name, [expected, attempt]]) => {
  const found = {};
  for (const [kind, who] of Object.entries(CALLERS)) found[kind] = await attempt(who, name);
  expect(found).toEqual(Object.fromEntries(Object.keys(CALLERS).map((kind, index) => [kind, expected[index]])));
});

test.for(['revoke', 'checkEffect', 'releaseEffect', 'undoTask', 'freeze', 'cancelTask', 'pauseSchedule'])(
  '%s answers in full to an operator who may read',
  async (name) => expect(await TABLE[name][1]({ ...operator, reads: true }, name)).toBe(all),
);

test('cancelling a task that has ended does not read its output', async () => {
  expect(await call(operator, 'cancelTask', about(done))).not.toHaveProperty('output');
});

test('a refusal does not read what its caller may not', async () => {
  const { key, taskId } = await paid();
  await call(operator, 'releaseEffect', { key, reason });
  const again = await call(operator, 'releaseEffect', { key, reason }).catch((error) => error);
  expect([again.code, again.message.includes(taskId)]).toEqual(['conflict', false]);
});

test('what may not be seen reads like what does not exist', async () => {
  const { id } = about(open);
  const [hidden, absent] = await Promise.all(
    [id, 'absent'].map((each) => call(stranger, 'getTask', { id: each }).catch(({ message }) => message)),
  );
  expect(hidden.replace(id, 'absent')).toBe(absent);
});

test('a token that names no tenant gets its own, and a star is not all of them', async () => {
  for (const name of ['listTasks', 'listRequests', 'listEffects', 'getUpcoming', 'listPaymentKeys', 'listLimits'])
    expect(JSON.stringify(await call(foreigner, name)), name).not.toMatch(new RegExp(`acme|EUR.*unsigned|${done.key}`));
  expect(await call(foreigner, 'findPayments', { starts: [done.key] })).toEqual({ payments: [] });
  for (const [who, tenant] of [[foreigner, '*'], [{ ...operator, tenant: '*' }]])
    await expect(call(who, 'freeze', { tenant, reason: 'Too wide.' })).rejects.toBeInstanceOf(Denied);
});

test.for([
  [true, (name, input) => call(operator, name, input)],
  [false, (name, input) => service.call(name, input, { by: 'operator' })],
])('whoever asks for an undo or a release is on record, as verified: %s', async ([verified, ask]) => {
  const [released, undone] = [await paid(), await paid()];
  await ask('releaseEffect', { key: released.key, reason });
  const release = await call(owner, 'getRequest', { id: `${released.taskId}#2` });
  expect([release.askedBy, !release.unverified]).toEqual(['operator', verified]);

  const undoing = ask('undoTask', { ...about(undone), reason });
  // As a worker would, or the answer would wait for one.
  const ending = () =>
    sql`update undos set ended_at = now() where task_id = ${undone.taskId} returning asked_by, asker_verified`;
  expect(await eventually(async () => (await ending())[0])).toEqual({ askedBy: 'operator', askerVerified: verified });
  expect(await undoing).toMatchObject({ askedBy: 'operator', verified });
});
