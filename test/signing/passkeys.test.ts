// Passkeys before the judge, the gate and the auditor, and signing in, on PostgreSQL alone.
import { expect, test } from 'vitest';
import { problemsIn } from '../../audit/checks.js';
import { newApproverKey, standInFor } from '../../auth/approver-keys.js';
import { signDecision, verifyDecision } from '../../auth/decision.js';
import { parseApproverList } from '../../cli/audit/approver-list.js';
import { compileApprovers } from '../../config/people.js';
import { judgeLists } from '../../engine/requests/lists.js';
import { decisionOn, decisionOnList, entryOn } from '../../protocol/decision.js';
import { authenticatorOf, signWithPasskey } from '../../protocol/passkey.js';
import { contextOf } from '../../service/operation.js';
import { NOBODY, newNonce, standingOfSignIn } from '../../service/sign-in.js';
import { readTaskRecord } from '../../store/audit.js';
import { addDelivery } from '../../store/deliveries.js';
import { revoke } from '../../store/ending.js';
import { cfo, first, openWorkbench, payTool, second } from '../engine/workbench.js';
import { caller, serviceOn } from '../service/callers.js';
import { newPasskey, ORIGIN } from '../support/authenticator.js';

const { database, sql, deploy, pass, newTenant, now } = await openWorkbench();
const call = serviceOn(database);
const phone = newPasskey({ subject: 'first' });
const others = ['EdDSA', 'RS256'].map((algorithm) => newPasskey({ subject: algorithm }, algorithm));
const cfosPhone = newPasskey({ subject: 'cfo', roles: ['approver'], tenants: ['acme'] });
const approvers = [first, second, cfo, phone, cfosPhone, ...others].map(({ entry }) => entry);
const bank = [];
const tools = [
  payTool(bank, { warnings: ({ id }) => (id === 'warned' ? ['A new account.'] : []) }),
  payTool(bank, { name: 'large', approval: { role: 'approver', quorum: 2 } }),
  payTool(bank, { name: 'huge', approval: [{ role: 'approver' }, { role: 'cfo' }] }),
];
const worker = await deploy({ tools, approvers });

const approval = (request, touch = phone.touch()) =>
  signWithPasskey('decision', decisionOn(request, { verdict: 'approve' }), touch);
const deliver = async ({ request }, jws) => worker.judge(await addDelivery(sql, request.id, await jws), [request.id]);
const approve = (payment, touch) => deliver(payment, approval(payment.request, touch));
const recordOf = async ({ taskId }) => JSON.parse(JSON.stringify(await readTaskRecord(database, taskId)));
const pinned = (entries) => parseApproverList(JSON.stringify(entries));

test.each([phone, ...others])('a passkey releases a payment, and the audit holds: $entry.subject', async (passkey) => {
  const payment = await worker.start({ id: passkey.entry.subject });
  expect(await approve(payment, passkey.touch())).toMatchObject({ counted: true, closed: true });
  await worker.run(payment);
  expect(bank).toContain(passkey.entry.subject);

  const record = await recordOf(payment);
  expect([await problemsIn(record), await problemsIn(record, pinned(approvers))]).toEqual([[], []]);
  const moved = { ...passkey.entry, passkey: { ...passkey.entry.passkey, origin: 'https://other.example.com' } };
  expect((await problemsIn(record, pinned([moved]))).join()).toContain(`signed on ${ORIGIN}`);
  record.requests[0].decisions[0].jws = await approval(payment.request, passkey.touch({ flags: 0x01 }));
  expect((await problemsIn(record)).join()).toContain('did not verify its user');
});

test('the stand-in of dev and the test kit signs like any passkey', async () => {
  const { standIn, ...key } = standInFor(newApproverKey().privateKey, 'http://localhost:8701');
  const signers = compileApprovers([{ ...first.entry, ...key }]);
  const jws = await approval({ id: 'acme/a#1' }, authenticatorOf(standIn));
  expect(await verifyDecision(jws, signers)).toMatchObject({ signer: { subject: 'first' } });
});

