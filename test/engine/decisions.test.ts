import { outcome } from 'countersign';
import { testApprover } from 'countersign/testing';
import { beforeEach, describe, expect, test } from 'vitest';
import { showRequest } from '../../client/calls.js';
import { requestRelease } from '../../engine/requests/release.js';
import { reviewRequests } from '../../engine/requests/review.js';
import { endTerminated, revoke } from '../../store/ending.js';
import { loadBacklog } from '../../store/holds.js';
import { takeReleases } from '../../store/sweeping.js';
import { findTask } from '../../store/tasks.js';
import { first, lost, openWorkbench, payTool, second, third } from './workbench.js';

const { database, service, sql, deploy, pass, told, eventsOf, requestsOf, newTenant } = await openWorkbench();
let bank;
let tenant;
beforeEach(() => {
  [bank, tenant] = [[], newTenant()];
});
const paying = (more, config) => deploy({ tools: [payTool(bank, more)], ...config });

describe('a rejection', () => {
  test.each([
    ['another approver', second],
    ['the one who approved', first],
  ])('by %s counts after the approval, until the claim', async (_, by) => {
    const worker = await paying();
    const call = await worker.start({ id: 'A' }, { tenant });
    await worker.sign(call.request);
    expect(await worker.sign(call.request, 'reject', { by, reason: 'Forged.' })).toMatchObject({ counted: true });
    expect(await worker.run(call)).toMatchObject({ status: 'rejected' });
    expect(bank).toEqual([]);
    expect(await eventsOf(call, 'effect.not_done')).toMatchObject([
      { approved: true, reason: expect.stringContaining('Forged') },
    ]);
  });

  test('counts while the preview before the claim is running', async () => {
    let during = async () => {};
    const worker = await paying({ preview: () => during().then(() => ({})) });
    const call = await worker.start({ id: 'A' }, { tenant });
    await worker.sign(call.request);
    during = () => worker.sign(call.request, 'reject', { by: second });
    expect([(await worker.run(call)).status, bank]).toEqual(['rejected', []]);
  });

  test('that has yet to be judged keeps the claim back', async () => {
    const worker = await paying();
    const call = await worker.start({ id: 'A' }, { tenant });
    await worker.sign(call.request);
    const delivery = await worker.deliver(call.request, 'reject', { by: second });
    expect([(await worker.run(call)).status, bank]).toEqual(['blocked', []]);
    await worker.judge(delivery);
    expect([(await worker.run(call)).status, bank]).toEqual(['rejected', []]);
  });

  test('that is judged with no signal of its own has its workflow woken', async () => {
    const worker = await paying();
    const call = await worker.start({ id: 'A' }, { tenant });
    await worker.judge(await worker.deliver(call, 'reject'));
    expect(await sql`select what from nudges where call_key = ${call.key}`).toEqual([{ what: 'recheck' }]);
  });

  test('is counted once, however many workers judge it at the same moment', async () => {
    const worker = await paying();
    const delivery = await worker.deliver(await worker.start({ id: 'A' }, { tenant }), 'reject');
    const receipts = await Promise.all([1, 2, 3].map(() => worker.judge(delivery)));
    expect(receipts.map(({ counted }) => counted)).toEqual([true, true, true]);
    expect(await sql`select counted from decisions where task_id = ${delivery.taskId}`).toEqual([{ counted: true }]);
  });

  test('does not count after the claim, nor from someone who could not approve', async () => {
    let receipt;
    const run = async () => {
      receipt = await worker.sign(call.request, 'reject', { by: second });
      return outcome.ok();
    };
    const worker = await paying({ run });
    const call = await worker.start({ id: 'A' }, { tenant, subject: 'third' });
    await worker.sign(call.request);
    expect(await worker.sign(call.request, 'reject', { by: third })).toMatchObject({ counted: false });
    expect(await worker.run(call)).toMatchObject({ status: 'ok' });
    expect(receipt).toMatchObject({ counted: false, closed: true });
  });

  test.each([
    ['a 429', { run: () => outcome.rateLimited() }],
    ['a 401', { run: () => outcome.authError('Expired.') }],
    ['a claim that was given back', {}, { host: { witness: () => Promise.reject(new Error('Away.')) } }],
  ])('still counts after %s', async (_, more, config) => {
    const worker = await paying(more, config);
    const call = await worker.startApproved({ id: 'A' }, { tenant });
    expect(await worker.sign(call.approved, 'reject')).toMatchObject({ counted: true });
    expect([(await worker.run(call)).status, bank]).toEqual(['rejected', []]);
    expect((await requestsOf(call)).filter(({ outcome }) => outcome === null)).toEqual([]);
  });
});

