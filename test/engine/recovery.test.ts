// What becomes of a send whose outcome is unknown. test/effects/recovery.test.ts has what needs a workflow.

import { outcome } from 'countersign';
import { describe, expect, test } from 'vitest';
import { rejected } from '../../engine/calls/state.js';
import { CANCELLED } from '../../protocol/task.js';
import { enterRejection, enterTaskStop } from '../../store/forgotten.js';
import { renewExpired } from '../../store/runs.js';
import { findTask } from '../../store/tasks.js';
import { answers, cached500, hold, lostAnswer, lostRequest, works } from '../support/bank.js';
import { paymentTool } from '../support/bank-tools.mjs';
import { approver, openTeller, operator } from './teller.js';

const circular = { id: 1n };
circular.self = circular;
const RECEIPTS = {
  nul: { note: 'a\0b' },
  surrogate: { '\ud800': 'a\udc00b' },
  circular,
  throwing: {
    toJSON() {
      throw new Error('no\0JSON');
    },
  },
  large: 'x'.repeat(5_000_000),
  oversized: 'x'.repeat(17_000_000),
};

function toolsFor(bankUrl) {
  const plain = paymentTool({ bankUrl, mode: 'none', name: 'pay_oddly' });
  const run = async (args, ctx) => {
    await plain.run(args, ctx);
    return outcome.ok(RECEIPTS[args.memo]);
  };
  return [{ ...plain, run }, paymentTool({ bankUrl, mode: 'lookup', name: 'slow_to_settle', settle: '1h' })];
}

const teller = await openTeller({ toolsFor });
const { bank, worker, propose, follow, pay, payIn, pass, statuses, told, effectOf, eventsOf } = teller;

const replies = (invoice) => invoice.requests.pay.map(({ status }) => status);
const sign = (call, verdict, choice) => worker.sign(call, verdict, { by: operator, ...choice });
/** Long enough that a lost attempt can no longer land. */
const QUIET = '1 h';

async function expectPaidOnce(call, invoice) {
  await follow(call);
  expect(invoice.payments).toHaveLength(1);
  expect(await statuses(call)).toEqual(['applied']);
  expect(await told(call)).toMatchObject({ status: 'ok', data: invoice.payments[0] });
}

/** A call whose first send is stuck on its way to the bank. `land` lets it through, and waits for its record. */
async function stall(tool, invoice) {
  const stuck = hold('request');
  const call = await propose(tool, invoice.on('pay', stuck, works));
  const sending = worker.run(call);
  await stuck.reached;
  const land = () => {
    stuck.open();
    return sending;
  };
  return { call, land };
}