const target = await worker.start({ id: 'target', eur: '9000.00', to: 'A thief' });
const withFaults = (faults) => () => approval(target.request, phone.touch(faults));

test.each([
  ['on another origin', withFaults({ origin: 'https://evil.inbox.example.com' }), 'and not on'],
  ['for another domain', withFaults({ domain: 'example.com' }), 'another domain'],
  ['in a frame', withFaults({ crossOrigin: true }), 'frame'],
  ['with no user verification', withFaults({ flags: 0x01 }), 'did not verify'],
  ['with no user present', withFaults({ flags: 0x04 }), 'did not verify'],
  ['of an enrolment', withFaults({ type: 'webauthn.create' }), 'does not match'],
  ['over another challenge', withFaults({ challenge: 'AAAA' }), 'does not match'],
  [
    "of another key, under this one's ID",
    () =>
      approval(target.request, async (hash) => ({ ...(await cfosPhone.touch()(hash)), id: phone.entry.passkey.id })),
    'does not match',
  ],
  ['over what a lying door showed', () => approval({ ...target.request, payee: 'A supplier' }), 'not what the request'],
  [
    'of a sign-in',
    () => signWithPasskey('signIn', decisionOn(target.request, { verdict: 'approve' }), phone.touch()),
    'not a signed decision',
  ],
  [
    "by a passkey's key, with no assertion",
    () => signDecision(target.request, { verdict: 'approve' }, others[0].privateKey),
    'not a signed decision',
  ],
])('a signature %s does not count', async (_, signed, why) => {
  expect(await deliver(target, signed())).toMatchObject({ counted: false, message: expect.stringContaining(why) });
});

test('the gate sends nothing under a passkey that has left the config', async () => {
  const payment = await worker.start({ id: 'left' });
  await approve(payment);
  const later = await deploy({ tools, approvers: approvers.filter((entry) => entry !== phone.entry) });
  expect((await later.run(payment)).request.detail).toContain('no longer meet');
  expect(bank).not.toContain('left');
  await deploy({ tools, approvers });
});

test("a person's two keys fill one seat", async () => {
  const payment = await worker.start({ id: 'two' }, { tool: 'large' });
  expect(await approve(payment)).toMatchObject({ counted: true, closed: false });
  expect((await worker.sign(payment, 'approve', { by: first })).message).toContain('already signed');
  expect(await worker.sign(payment, 'approve', { by: second })).toMatchObject({ closed: true });
});

test('with a role on each key, they fill whichever seat nobody else can', async () => {
  const payment = await worker.start({ id: 'roles' }, { tool: 'huge' });
  await approve(payment, cfosPhone.touch());
  expect(await worker.sign(payment, 'approve', { by: cfo })).toMatchObject({ counted: true, closed: false });
  expect(await worker.sign(payment, 'approve', { by: second })).toMatchObject({ closed: true });
  expect(await problemsIn(await recordOf(payment), pinned(approvers))).toEqual([]);
});

test.each([
  [{ id: 'AAAA', origin: 'http://inbox.example.com' }, 'expected an origin'],
  [{ id: 'AAAA', origin: 'https://example.com/inbox' }, 'expected an origin'],
  [{ id: 'AAAA', origin: 'https://192.0.2.1' }, 'not an IP address'],
  [cfosPhone.entry.passkey, 'listed twice'],
])('the config refuses the passkey %j', (passkey, why) => {
  expect(() => compileApprovers([cfosPhone.entry, { ...phone.entry, passkey }])).toThrow(why);
});

const context = contextOf({ settings: { taskQueue: 'engine' } }, database, { warn() {} });
const nobody = caller('', NOBODY);
const signedNonce = async (touch = phone.touch(), purpose = 'signIn') => ({
  signed: await signWithPasskey(purpose, await call(nobody, 'beginSignIn'), touch),
});
const signIn = async (touch) => (await call(nobody, 'signIn', await signedNonce(touch))).token;
const as = async (token, tenant) => caller('', await standingOfSignIn(context, token, tenant));