describe('a business key', () => {
  test('that was rejected comes back with a warning, however it is spelt', async () => {
    const worker = await paying();
    await worker.sign(await worker.start({ id: 'CAF\u00c9' }, { tenant }), 'reject', {
      reason: 'The account is forged.',
    });
    const { request } = await worker.start({ id: 'CAFE\u0301 ' }, { tenant });
    expect(request).toMatchObject({ warnings: [expect.stringMatching(/first rejected .*forged/)] });
    const elsewhere = await worker.start({ id: 'CAF\u00c9' }, { tenant: newTenant() });
    expect(elsewhere.request.warnings).toBeUndefined();
  });

  test.each([
    ['rejection', (worker, other) => worker.sign(other, 'reject')],
    [
      'payment and release',
      async (worker, other) => {
        await worker.sign(other);
        await worker.run(other);
        await worker.release(other);
      },
    ],
  ])("voids an approval that opened before another task's %s", async (_, happen) => {
    const worker = await paying();
    const [older, other] = [await worker.start({ id: 'A' }, { tenant }), await worker.start({ id: 'A' }, { tenant })];
    await happen(worker, other);
    bank.length = 0;
    await worker.sign(older);
    const { request } = await worker.run(older);
    expect([request.warnings.length, bank]).toEqual([1, []]);
    await worker.sign(request);
    expect(await worker.run(older)).toMatchObject({ status: 'ok' });
  });

  test.each([
    'CAFE\u0301-1',
    'CAF\u00c9-1 ',
    'CAF\u00c9-1\u200b',
    '\ufeffCAF\u00ad\u00c9-1\u00a0\n',
    'CAFE\u2060\u0301-1\u{e0020}',
  ])('is the same as %j', async (id) => {
    const worker = await paying({ effect: 'write', businessKey: ({ id }) => id });
    await worker.start({ id: 'CAF\u00c9-1' }, { tenant });
    expect(await worker.start({ id }, { tenant })).toMatchObject({ status: 'conflict' });
    expect(await worker.start({ id: 'caf\u00e9-1' }, { tenant })).toMatchObject({
      request: { warnings: [expect.stringContaining('only in letter case')] },
    });
  });

  test('that has nothing to see is refused', async () => {
    const call = await (await paying({ businessKey: () => '\u200b ' })).start({ id: 'A' }, { tenant });
    expect(await told(call)).toMatchObject({ status: 'failed', message: expect.stringContaining('businessKey') });
  });

  describe("whose holder is in doubt, and a second call's", () => {
    let preview;
    async function blocked() {
      preview = () => ({});
      const worker = await paying({ preview: () => preview(), run: lost });
      const call = await worker.start({ id: 'A' }, { tenant });
      const holder = await worker.startApproved({ id: 'A' }, { tenant });
      return { worker, holder, call };
    }

    test.each([
      ['preview fails', () => outcome.failed('Already paid.'), '1 min'],
      ['preview throws', lost, '25 h'],
      ['preview stays pending', outcome.pending, '25 h'],
    ])('%s: it waits, and then replays the holder', async (_, broken, span) => {
      const { worker, holder, call } = await blocked();
      await worker.sign(call);
      preview = broken;
      const rounds = async () => {
        await worker.run(call);
        await pass(span);
        return worker.run(call);
      };
      await rounds();
      await rounds();
      expect(await told(call)).toBeNull();
      await worker.sign({ key: holder.key }, 'applied');
      await rounds();
      expect(await told(call)).toMatchObject({ status: 'ok', replayed: true });
    });

    test('request expires: it waits, and expires only once the holder is known not to have paid', async () => {
      const { worker, holder, call } = await blocked();
      await pass('4 days');
      expect(await worker.run(call)).toMatchObject({ status: 'blocked' });
      await worker.sign({ key: holder.key }, 'not_applied');
      expect(await worker.run(call)).toMatchObject({ status: 'expired' });
    });
  });
});

