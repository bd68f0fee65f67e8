import { defineTool, outcome, z } from 'countersign';
import { beforeEach, describe, expect, test } from 'vitest';
import { loadTranscript } from '../../store/transcript.js';
import { cfo, first, lost, openWorkbench, payTool, second, third } from './workbench.js';

const { sql, deploy, pass, told, eventsOf, requestsOf, newTenant } = await openWorkbench();
let bank;
let tenant;
beforeEach(() => {
  [bank, tenant] = [[], newTenant()];
});

describe('a question', () => {
  const answer = z.object({ costCentre: z.int().min(1000) });
  async function asking(more) {
    const run = () => outcome.ask({ question: 'Which cost centre?', answer, role: 'cfo', ...more });
    const worker = await deploy({
      tools: [defineTool({ name: 'ask', description: 'Ask.', effect: 'read', input: z.object({}), run })],
    });
    return { worker, call: await worker.start({}, { tenant, tool: 'ask' }) };
  }

  test('gets its result from a signed answer that fits, and from no other', async () => {
    const { worker, call } = await asking();
    expect(call.request).toMatchObject({ kind: 'question', detail: 'Which cost centre?', answer: { type: 'object' } });
    expect((await worker.sign(call, 'answer', { by: cfo, result: { costCentre: 7 } })).message).toMatch(
      /does not fit.*costCentre/,
    );
    expect((await worker.sign(call, 'answer', { by: cfo })).message).toMatch(/does not fit/);
    expect((await worker.sign(call, 'answer', { result: { costCentre: 4711 } })).message).toMatch(/none of the roles/);
    expect(await told(call)).toBeNull();
    expect(await worker.sign(call, 'answer', { by: cfo, result: { costCentre: 4711 } })).toMatchObject({
      closed: true,
    });
    expect(await told(call)).toEqual({ status: 'ok', data: { costCentre: 4711 } });
  });

  test.each([
    ['rejected', ({ worker, call }) => worker.sign(call, 'reject', { by: cfo })],
    ['expired', () => pass('4 days')],
  ])('can end as %s', async (status, happen) => {
    const asked = await asking();
    await happen(asked);
    expect(await asked.worker.run(asked.call)).toMatchObject({ status });
  });

  test.each([{ question: ' ' }, { answer: undefined }, { answer: { type: 'nonsense' } }, { role: '' }])(
    'with %j asks nobody',
    async (mistake) => {
      const { call } = await asking(mistake);
      expect([(await told(call)).message, await requestsOf(call)]).toEqual([
        expect.stringContaining('Nobody was asked'),
        [],
      ]);
    },
  );
});