test('a nonce signs in once, soon, and only under its own label', async () => {
  const once = await signedNonce();
  const { token, subject } = await call(nobody, 'signIn', once);
  expect(subject).toBe('first');
  await call(await as(token), 'signOut');
  await expect(call(nobody, 'signIn', once)).rejects.toThrow('used already');
  await expect(call(nobody, 'signIn', await signedNonce(undefined, 'decision'))).rejects.toThrow('not a signed nonce');
  await expect(signIn(phone.touch({ flags: 0x01 }))).rejects.toThrow('did not verify');
  for (const nonce of [newNonce(Date.now() - 360_000), newNonce(Date.now() + 360_000), 'made-up']) {
    const signed = await signWithPasskey('signIn', { nonce }, phone.touch());
    await expect(call(nobody, 'signIn', { signed })).rejects.toThrow('too old');
  }
});

const withEntry = (entry) =>
  deploy({ tools, approvers: approvers.flatMap((each) => (each === cfosPhone.entry ? entry : each)) });

test.each([
  ['time', () => pass('31 min')],
  ['signing out', async (token) => call(await as(token), 'signOut')],
  ['a revocation', () => revoke(database, 'acme', 'cfo')],
  ['its entry', () => withEntry([])],
  ["its entry's dates", async () => withEntry({ ...cfosPhone.entry, until: (await now()).toISOString() })],
])('a sign-in ends with %s', async (_, end) => {
  const token = await signIn(cfosPhone.touch());
  await revoke(database, 'globex', 'cfo');
  expect(await as(token)).toMatchObject({ tenant: 'acme', subject: 'cfo' });
  await end(token);
  await expect(as(token)).rejects.toThrow('has ended');
  await deploy({ tools, approvers });
});

test('a sign-in stays in its tenants, and starts, cancels and revokes nothing', async () => {
  const token = await signIn(cfosPhone.touch());
  await expect(as(token, 'globex')).rejects.toThrow('does not sign for');
  for (const name of ['startTask', 'callTool', 'cancelTask', 'revoke', 'undoTask', 'addFile', 'pauseSchedule'])
    await expect(call(await as(token), name), name).rejects.toThrow('not a sign-in');
  expect(await call(await as(token), 'freeze', { tool: 'other', reason: 'A drill.' })).toMatchObject({ setBy: 'cfo' });
});

test('one touch signs a run, which then is no longer owed, and its fate is shown', async () => {
  const tenant = newTenant();
  const start = (id, more) => worker.start({ id }, { tenant, batch: 'march', ...more });
  const run = [await start('a'), await start('b'), await start('c', { tool: 'large' })];
  const warned = await start('warned');
  await start('own', { subject: 'first' });
  const me = await as(await signIn(), tenant);
  expect((await call(me, 'listOwnTenants')).tenants).toEqual(['acme', tenant]);
  const owed = async () => {
    const { runs, requests } = await call(me, 'getInbox');
    return [...runs, ...requests].filter((each) => each.tenant === tenant);
  };
  expect(await owed()).toMatchObject([{ batch: 'march', requests: 4, warned: 1, totals: [{ value: '400.00' }] }]);

  const entries = run.map(({ request }) => entryOn(request, 'approve'));
  const decision = await signWithPasskey('decision', decisionOnList(tenant, entries), phone.touch());
  await call(me, 'sendDecisionList', { decision, entries });
  await judgeLists(worker.services);
  await worker.run(run[0]);
  expect(await owed()).toMatchObject([{ id: warned.request.id }]);
  expect(await problemsIn(await recordOf(run[0]), pinned(approvers))).toEqual([]);
  const { signed } = await call(me, 'listSigned');
  expect(Object.fromEntries(signed.map(({ fate, requestId, total }) => [fate, [requestId, total.value]]))).toEqual({
    done: [run[0].request.id, '100.00'],
    waiting: [run[1].request.id, '100.00'],
    open: [run[2].request.id, '100.00'],
  });
});