describe('approvers who come and go', () => {
  const withOnly = (...present) =>
    paying({ approval: { role: 'approver', quorum: 2 } }, { approvers: present.map(({ entry }) => entry) });
  const isAnnounced = async ({ key }) =>
    (await sql`delete from nudges where call_key = ${key} returning id`).length === 0;

  test('a signer who has left is shown as not counting, and a request that they complete on returning closes', async () => {
    const all = await withOnly(first, second, third);
    const call = await all.start({ id: 'A' }, { tenant });
    await all.sign(call);
    await reviewRequests(all.services);
    expect(await isAnnounced(call)).toBe(true);

    const fewer = await withOnly(second, third);
    await reviewRequests(fewer.services);
    expect(await isAnnounced(call)).toBe(false);
    await fewer.run(call);
    expect(await showRequest(service, call.request.id)).toMatchObject({
      signatures: [],
      trail: expect.arrayContaining(['The signature of first no longer counts.']),
    });
    expect(await fewer.sign(call, 'approve', { by: second })).toMatchObject({ counted: true, closed: false });

    await reviewRequests(all.services);
    expect(await all.run(call)).toMatchObject({ status: 'ok' });
  });

  test('a request that nobody can answer says so once, and stays for them to return', async () => {
    const all = await withOnly(first, second);
    const call = await all.start({ id: 'A' }, { tenant });
    const alone = await withOnly(first);
    await alone.run(call);
    expect((await alone.run(call)).notice).toMatch(/can no longer meet its policy: approve needs 2 approver/);
    expect(await eventsOf(call, 'request.unanswerable')).toHaveLength(1);
    expect((await all.run(call)).notice).toBeUndefined();
  });

  test.each(['FIRST', 'first\u200b', ' first'])('%j is the same person as "first"', async (subject) => {
    const twin = testApprover({ subject });
    const worker = await withOnly(first, twin, second, third);
    const call = await worker.start({ id: 'A' }, { tenant });
    await worker.sign(call);
    expect(await worker.sign(call, 'approve', { by: twin })).toMatchObject({ counted: false });
    const own = await worker.start({ id: 'B' }, { tenant, subject });
    expect((await worker.sign(own)).message).toMatch(/requester never signs/);
    expect(await (await withOnly(first, twin)).start({ id: 'C' }, { tenant })).toMatchObject({ status: 'forbidden' });
  });
});

describe('`effect.not_done`', () => {
  test.each([
    ['failed', { effect: 'write', run: () => outcome.failed('No funds.') }, () => {}],
    ['expired', {}, () => pass('4 days')],
    ['rejected', {}, (worker, call) => worker.sign(call, 'reject')],
    ['cancelled', {}, (_, { taskId }) => endTerminated(database, taskId)],
  ])('is raised once for a call that ends %s', async (status, tool, happen) => {
    const worker = await paying(tool);
    const call = await worker.start({ id: 'A' }, { tenant });
    await happen(worker, call);
    await Promise.all([worker.run(call), worker.run(call)]);
    const facts = { key: call.key, tool: 'pay', businessKey: 'pay:A', amount: { value: '100.00', currency: 'EUR' } };
    expect(await eventsOf(call, 'effect.not_done')).toEqual([
      { type: 'effect.not_done', ...facts, payee: null, status, reason: (await told(call)).message, approved: false },
    ]);
  });

  test('is not raised for a payment, a replay or a doubt', async () => {
    const worker = await paying({ effect: 'write', run: ({ id }) => (id === 'lost' ? lost() : outcome.ok()) });
    for (const id of ['A', 'A', 'lost'])
      expect(await eventsOf(await worker.start({ id }, { tenant }), 'effect.not_done')).toEqual([]);
  });
});

test('a call whose workflow was terminated while it was queued is not sent', async () => {
  const call = await (await paying({ effect: 'write' }, { host: { newsOf: async () => 'closed' } })).start(
    { id: 'A' },
    { tenant },
  );
  expect([call.status, bank]).toEqual(['cancelled', []]);
});

test("the record names who revoked and who asked for a release, and approvers see the task's input", async () => {
  const worker = await paying();
  const paid = await worker.startApproved({ id: 'A' }, { tenant });
  await worker.release(paid);
  expect((await requestsOf(paid)).at(-1).body).toMatchObject({
    askedBy: 'treasurer',
    detail: /Asked for by treasurer/,
  });

  const call = await worker.start({ id: 'B' }, { tenant, input: { iban: 'XX99' } });
  expect((await showRequest(service, call.request.id)).trail).toContain('Input: {"iban":"XX99"}');
  await revoke(database, tenant, 'clerk', 'security');
  expect((await findTask(sql, call.taskId)).stop).toMatchObject({ code: 'revoked', by: 'security' });
});

test('a NUL in a request stops neither the metrics nor the sweeper', async () => {
  const worker = await deploy({ tools: [payTool(bank, { preview: () => ({ memo: '\0' }) })] });
  const call = await worker.startApproved({ id: 'A' }, { tenant });
  await requestRelease(database, call.taskId, call.key, 'It came back.', { subject: 'treasurer', verified: true });
  for (const span of ['0 s', '2 min']) {
    await pass(span);
    expect(await takeReleases(sql, 100)).toContainEqual(expect.objectContaining({ key: call.key }));
  }
  expect(await loadBacklog(sql)).toContainEqual(expect.objectContaining({ name: 'release' }));
});
