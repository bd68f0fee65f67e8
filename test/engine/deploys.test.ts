import { outcome, z } from 'countersign';
import { beforeEach, describe, expect, test } from 'vitest';
import { puppet } from '../support/desk.js';
import { first, lost, noting, openWorkbench, payTool, second } from './workbench.js';

const { deploy, pass, told, eventsOf, requestsOf, newTenant } = await openWorkbench();
let bank;
let tenant;
beforeEach(() => {
  [bank, tenant] = [[], newTenant()];
});

describe('a deploy during a doubt', () => {
  let lookups;
  const recovery = { resendWithin: '24h', lookup: (args) => noting(lookups, outcome.notApplied)(args) };
  const tool = (more) => payTool(bank, { recovery, ...more });
  async function inDoubt(caller) {
    const call = await (await deploy({ tools: [tool({ run: lost })] })).startApproved(
      { id: 'A' },
      { tenant, ...caller },
    );
    expect(call.effect.status).toBe('unknown');
    lookups = [];
    await pass('10 min');
    return call;
  }

  test('that changes nothing of the tool lets it be sent again', async () => {
    const call = await inDoubt();
    expect(await (await deploy({ tools: [tool({ description: 'Reworded.' })] })).run(call)).toMatchObject({
      status: 'ok',
    });
    expect(bank).toEqual(['A']);
  });

  test.each([
    [
      'its schema',
      { input: z.object({ id: z.string(), eur: z.coerce.number(), to: z.string().optional() }) },
      /differs in eur/,
    ],
    ['its effect', { effect: 'write' }, /was destructive, and is now write/],
    ['how it reads its amount', { amount: ({ eur }) => ({ value: eur, currency: 'USD' }) }, /another amount/],
  ])('that changes %s calls no handler, and tells a person what changed', async (_, change, what) => {
    const call = await inDoubt();
    const worker = await deploy({ tools: [tool(change)] });
    const { request } = await worker.run(call);
    expect(request).toMatchObject({ kind: 'unknown_outcome', warnings: [expect.stringMatching(what)] });
    expect(await worker.sign(request, 'retry')).toMatchObject({ counted: false });
    expect([bank, lookups]).toEqual([[], []]);
  });

  test('voids a retry that was signed before it', async () => {
    const before = await deploy({ tools: [payTool(bank, { run: lost })] });
    const call = await before.startApproved({ id: 'A' }, { tenant });
    await pass('10 min');
    expect(await before.sign(call, 'retry')).toMatchObject({ counted: true });
    const report = await (await deploy({ tools: [payTool(bank, { effect: 'write' })] })).run(call);
    expect([report.request.id, bank]).toEqual([`${call.taskId}#3`, []]);
  });

  test('and its rollback lets the doubt resolve itself after all', async () => {
    const call = await inDoubt();
    await (await deploy({ tools: [tool({ effect: 'write' })] })).run(call);
    await pass('10 min');
    expect(await (await deploy({ tools: [tool()] })).run(call)).toMatchObject({ status: 'ok' });
    expect((await requestsOf(call)).map(({ outcome }) => outcome)).toEqual(['approve', 'void']);
  });

  test.each([
    ['renames the tool', () => ({ tools: [tool({ name: 'wire' })] }), /has the tool "pay"/],
    ['asks for a scope', () => ({ tools: [tool({ scopes: ['pay'] })] }), /no longer allowed/],
    [
      'takes the tool from its agent',
      () => ({ tools: [tool()], agents: [puppet({ tools: [] })] }),
      /no longer has this tool/,
    ],
    ['removes its signer', () => ({ tools: [tool()], approvers: [second.entry] }), /no longer meet its policy/],
  ])('that %s sends nothing, and asks a person', async (_, config, why) => {
    const call = await inDoubt();
    expect((await (await deploy(config())).run(call)).request).toMatchObject({ detail: expect.stringMatching(why) });
    expect(bank).toEqual([]);
  });
});

describe('a worker that lacks', () => {
  const lacking = {
    'the tool': () => ({ tools: [payTool(bank, { name: 'other' })] }),
    'the agent': () => ({ tools: [payTool(bank)], agents: [puppet({ name: 'other' })] }),
    "any worker on the tool's queue": () => ({
      tools: [payTool(bank, { queue: 'bank' })],
      host: { isServed: async () => false },
    }),
  };

  test.each(Object.keys(lacking))('%s leaves an approved call to one that has it', async (what) => {
    const able = await deploy({ tools: [payTool(bank)] });
    const call = await able.start({ id: 'A' }, { tenant });
    await able.sign(call);
    await pass('2 days');
    expect(await (await deploy(lacking[what]())).run(call)).toMatchObject({ status: 'worker' });
    expect(await able.run(call)).toMatchObject({ status: 'ok' });
  });

  test.each(Object.keys(lacking))('%s tells the model and a person once the approval has lapsed', async (what) => {
    const able = await deploy({ tools: [payTool(bank)] });
    const call = await able.start({ id: 'A' }, { tenant });
    await able.sign(call);
    await pass('3 days');
    expect(await (await deploy(lacking[what]())).run(call)).toMatchObject({ status: 'not_offered' });
    expect(await eventsOf(call, 'effect.not_done')).toMatchObject([{ status: 'not_offered', approved: true }]);
  });

  test('the tool of a call that needs no approval waits for `stalledAfter`', async () => {
    const call = await (await deploy({ tools: [payTool(bank, { effect: 'write' })] })).propose({ id: 'A' }, { tenant });
    const worker = await deploy({ ...lacking['the tool'](), stalledAfter: '1h' });
    await worker.run(call);
    await pass('59 min');
    expect(await worker.run(call)).toMatchObject({ status: 'worker' });
    await pass('2 min');
    expect(await worker.run(call)).toMatchObject({ status: 'not_offered' });
  });
});

