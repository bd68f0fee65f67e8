import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel, testApprover } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { cli, cliHere, folderWith, startCli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, requestOf, rows } = await sharedStack();
const approver = testApprover();

const pay = defineTool({
  name: 'pay',
  description: 'Pay an invoice.',
  effect: 'destructive',
  input: z.object({ invoice: z.string() }),
  businessKey: ({ invoice }) => `pay:${invoice}`,
  amount: () => ({ value: '1250.00', currency: 'EUR' }),
  run: () => outcome.ok({ reference: 'tr_1' }),
});
const book = defineTool({
  name: 'book',
  description: 'Book an entry.',
  effect: 'write',
  direct: true,
  repeatable: true,
  input: z.object({ account: z.string() }),
  run: ({ account }) => (account === 'closed' ? outcome.failed('Declined.') : outcome.ok()),
});

await stack.startWorker({
  tools: [pay, book],
  approvers: [approver.entry],
  agents: [
    defineAgent({ name: 'echo', instructions: '', model: scriptedModel(({ goal }) => goal) }),
    defineAgent({
      name: 'payer',
      instructions: '',
      model: scriptedModel(({ goal, step }) => (step === 1 ? { tool: 'pay', args: { invoice: goal } } : 'Done.')),
    }),
  ],
});

const env = { ...stack.env, COUNTERSIGN_TOKEN: await stack.token() };
const run = (...args) => cliHere(args, { env });
const approve = async (request) => client.decide({ request, verdict: 'approve', key: approver.key });

describe.concurrent('one task', () => {
  test('a payment is followed, listed in the ledger and released', async () => {
    const waiting = startCli(['run', 'payer', 'INV-1', '--id', 'one', '--wait', '--json'], { env });
    await eventually(() => waiting.stderr.includes("countersign approve 'acme/one#1' --key FILE"));
    await approve(await requestOf('acme/one'));
    const { code, json } = await waiting.ended;
    expect(code).toBe(0);
    expect(json).toMatchObject({ status: 'completed', output: 'Done.', effects: [{ status: 'applied' }] });

    const filters = ['--tenant=acme', '--task=acme/one', '--state=applied', '--tool=pay', '--business-key=pay:INV-1'];
    const [listed, steps] = await Promise.all([
      run('effects', ...filters, '--since=1h'),
      run('status', 'acme/one', '--steps'),
    ]);
    expect(listed.stdout).toMatch(/applied +pay +pay:INV-1 +1,250.00 EUR/);
    expect(steps.stdout).toMatch(/call: pay {"invoice":"INV-1"}\n.*tr_1.*said: "Done."/s);

    const key = listed.stdout.split('\n')[1].split(' ')[0];
    const released = await run('effects', 'release', key, '--reason', 'The bank returned it.', '--json');
    expect(released.json).toEqual({ requestId: 'acme/one#2', key: json.effects[0].key, inInbox: true });
    expect(await client.show('acme/one#2')).toMatchObject({
      askedBy: 'test-user',
      unverified: true,
      detail: expect.stringContaining('The bank returned it.'),
    });
  });

  test('cancel ends a waiting task, and --wait then exits with 1', async () => {
    const waiting = cli(['run', 'payer', 'INV-2', '--id', 'two', '--batch', 'to-cancel', '--wait'], { env });
    await requestOf('acme/two');
    expect((await run('cancel', 'acme/two')).code).toBe(0);
    expect(await waiting).toMatchObject({ code: 1, stdout: expect.stringMatching(/Status +cancelled/) });
    const list = async () => (await run('list', '--batch', 'to-cancel', '--status', 'cancelled', '--json')).json[0];
    expect(await eventually(list)).toMatchObject({ taskId: 'acme/two', agent: 'payer' });
  });

  test('--wait exits with 3 when the task completes and its payment was not made', async () => {
    const waiting = run('run', 'payer', 'INV-5', '--id', 'five', '--wait');
    await client.decide({ request: await requestOf('acme/five'), verdict: 'reject', key: approver.key });
    const stdout = expect.stringMatching(/Status +completed.*Not done\n +acme.five: pay, 1,250.00 EUR.*rejected/s);
    expect(await waiting).toMatchObject({ code: 3, stdout });
  });

  test("a model's text cannot drive the terminal or pass for a heading", async () => {
    const { stdout } = await run('run', 'echo', 'a\u001b[2J\u202eb\nEffects', '--wait');
    expect(stdout).toContain('Output\n  a\\u001b[2J\\u202eb\n  Effects\n');
  });

  test.for([
    [['run', 'nobody', 'Go.'], 'There is no agent "nobody". Use one of: echo, payer.'],
    [
      ['run', 'echo', 'Go.', '--token', env.COUNTERSIGN_TOKEN.replace(/[^.]+$/, 'A'.repeat(43))],
      'The token was refused: its signature does not match. Get a new one from your identity provider.',
    ],
    [
      ['status', 'acme/none'],
      'There is no task acme/none that you may read. `countersign list` shows IDs, which start with their tenant.',
    ],
  ])('is refused in one line, case %#', async ([args, message]) => {
    expect(await run(...args)).toMatchObject({ code: 1, stdout: '', stderr: `error: ${message}\n` });
  });

  test('with no worker it stays queued, and stderr says so', async () => {
    const idle = { ...env, COUNTERSIGN_TASK_QUEUE: 'idle' };
    const { code, json, stderr } = await cliHere(['run', 'echo', 'Go.', '--id', 'idle', '--json'], { env: idle });
    expect({ code, json }).toEqual({ code: 0, json: { taskId: 'acme/idle', status: 'waiting' } });
    expect(stderr).toMatch(/^No worker is answering .* `countersign worker` .* stays queued\.\n$/);
  });
});