describe('an unknown outcome', () => {
  test.each([
    ['resend', [504, 201]],
    ['lookup', [504]],
    ['both', [504]],
  ])('after the commit is settled by %s', async (mode, expected) => {
    const invoice = bank.invoice().on('pay', lostAnswer, works);
    await expectPaidOnce(await propose(`pay_${mode}`, invoice), invoice);
    expect(replies(invoice)).toEqual(expected);
  });

  test.each(['pay_resend', 'pay_both', 'pay_lookup'])('before the commit is sent again by %s', async (tool) => {
    const invoice = bank.invoice().on('pay', lostRequest, works);
    const call = await propose(tool, invoice);
    await expectPaidOnce(call, invoice);
    expect(invoice.requests.pay).toMatchObject([{ reference: call.key }, { reference: call.key }]);
  });

  test('behind a cached 500 is found by a lookup', async () => {
    const invoice = bank.invoice().on('pay', cached500({ commits: true }), works);
    await expectPaidOnce(await propose('pay_both', invoice), invoice);
  });

  test('behind a cached 500 goes to a person when the key window closes', async () => {
    const invoice = bank.invoice().on('pay', cached500({ commits: true }), works);
    const call = await propose('pay_resend', invoice);
    await worker.run(call);
    await pass('1 min');
    await worker.run(call);
    await pass('22 h');
    expect((await worker.run(call)).request).toMatchObject({ kind: 'unknown_outcome' });
    expect(replies(invoice)).toEqual([500, 500]);
    expect(invoice.payments).toHaveLength(1);
  });

  test('is not sent again on "not found" while a stalled attempt may still commit', async () => {
    const invoice = bank.invoice();
    const { call, land } = await stall('slow_to_settle', invoice);
    for (const span of ['10 min', '10 min']) {
      await pass(span);
      expect(await worker.run(call)).toMatchObject({ status: 'recovering' });
    }
    expect(invoice.requests.lookup).toMatchObject([{ status: 404 }, { status: 404 }]);
    await land();
    await expectPaidOnce(call, invoice);
    expect(invoice.requests.pay).toHaveLength(1);
  });

  test('lands late under a key that its resend has used', async () => {
    const late = hold('landing');
    const invoice = bank.invoice().on('pay', late, works);
    const call = await pay('pay_resend', invoice);
    late.open();
    await expectPaidOnce(call, invoice);
  });

  test('goes to a person when its lookup keeps failing', async () => {
    const invoice = bank.invoice().on('pay', lostRequest, works).on('lookup', answers(503));
    expect((await pay('pay_lookup', invoice)).request).toMatchObject({ kind: 'unknown_outcome' });
    expect(replies(invoice)).toEqual([504]);
  });

  test.each([429, 401, 400])('stays unknown after a later %i, and keeps its business key', async (status) => {
    const invoice = bank.invoice().on('pay', lostAnswer, answers(status));
    const call = await propose('pay_resend', invoice);
    await worker.run(call);
    await pass('1 min');
    await worker.run(call);
    expect(await effectOf(call)).toMatchObject({ fence: 2, state: 'unknown' });
    expect(await pay('pay_none', invoice)).toMatchObject({ status: 'blocked' });
    expect(await told(call)).toBeNull();
    expect(invoice.payments).toHaveLength(1);
  });

  test('is resent with the signed preview, whatever the facts have become', async () => {
    const invoice = bank.invoice({ gated: true });
    const thenTheAccountChanges = (handle) => {
      invoice.facts.account = 'XX99';
      return lostAnswer(handle);
    };
    const call = await pay('pay_resend', invoice.on('pay', thenTheAccountChanges, works));
    await sign(call, 'approve', { by: approver });
    await expectPaidOnce(call, invoice);
    expect(invoice.requests.pay).toMatchObject([{ account: 'DE01' }, { account: 'DE01' }]);
  });

  test.each(['resend', 'lookup'])('goes to a person if it was sent before a deploy added %s', async (mode) => {
    const version = (its) => teller.deploy({ tools: [paymentTool({ bankUrl: bank.url, mode: its, name: 'pay' })] });
    const invoice = bank.invoice().on('pay', lostRequest, works);
    const call = await (await version('none')).start({ invoice: invoice.id }, { tenant: teller.newTenant() });
    await pass(QUIET);
    expect((await (await version(mode)).run(call)).request).toMatchObject({ kind: 'unknown_outcome', fence: 1 });
    expect(replies(invoice)).toEqual([504]);
  });
});

describe('a definite refusal', () => {
  test('reaches the model and frees the business key', async () => {
    const invoice = bank.invoice().on('pay', answers(400), works);
    const refused = await pay('pay_none', invoice);
    const again = await payIn(refused, 'pay_none', invoice);
    expect(await statuses(refused)).toEqual(['not_applied', 'applied']);
    expect(await told(refused)).toMatchObject({ status: 'failed', message: 'The bank said 400.' });
    expect(await told(again)).toMatchObject({ status: 'ok' });
    expect(invoice.payments).toHaveLength(1);
  });

  test('by a rate limit is sent again without the model', async () => {
    const invoice = bank.invoice().on('pay', answers(429), answers(429), works);
    await expectPaidOnce(await propose('pay_none', invoice), invoice);
    expect(replies(invoice)).toEqual([429, 429, 201]);
  });
});

