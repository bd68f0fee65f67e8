// Whose signatures count, and for what. test/tasks/approvals.test.ts has what needs a workflow.
import { z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { showRequest } from '../../client/calls.js';
import { addDelivery } from '../../store/deliveries.js';
import { paymentDesk } from '../support/desk.js';
import { first, lost, noting, openWorkbench, payTool, second, third } from './workbench.js';

const { sql, service, deploy, pass, told } = await openWorkbench();
const desk = paymentDesk();
const requester = testApprover({ subject: 'clerk' });
const controller = testApprover({ subject: 'controller', roles: ['controller'] });
const both = testApprover({ subject: 'both', roles: ['controller', 'cfo'] });
const sent = [];
const worker = await deploy({
  tools: [
    desk.tool(),
    payTool([], { name: 'wire_lossy', recovery: { settle: '0s' }, run: noting(sent, lost) }),
    payTool([], { name: 'undecided', effect: 'write', approval: () => undefined }),
  ],
  approvers: [first, second, requester, controller, both].map(({ entry }) => entry),
});

const show = ({ request }) => showRequest(service, request.id);
const approve = (call, by) => worker.sign(call, 'approve', { by });

async function parked(facts) {
  const invoice = desk.invoice(facts);
  return { invoice, call: await worker.start(invoice.pay.args) };
}

test('in a quorum of two, signing twice and signing as the requester add no vote', async () => {
  const { invoice, call } = await parked({ policy: { role: 'approver', quorum: 2 } });
  expect(await approve(call, first)).toMatchObject({ counted: true, closed: false });
  expect((await approve(call, first)).message).toMatch(/already signed/);
  expect((await approve(call, requester)).message).toMatch(/requester never signs/);
  expect((await show(call)).signatures).toEqual([{ subject: 'first', name: 'first', verdict: 'approve' }]);
  await worker.run(call);
  expect(desk.paid(invoice.id)).toEqual([]);
  await approve(call, second);
  expect((await worker.run(call)).status).toBe('ok');
});

test('controller and CFO are two people, though one holds both roles', async () => {
  const { call } = await parked({ policy: [{ role: 'controller' }, { role: 'cfo' }] });
  expect(await approve(call, both)).toMatchObject({ counted: true, closed: false });
  expect(await approve(call, controller)).toMatchObject({ counted: true, closed: true });
  expect((await worker.run(call)).status).toBe('ok');
});

test.each([
  [{ role: 'approver', quorum: 4 }, 'forbidden', /4 approver.*can never meet/],
  ['none', 'failed', /always waits for a signature/],
])('the policy %j refuses the call at once', async (policy, status, why) => {
  const { call } = await parked({ policy });
  expect(await told(call)).toMatchObject({ status, message: expect.stringMatching(why) });
});

test('a policy that is missing, or a preview that fails, refuses the call at once', async () => {
  const undecided = await worker.start({ id: 'A' }, { tool: 'undecided' });
  expect(await told(undecided)).toMatchObject({ status: 'failed', message: expect.stringMatching(/got nothing/) });
  const unknown = await worker.start({ invoice: 'unknown' });
  expect(await told(unknown)).toMatchObject({ status: 'failed', message: 'There is no such invoice.' });
});

test("a change of the vendor's account voids the signature and opens a new request", async () => {
  const { invoice, call } = await parked();
  desk.invoices.get(invoice.id).account = 'DE-NEW';
  await approve(call, first);
  expect(await show(await worker.run(call))).toMatchObject({
    id: `${call.taskId}#2`,
    preview: { account: 'DE-NEW' },
    signatures: [],
    detail: expect.stringMatching(/preview/),
  });
  expect(desk.paid(invoice.id)).toEqual([]);
  await approve(call, first);
  await worker.run(call);
  expect(desk.paid(invoice.id)).toMatchObject([{ account: 'DE-NEW' }]);
});

test('a signed retry that is sent again is refused', async () => {
  const call = await worker.startApproved({ id: 'once-more' }, { tool: 'wire_lossy' });
  await pass('1 h');
  const { request } = await worker.run(call);
  const delivery = await worker.deliver(request, 'retry');
  await worker.judge(delivery, [request.id]);
  await worker.run(call);
  await pass('1 h');
  expect((await worker.run(call)).request.id).toBe(`${call.taskId}#3`);

  const [{ jws }] = await sql`select jws from decisions where request_id = ${request.id}`;
  const receipt = await worker.judge(await addDelivery(sql, request.id, jws), [request.id]);
  expect(receipt).toMatchObject({ counted: false, message: expect.stringMatching(/already used/) });
  await worker.run(call);
  expect(sent).toEqual(['once-more', 'once-more']);
});

describe('a request that was opened before a deploy', () => {
  /** Parks a call under one form of the tool, and deploys the other. */
  async function across(before, after) {
    const invoice = desk.invoice();
    const call = await (await deploy({ tools: [desk.tool(before)] })).start(invoice.pay.args);
    return { invoice, call, next: await deploy({ tools: [desk.tool(after)] }) };
  }

  test('still decides though its rule is gone', async () => {
    const { invoice, call, next } = await across({ effect: 'write' }, { effect: 'write', approval: 'none' });
    expect((await next.run(call)).request.id).toBe(call.request.id);
    await next.sign(call, 'reject');
    expect((await next.run(call)).status).toBe('rejected');
    expect(desk.paid(invoice.id)).toEqual([]);
  });

  test.each([
    ['widened', { input: z.object({ invoice: z.string(), memo: z.string().optional() }) }, /definition/],
    ['stricter', { approval: { role: 'approver', quorum: 2 } }, /no longer meet the policy/],
  ])('is asked again if its tool is %s', async (_, change, why) => {
    const { invoice, call, next } = await across({}, change);
    await next.sign(call);
    expect(await show(await next.run(call))).toMatchObject({
      id: `${call.taskId}#2`,
      detail: expect.stringMatching(why),
    });
    expect(desk.paid(invoice.id)).toEqual([]);
  });

  test('does not run a narrowed tool, and the model hears why', async () => {
    const input = z.object({ invoice: z.string().refine(() => false, 'no longer payable') });
    const { invoice, call, next } = await across({}, { input });
    await next.sign(call);
    await next.run(call);
    expect(await told(call)).toMatchObject({
      status: 'invalid_args',
      message: expect.stringMatching(/no longer payable/),
    });
    expect(desk.paid(invoice.id)).toEqual([]);
  });

  test('stops counting the signature of a key that is removed', async () => {
    const tools = [desk.tool({ approval: { role: 'approver', quorum: 2 } })];
    const old = await deploy({ tools });
    const call = await old.start(desk.invoice().pay.args);
    await old.sign(call, 'approve', { by: third });
    await pass('1 h');
    const next = await deploy({ tools, approvers: [first.entry, second.entry] });
    expect(await next.sign(call, 'approve', { by: first })).toMatchObject({ counted: true, closed: false });
    expect((await show(call)).signatures).toMatchObject([{ subject: 'first' }]);
    expect((await next.sign(call, 'approve', { by: third })).counted).toBe(false);
    await next.sign(call, 'approve', { by: second });
    expect((await next.run(call)).status).toBe('ok');
  });
});