test.each([
  ['gains a queue', 'engine', 'bank', 'engine.bank'],
  ['changes its queue', 'engine.bank', 'payments', 'engine.payments'],
  ['loses its queue', 'engine.bank', undefined, 'engine'],
])('a call whose tool %s is sent on, and no handler runs on the way', async (_, here, queue, there) => {
  const tools = [payTool(bank, { effect: 'write', queue, preview: () => void bank.push('preview') ?? {} })];
  const call = await (await deploy({ tools, host: { queue: () => here } })).start({ id: 'A' }, { tenant });
  expect([call.queue, bank]).toEqual([there, []]);
  expect(await (await deploy({ tools, host: { queue: () => there } })).run(call)).toMatchObject({ status: 'ok' });
});

describe('with two versions serving at once', () => {
  const counting = (unit) =>
    payTool(bank, {
      input: z.object({ id: z.string(), sum: unit === 'cents' ? z.int() : z.number() }),
      amount: ({ sum }) => ({ minor: unit === 'cents' ? sum : sum * 100, currency: 'EUR' }),
      run: ({ sum }) => outcome.ok(bank.push(`${sum} ${unit}`)),
    });

  test('each sends only what was signed under its own definition', async () => {
    const [cents, euros] = [await deploy({ tools: [counting('cents')] }), await deploy({ tools: [counting('euros')] })];
    const call = await cents.start({ id: 'A', sum: 1250 }, { tenant });
    await cents.sign(call);
    expect((await euros.run(call)).request).toMatchObject({ amount: { value: '1250.00' } });
    await euros.sign({ key: call.key });
    expect((await cents.run(call)).request).toMatchObject({ amount: { value: '12.50' } });
    expect(bank).toEqual([]);
  });

  test('a call that nobody signs does not cross from one to the other', async () => {
    const ungated = (unit) => deploy({ tools: [{ ...counting(unit), effect: 'write', approval: 'none' }] });
    const call = await (await ungated('cents')).propose({ id: 'A', sum: 1250 }, { tenant });
    await (await ungated('euros')).run(call);
    expect([await told(call), bank]).toMatchObject([
      { status: 'invalid_args', message: expect.stringContaining('has changed') },
      [],
    ]);
  });
});

describe('a renamed tool', () => {
  const named = (name, tools, currency = 'EUR') =>
    deploy({
      tools: [payTool(bank, { name, effect: 'write', amount: ({ eur }) => ({ value: eur, currency }) })],
      limits: [{ currency, max: '150.00', per: '24h', tools }],
    });

  test.each([[['refund_*']], [['refund_order', 'refund_payment']]])('keeps its spending under %j', async (patterns) => {
    await (await named('refund_order', patterns)).start({ id: 'A' }, { tenant, tool: 'refund_order' });
    const renamed = await named('refund_payment', patterns);
    expect(await renamed.start({ id: 'B' }, { tenant, tool: 'refund_payment' })).toMatchObject({
      status: 'limit_exceeded',
    });
  });

  test('keeps its spending though its limit is renamed with it, until the window has passed', async () => {
    await (await named('old_name', ['old_name'])).start({ id: 'A' }, { tenant, tool: 'old_name' });
    const renamed = await named('new_name', ['new_name']);
    expect((await renamed.start({ id: 'B' }, { tenant, tool: 'new_name' })).status).toBe('limit_exceeded');
    await pass('25 h');
    expect((await renamed.start({ id: 'B' }, { tenant, tool: 'new_name' })).status).toBe('ok');
  });
});

test("a signer's key that is rotated while the call waits has it signed again", async () => {
  const worker = await deploy({ tools: [payTool(bank)] });
  const call = await worker.start({ id: 'A' }, { tenant });
  await worker.sign(call);
  const rotated = await deploy({
    tools: [payTool(bank)],
    approvers: [{ ...first.entry, publicKey: second.entry.publicKey }],
  });
  expect((await rotated.run(call)).request.detail).toMatch(/no longer meet the policy/);
});