describe('a person who is asked', () => {
  test('is asked about a lost send though an earlier wait has left its timer', async () => {
    const { call, land } = await stall('pay_none', bank.invoice());
    await teller.sql`update calls set retry_at = now() - interval '1 h' where key = ${call.key}`;
    expect(await worker.run(call)).toMatchObject({ request: { kind: 'unknown_outcome' } });
    await land();
  });

  test.each(['not_applied', 'retry'])('cannot say %s while the attempt may still land', async (verdict) => {
    const invoice = bank.invoice().on('pay', hold('landing'), works);
    const call = await pay('pay_none', invoice);
    expect(await sign(call, verdict)).toMatchObject({
      counted: false,
      closed: false,
      message: expect.stringContaining('may still land'),
    });
    expect((await follow(call)).effect.status).toBe('unknown');
    expect(invoice.requests.pay).toHaveLength(1);
  });

  test('says not applied once it cannot land, which frees the business key', async () => {
    const invoice = bank.invoice().on('pay', lostRequest, works);
    const call = await pay('pay_none', invoice);
    await pass(QUIET);
    await sign(call, 'not_applied', { reason: 'Not on the statement.' });
    await follow(call);
    expect(await statuses(call)).toEqual(['not_applied']);
    expect(await told(call)).toMatchObject({
      status: 'failed',
      message: expect.stringContaining('Not on the statement'),
    });
    await expectPaidOnce(await propose('pay_none', invoice), invoice);
  });

  test('says retry, which is one send, and needs the policy that approved it', async () => {
    const invoice = bank.invoice({ gated: true }).on('pay', lostRequest, lostAnswer, works);
    const call = await pay('pay_none', invoice);
    await sign(call, 'approve', { by: approver });
    await follow(call);
    await pass(QUIET);
    expect(await sign(call, 'retry')).toMatchObject({ counted: false });
    expect(await sign(call, 'retry', { by: approver })).toMatchObject({ counted: true });
    expect((await follow(call)).request).toMatchObject({ kind: 'unknown_outcome', fence: 2 });
    await sign(call, 'applied', { result: invoice.payments[0] });
    await expectPaidOnce(call, invoice);
    expect(replies(invoice)).toEqual([504, 504]);
  });
});

describe('a success that comes late', () => {
  test('over "not applied" raises an alert, and takes the business key back', async () => {
    const invoice = bank.invoice();
    const { call, land } = await stall('pay_none', invoice);
    await follow(call);
    await pass(QUIET);
    await sign(call, 'not_applied');
    await follow(call);
    await worker.complete(call);
    await land();
    expect(await eventsOf(call, 'effect.contradicted')).toMatchObject([{ businessKey: `pay:${invoice.id}` }]);
    expect(await statuses(call)).toEqual(['applied']);
    expect(await statuses(await pay('pay_none', invoice))).toEqual(['replayed']);
    expect(invoice.payments).toHaveLength(1);
  });
});

describe('a result', () => {
  test.each([
    ['nul', { data: RECEIPTS.nul }],
    ['surrogate', { data: RECEIPTS.surrogate }],
    ['circular', { data: { id: '1', self: expect.stringContaining('Circular') } }],
    ['throwing', { message: expect.stringContaining('could not be turned into JSON') }],
    ['large', { totalChars: expect.toSatisfy((chars) => chars > 5_000_000) }],
    ['oversized', { message: expect.stringContaining('over the limit') }],
  ])('that is awkward to store (%s) is still a payment, and can be replayed', async (memo, shown) => {
    const invoice = bank.invoice();
    const paid = await pay('pay_oddly', invoice, { memo });
    const replayed = await payIn(paid, 'pay_oddly', invoice, { memo });
    expect(await statuses(paid)).toEqual(['applied', 'replayed']);
    for (const call of [paid, replayed]) expect(await told(call)).toMatchObject({ status: 'ok', ...shown });
    expect(invoice.requests.pay).toHaveLength(1);
  });

  test.each([
    [404, 1, { status: 'empty' }],
    [500, 3, { status: 'failed', message: 'The bank said 500.' }],
  ])('of a read that meets a %i is typed, after %i tries', async (status, tries, expected) => {
    const invoice = bank.invoice().on('read', answers(status));
    expect(await told(await pay('get_invoice', invoice))).toMatchObject(expected);
    expect(invoice.requests.read).toHaveLength(tries);
  });
});

test.each([
  ['nothing', 1, () => {}],
  ['its cancellation', 0, (task) => enterTaskStop(teller.database, task, CANCELLED)],
  [
    'its rejection',
    0,
    (task, call) => {
      const rejection = { of: 'approval', task, call, requestId: `${task.taskId}#2`, name: 'Ann', reason: null };
      return enterRejection(teller.database, { ...rejection, at: new Date().toISOString() }, rejected(null));
    },
  ],
])('if a restore has lost %s, so many expired lines are taken up again: %i', async (_, renewals, enter) => {
  const { taskId, key } = await pay('pay_none', bank.invoice({ gated: true }));
  await pass('30 days');
  expect(await worker.run({ taskId, key })).toMatchObject({ status: 'expired' });
  await teller.sql`update tasks set state = 'failed', ended_at = now() where id = ${taskId}`;
  const task = await findTask(teller.sql, taskId);
  const call = { key, step: 1, tool: 'pay_none', label: 'pay', argsHash: '', businessKey: null, amount: null };
  await enter({ ...task, taskId }, call);
  expect(await renewExpired(teller.sql, 'run:again', [task])).toHaveLength(renewals);
});
