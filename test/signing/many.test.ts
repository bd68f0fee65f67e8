import { describe, expect, test } from 'vitest';
import { eventually } from '../support/stack.js';
import { openDesk } from './desk.js';

const limits = [
  { currency: 'EUR', max: '999999999999999.00', per: '24h' },
  { currency: 'JPY', max: '1000', per: '24h' },
  { currency: 'CHF', max: '3000.00', per: '24h', whenExceeded: 'wait' },
];
const { ask, atTerminal, client, lose, paid, rows, run, sign, start } = await openDesk({ limits });
const signed = ['--key', 'treasury.pem', '--yes'];

describe.concurrent('review', () => {
  test('--batch shows exact totals, signs only its list, and names what did not count', async () => {
    const batch = { batch: "run 'A'" };
    const [, , withdrawn] = await Promise.all([
      ask(
        [
          { id: 'b1', total: '0.10' },
          { id: 'b2', total: '90071992547409.93' },
        ],
        batch,
      ),
      ask({ id: 'b3', total: '500', currency: 'JPY' }, batch),
      ask({ id: 'b4', total: '0.20' }, batch),
      lose('b5', batch),
      ask({ id: 'other' }, { batch: 'run B' }),
    ]);
    const terminal = atTerminal(['review', '--batch', batch.batch, '--key', 'treasury.pem', '--json']);
    await terminal.answer('on these 4?', 'y\r', async () => {
      await Promise.all([ask({ id: 'late' }, batch), client.cancel(withdrawn.taskId)]);
      await client.result(withdrawn.taskId);
    });
    const { code, stdout, stderr } = await terminal.ended;
    const { totals, notReady, decisions } = JSON.parse(stdout);

    expect(code).toBe(1);
    expect(stderr).toContain('90,071,992,547,410.23 EUR in 3');
    expect(totals).toEqual([
      { value: '90071992547410.23', currency: 'EUR', requests: 3 },
      { value: '500', currency: 'JPY', requests: 1 },
    ]);
    expect(notReady).toEqual([{ taskId: 'acme/b5', status: 'waiting' }]);
    expect(decisions.filter(({ counted }) => !counted)).toMatchObject([{ id: withdrawn.id }]);
    await Promise.all(['acme/b1', 'acme/b3'].map((taskId) => client.result(taskId)));
    expect(paid.filter((id) => /^(b\d|late|other)$/.test(id)).sort()).toEqual(['b1', 'b2', 'b3']);
  });

  test('--batch names the completed tasks that paid nothing, and a business key that is listed twice', async () => {
    const batch = 'gaps';
    await client.result(await start('payables', { id: 'odd', input: [{ id: 'odd', total: '1.001' }], batch }));
    await ask([{ id: 'twice' }, { id: 'twice', memo: 'reminder' }], { batch });
    const { stdout } = await run(['review', '--batch', batch, '--key', 'treasury.pem']);
    expect(stdout).toMatch(/Not done +acme\/odd: pay_invoice/);
    expect(stdout).toMatch(/Done once +#1 and #2: pay:twice\n.*Left out +1 NOT DONE\nCheck above +1 business key/s);
  });

  test('--batch names what a task has not done, though it still asks', async () => {
    const batch = 'mixed';
    await ask({ id: 'plain' }, { batch });
    const partly = await ask([{ id: 'part1' }, { id: 'part2' }], { batch });
    await sign(partly, 'treasury', { verdict: 'reject' });
    const { stdout } = await run(['review', '--batch', batch, '--key', 'treasury.pem']);
    expect(stdout).toMatch(/Not done +acme\/part1: pay_invoice.*\(rejected\)\n\nBatch +mixed: 2 to approve/);
  });

  test("--batch with --role counts other roles' approvals apart, and says who asked", async () => {
    await Promise.all([
      ask({ id: 'r1' }, { batch: 'roles' }),
      ask({ id: 'r2', large: true }, { batch: 'roles', caller: { subject: 'intern' } }),
    ]);
    const { json, stderr } = await run([
      'review',
      '--batch',
      'roles',
      '--role',
      'cfo',
      '--key',
      'cfo.pem',
      '--yes',
      '--json',
    ]);
    expect(json).toMatchObject({
      notReady: [],
      forOtherRoles: 1,
      decisions: [{ id: 'acme/r2#1', counted: true, closed: false }],
    });
    expect(stderr).toContain('Asked by      1 x intern of acme');
  });

  test('--batch is a table that offers no warning and nothing that the key cannot sign, and rows can be struck', async () => {
    const batch = { batch: 'march' };
    const chf = (id, more) => ({ id, currency: 'CHF', ...more });
    await ask(chf('m1', { payee: 'Alder Paper' }), batch);
    await ask(chf('m2', { total: '2000.00' }), batch);
    await Promise.all([
      ask(chf('m3', { due: '2099-03-31' }), batch),
      ask(chf('warned', { warning: 'A new account.' }), batch),
      ask(chf('own'), { ...batch, caller: { subject: 'treasury' } }),
    ]);
    const terminal = atTerminal(['review', '--batch', 'march', '--key', 'treasury.pem', '--json']);
    await terminal.answer('on these 3?', '2 9\r');
    await terminal.answer(/Nothing was struck.*on these 3\?/s, 'show 2\r');
    await terminal.answer(/Request +acme\/m2#1.*Digest.*Total.*on these 3\?/s, '2\r');
    await terminal.answer('on these 2?', 'y\r');
    const { code, stdout, stderr } = await terminal.ended;

    const [before, after] = stderr.replace(/\n +> /g, '').split('\nStruck');
    expect(before).toMatch(/1 +Alder Paper +1,250.00 CHF +acme\/m1#1 +iban: DE00m1/);
    expect(before).toMatch(
      /3 +Nordwind GmbH +1,250.00 CHF +acme\/m3#1 +\[due 2099-03-31].*\n += 2 payments +3,250.00 CHF/,
    );
    expect(before).toMatch(/Left out +1 set apart, for 1,250.00 CHF; 1 not for you\n/);
    expect(before).toMatch(/Set apart +acme\/warned#1.*\n +Warning +A new account/);
    expect(before).toMatch(/Over a limit +3,250.00 CHF will not fit .* 3,000.00 CHF left. What goes over waits/);
    expect(after).toMatch(/Total +2,500.00 CHF in 2 of them\n(?!Over)/);
    expect({ code, ...JSON.parse(stdout) }).toMatchObject({
      code: 0,
      overLimits: [],
      struck: ['acme/m2#1'],
      withWarnings: [{ id: 'acme/warned#1', warnings: ['A new account.'] }],
      cannotSign: [{ id: 'acme/own#1', reason: expect.stringContaining('requester') }],
      decisions: [{ id: 'acme/m1#1' }, { id: 'acme/m3#1' }],
    });
    expect(await rows("select from decisions where task_id in ('acme/m2', 'acme/warned', 'acme/own')")).toEqual([]);
  });
});

describe.concurrent('many at once', () => {
  test('resolve signs each doubt that matches, and no other request', async () => {
    const caller = { tenant: 'doubts' };
    const [[one], , other] = await Promise.all([
      Promise.all(['d1', 'd2'].map((id) => lose(id, { caller }))),
      ask({ id: 'd3' }, { caller }),
      lose('d4'),
    ]);
    const [mixed, unmatched] = await Promise.all([
      run(['resolve', one.id, 'doubts/d3#1', '--applied', ...signed]),
      run(['resolve', '--tenant', 'doubts', '--tool', 'refund_*', '--applied', ...signed]),
    ]);
    expect([mixed.stderr, unmatched.stderr]).toEqual([
      expect.stringMatching(/kind approval/),
      expect.stringMatching(/No open/),
    ]);

    const { code, json } = await run([
      'resolve',
      '--tenant',
      'doubts',
      '--tool',
      'pay_*',
      '--applied',
      ...signed,
      '--json',
    ]);
    expect({ code, ...json }).toMatchObject({ code: 0, totals: [{ value: '2500.00' }], decisions: { length: 2 } });
    expect((await client.result('doubts/d2')).effects).toMatchObject([{ status: 'applied' }]);
    expect((await client.show(other.id)).signatures).toEqual([]);
  });

  test('cancel lists, asks once, and records who', async () => {
    const caller = { tenant: 'stop' };
    await Promise.all([
      ...['c1', 'c2'].map((id) => ask({ id }, { caller, batch: 'bad' })),
      ask({ id: 'c3' }, { caller }),
    ]);
    const refusals = await Promise.all([
      run(['cancel', '--batch', 'bad']),
      run(['cancel', 'stop/c3', 'stop/none', '--yes']),
      run(['cancel', '--tenant', 'stop', '--tool', 'refund', '--yes']),
      run(['cancel', '--yes']),
    ]);
    expect(refusals.map(({ code }) => code)).toEqual([1, 1, 1, 2]);
    expect(refusals[0].stdout).toMatch(/stop\/c1 +waiting +pay_invoice 1,250.00 EUR/);

    const { code, json } = await run([
      'cancel',
      '--batch',
      'bad',
      '--tool',
      'pay_invoice',
      '--by',
      'dana',
      '--yes',
      '--json',
    ]);
    expect({ code, ...json }).toMatchObject({ code: 0, failed: [], tasks: { length: 2 } });
    await Promise.all(json.tasks.map((task) => client.result(task)));
    expect(await rows("select id, stop ->> 'by' as by from tasks where tenant = 'stop' order by id")).toEqual([
      { id: 'stop/c1', by: 'dana' },
      { id: 'stop/c2', by: 'dana' },
      { id: 'stop/c3', by: null },
    ]);
  });
});

describe.concurrent('more than yes or no', () => {
  test('edit refuses a fixed field, and shows what it changes', async () => {
    const { id, taskId } = await ask({ id: 'e1' });
    const edit = (set) => run(['edit', id, '--set', set, '--reason', 'A discount.', ...signed]);
    expect(await edit('payee="Mallory"')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('cannot be edited'),
    });
    expect((await edit('total="1200.00"')).stdout).toContain('total: from "1250.00" to "1200.00"');
    const next = await eventually(() => client.show(`${taskId}#2`));
    expect(next).toMatchObject({ editors: ['treasury'], amount: { value: '1200.00' } });
    expect(await sign(next, 'deputy')).toMatchObject({ counted: true });
    expect((await client.result(taskId)).effects.at(-1)).toMatchObject({ status: 'applied', amount: next.amount });
  });

  test('answer gives the model a value that fits', async () => {
    const { id, taskId } = await ask({ id: 'q1', tool: 'ask_cost_centre' });
    const answer = (value) => run(['answer', id, '--value', value, ...signed]);
    expect(await answer('"4711"')).toMatchObject({ code: 1, stderr: expect.stringContaining('does not fit') });
    expect((await answer('4711')).stdout).toMatch(/Question +Which cost centre\?\nAnswer fits .*"integer"/s);
    expect(JSON.parse((await client.result(taskId)).output)).toMatchObject([{ status: 'ok', data: 4711 }]);
  });

  test('the walk answers and edits too', async () => {
    const caller = { tenant: 'more' };
    await ask({ id: 'q2', tool: 'ask_cost_centre' }, { caller });
    await ask({ id: 'e2' }, { caller });
    const terminal = atTerminal(['review', '--tenant', 'more', '--key', 'treasury.pem']);
    for (const [prompt, typed] of [
      ['[skip]', 'answer'],
      ['as JSON', '12'],
      ['Reason', ''],
      [/e2#1.*\[skip]/s, 'edit'],
      ['FIELD=JSON', 'total="5.00"'],
      ['FIELD=JSON', ''],
      ['Reason', 'A typo.'],
    ])
      await terminal.answer(prompt, `${typed}\r`);
    expect((await terminal.ended).stdout).toContain('Counted: 2 of 2.');
    expect((await eventually(() => client.show('more/e2#2'))).amount.value).toBe('5.00');
  });
});