describe.concurrent('a file of tasks', () => {
  const line = (goal, more) => JSON.stringify({ agent: 'echo', goal, ...more });
  const runFile = (batch, text, more, ...flags) =>
    cliHere(['run', '--file', 'tasks.jsonl', '--batch', batch, '--json', ...flags], {
      cwd: folderWith({ 'tasks.jsonl': text }),
      env: { ...env, ...more },
    });
  const goalsOf = async (batch) =>
    (await rows('select goal from tasks where batch = $1', batch)).map(({ goal }) => goal).sort();

  test('starts nothing twice when it is run again, reordered and saved another way', async () => {
    const first = await runFile('again', [line('a', { input: { x: 1, y: 2 } }), line('b', { id: 'b' })].join('\n'));
    const lines = [line('b', { id: 'b' }), '', line('c'), line('a', { input: { y: 2, x: 1 } }), ''];
    const second = await runFile('again', `\ufeff${lines.join('\r\n')}`);
    expect([first.code, second.code]).toEqual([0, 0]);
    expect(second.json.tasks).toMatchObject([
      { line: 1, taskId: 'acme/b' },
      { line: 3 },
      { line: 4, taskId: first.json.tasks[0].taskId },
    ]);
    expect(await goalsOf('again')).toEqual(['a', 'b', 'c']);
  });

  test.for([
    [line('b', { id: 'x' }), 'the ID "x" is on line 1 too'],
    [line('b', { inptu: 1 }), 'inptu'],
    ['{"Tool":"pay","args":{},"id":"y"}', '"tool": '],
    [line(' '), 'The goal must be text'],
    ['{"agent":"echo","goal":"b","input":9007199254740993}', 'would be rounded'],
  ])('is refused whole for %s', async ([bad, cause]) => {
    const { code, json } = await runFile('bad', `${line('a', { id: 'x' })}\n\n${bad}`);
    expect([code, json.error.message]).toEqual([1, expect.stringMatching(`^tasks.jsonl, line 3: .*${cause}`)]);
    expect(await goalsOf('bad')).toEqual([]);
  });

  test('does not start a line again that was saved in another Unicode form', async () => {
    await runFile('forms', line('Müller'.normalize('NFC')));
    expect((await runFile('forms', line('Müller'.normalize('NFD')))).json.error.code).toBe('conflict');
  });

  test('goes on past a line that the worker refuses, and exits with 1', async () => {
    const { code, json } = await runFile('mixed', [line('a'), line('b', { agent: 'nobody' }), line('c')].join('\n'));
    expect([code, json.refused]).toEqual([
      1,
      [{ line: 2, code: 'refused', message: expect.stringContaining('no agent') }],
    ]);
    expect(await goalsOf('mixed')).toEqual(['a', 'c']);
  });

  test('is waited for with --wait, which exits with 3 for a line that was declined', async () => {
    const booking = (account) => JSON.stringify({ tool: 'book', args: { account }, id: account });
    const { code, json } = await runFile(
      'waited',
      [booking('open'), booking('closed'), line('a')].join('\n'),
      {},
      '--wait',
    );
    expect([code, json.tasks.map(({ status }) => status)]).toEqual([3, ['completed', 'failed', 'completed']]);
    expect(json.notDone).toMatchObject([{ taskId: 'acme/closed', tool: 'book' }]);
  });

  test('is queued when there is no worker', async () => {
    const { code, json, stderr } = await runFile('queued', `${line('a')}\n${line('b')}`, {
      COUNTERSIGN_TASK_QUEUE: 'idle',
    });
    expect([code, json.tasks.map(({ status }) => status)]).toEqual([0, ['waiting', 'waiting']]);
    expect(stderr.match(/No worker/g)).toHaveLength(1);
  });
});