describe('an edit', () => {
  const editable = (more, config) =>
    deploy({
      tools: [
        payTool(bank, {
          editable: ['eur', 'id'],
          preview: ({ eur }) => (eur === '13' ? outcome.failed('Unlucky.') : eur === '14' ? lost() : { eur }),
          approval: ({ eur }) => ({ role: Number(eur) > 1000 ? 'cfo' : 'approver' }),
          run: (_, { preview }) => outcome.ok(bank.push(preview.eur)),
          ...more,
        }),
      ],
      ...config,
    });
  async function edit(worker, call, set, by = first) {
    expect(await worker.sign({ key: call.key }, 'edit', { set, by })).toMatchObject({ counted: true, closed: true });
    const next = { taskId: call.taskId, key: (await worker.run(call)).next.key };
    return { ...next, ...(await worker.run(next)) };
  }

  test('that a restore brings back is refused, if the ledger has its call already', async () => {
    const worker = await editable();
    const call = await worker.start({ id: 'A', eur: '900' }, { tenant });
    await edit(worker, call, { eur: '90' });
    await sql`update requests set outcome = null where id = ${call.request.id}`;
    await sql`update calls set status = null where key = ${call.key}`;
    await sql`delete from decisions where request_id = ${call.request.id}`;
    expect(await worker.sign(call.request, 'edit', { set: { eur: '90' } })).toMatchObject({
      counted: false,
      message: expect.stringContaining('restored'),
    });
  });

  test('makes a new call that its editor cannot sign, and the model reads what ran', async () => {
    const worker = await editable();
    const call = await worker.start({ id: 'A', eur: '900' }, { tenant });
    const edited = await edit(worker, call, { eur: '90' });
    expect(edited.request).toMatchObject({
      preview: { eur: '90' },
      amount: { value: '90.00' },
      editors: ['first'],
    });
    expect((await worker.sign(edited)).message).toMatch(/edited this call/);
    expect(await worker.sign(call.request, 'approve', { by: second })).toMatchObject({ counted: false });
    await worker.sign(edited, 'approve', { by: second });
    expect([(await worker.run(edited)).status, bank]).toEqual(['ok', ['90']]);

    expect((await loadTranscript(sql, call.taskId)).turns[0].callKeys).toEqual([edited.key]);
    expect(await told(edited)).toEqual({ status: 'ok', data: 1, edited: { args: { id: 'A', eur: '90' } } });
    expect(await eventsOf(call, 'effect.not_done')).toEqual([]);
  });

  test('needs the old policy as well as its own, also when it is asked for again', async () => {
    const boss = { ...third.entry, roles: ['cfo'] };
    const approvers = [first.entry, cfo.entry, boss];
    const worker = await editable({}, { approvers });
    const edited = await edit(worker, await worker.start({ id: 'A', eur: '5000' }, { tenant }), { eur: '50' }, cfo);
    const roles = ({ request }) => request.policy.approve.map(({ role }) => role);
    expect(roles(edited)).toEqual(['approver', 'cfo']);
    for (const by of [first, third]) await worker.sign(edited, 'approve', { by });
    const again = await (await editable({ warnings: () => ['New.'] }, { approvers })).run(edited);
    expect([roles(again), again.request.editors]).toEqual([['approver', 'cfo'], ['cfo']]);
  });

  test('can be edited back, and then neither editor signs', async () => {
    const worker = await editable();
    const back = await edit(
      worker,
      await edit(worker, await worker.start({ id: 'A', eur: '900' }, { tenant }), { eur: '90' }),
      { eur: '900' },
      second,
    );
    expect(back.request.editors).toEqual(['first', 'second']);
    await worker.sign(back, 'approve', { by: third });
    expect([(await worker.run(back)).status, bank]).toEqual(['ok', ['900']]);
  });

  test.each([
    [{ to: 'Mallory' }, /"to" cannot be edited/],
    [{}, /sets no field/],
    [{ eur: [] }, /does not fit the tool/],
    [{ eur: '900' }, /changes nothing/],
    [{ eur: '1.005' }, /amount/],
    [{ eur: '13' }, /Unlucky/],
    [{ eur: '14' }, /preview .* failed/],
    [{ id: 'B' }, /business key/],
    [{ eur: '5000' }, /can never meet/],
    [{ eur: '99000' }, /more than the limit/],
  ])('to %j is refused, and changes nothing', async (set, why) => {
    const limits = [{ currency: 'EUR', max: '9000.00', per: '24h' }];
    const worker = await editable({}, { approvers: [first.entry, second.entry], limits });
    const call = await worker.start({ id: 'A', eur: '900' }, { tenant });
    expect(await worker.sign(call, 'edit', { set })).toEqual({
      counted: false,
      closed: false,
      message: expect.stringMatching(why),
    });
    await worker.sign(call);
    expect([(await worker.run(call)).status, bank]).toEqual(['ok', ['900']]);
  });

  test('is refused from the requester, after the approval, and for a tool with no `editable`', async () => {
    const set = { eur: '90' };
    const worker = await editable();
    const call = await worker.start({ id: 'A' }, { tenant, subject: 'second' });
    expect((await worker.sign(call, 'edit', { set, by: second })).message).toMatch(/requester/);
    await worker.sign(call);
    expect((await worker.sign(call, 'edit', { set, by: third })).message).toMatch(/already decided/);
    const fixed = await editable({ editable: undefined });
    expect((await fixed.sign(await fixed.start({ id: 'B' }, { tenant }), 'edit', { set })).message).toMatch(/not edit/);
  });
});

describe("a tool's warnings", () => {
  test('are signed, and only one that is new at the claim voids the approval', async () => {
    let warnings = ['A new account.', 'A round sum.'];
    const worker = await deploy({ tools: [payTool(bank, { warnings: () => warnings })] });
    const [fewer, more] = [await worker.start({ id: 'A' }, { tenant }), await worker.start({ id: 'B' }, { tenant })];
    expect(fewer.request.warnings).toEqual(warnings);
    expect(await worker.sign({ ...fewer.request, warnings: undefined })).toMatchObject({ counted: false });
    for (const call of [fewer, more]) await worker.sign(call);
    warnings = ['A round sum.'];
    expect(await worker.run(fewer)).toMatchObject({ status: 'ok' });
    warnings = ['On a sanctions list.'];
    expect((await worker.run(more)).request.warnings).toEqual(warnings);
  });

  test.each([() => 'One.', () => [''], lost])('from %s refuse the call', async (warnings) => {
    const call = await (await deploy({ tools: [payTool(bank, { warnings })] })).start({ id: 'A' }, { tenant });
    expect(await told(call)).toMatchObject({ status: 'failed', message: expect.stringContaining('warnings') });
  });
});
