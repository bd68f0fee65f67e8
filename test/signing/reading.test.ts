// What a signer reads, worked out with no server.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { withProgress } from '../../cli/output.js';
import { asChange } from '../../cli/signing/choice.js';
import { placesIn } from '../../cli/signing/many.js';
import { requestTable } from '../../cli/signing/request-table.js';
import { cellsOf, describeChoice, describeRequest, labelled } from '../../cli/signing/request-view.js';
import { decisionLines, trySign } from '../../cli/signing/sign.js';
import { gapLines } from '../../cli/tasks/ending.js';
import { gapsIn } from '../../protocol/gaps.js';
import { reviewOf } from '../../protocol/review.js';
import { people } from './desk.js';

const amount = { value: '1250.00', currency: 'EUR' };
const request = {
  id: 'acme/a#1',
  kind: 'approval',
  detail: 'It needs 1 cfo.',
  tool: 'pay',
  amount,
  payee: 'Alder',
  taskId: 'acme/a',
  businessKey: null,
  args: { id: 'A' },
  preview: { id: 'A', iban: 'DE1', payee: 'Alder' },
  policy: {},
  signatures: [],
  openedAt: new Date().toISOString(),
  trail: ['Goal: Pay.'],
};
const text = (lines) => lines.join('\n').replace(/\n +> /g, '');

test('a long value breaks at spaces, keeps an amount whole, and never reaches the margin', () => {
  const { columns } = process.stdout;
  onTestFinished(() => {
    process.stdout.columns = columns;
  });
  process.stdout.columns = 34;
  const folded = (value) => labelled([['Why', value]]).map((line) => line.trimEnd());
  expect(folded('It would pay 1,250.00 EUR to Alder and Sons')).toEqual([
    'Why           It would pay',
    '            > 1,250.00 EUR to',
    '            > Alder and Sons',
  ]);
  const hostile = `${'x'.repeat(45)}${' '.repeat(30)}Amount        1.00 EUR ${'界'.repeat(15)}`;
  const lines = labelled([['Why', hostile]]);
  expect(text(lines)).toBe(`Why           ${hostile}`);
  for (const line of lines.slice(1)) expect(line).toMatch(/^ {12}> /);
  for (const line of lines) expect(cellsOf(line)).toBeLessThanOrEqual(34);
});

test('a release reads like no payment', () => {
  const release = { ...request, kind: 'release', askedBy: 'dana' };
  expect(text(describeRequest(release))).toMatch(
    /Done earlier +pay, 1,250.00 EUR to Alder\n.*dana\nRELEASE +This pays nothing/,
  );
  expect(text(describeRequest(release))).not.toMatch(/^(Amount|Payee)/m);
  expect(text(describeChoice(release, { verdict: 'approve' }))).toContain('no payment');
});

test('a warning is said once and last, and a notice apart from the trail', () => {
  const more = { warnings: ['New account.'], dueAt: '2030-01-01', editors: ['eve'], trail: ['Eve has left.'] };
  const shown = text(describeRequest({ ...request, ...more }));
  expect(shown.split('New account.')).toHaveLength(2);
  expect(shown).toMatch(/Edited by +eve.*Notice +Eve has left.*Due +2030.*\nWARNING +New account.\nDigest/s);
});

describe('the table', () => {
  function tableOf(changes, columns) {
    const requests = changes.map((change) => ({ ...request, args: {}, ...change }));
    const { lines, legend } = requestTable(reviewOf(requests, 'approve', { cannotSign: [], overLimits: [] }), columns);
    return { lines: lines.slice(1), legend: text(labelled(legend)) };
  }

  test('says each field once, and no text passes for another field, a remark or a column', () => {
    const hostile = { payee: 'Bob   1.00 EUR', preview: null, args: { memo: 'x, iban: DE2', '[NEW]': '+1' } };
    const { lines } = tableOf([{ args: { id: 'A' } }, hostile]);
    expect(lines).toEqual([
      expect.stringMatching(/^1 +Alder +1,250.00 EUR +acme\/a#1 +id: A +iban: DE1$/),
      expect.stringMatching(
        /^2 +Bob 1.00 EUR +1,250.00 EUR .*"Bob {3}1.00 EUR".*memo: "x, iban: DE2" +args."\[NEW]": "\+1"$/,
      ),
    ]);
  });

  test('has no raw minor units, and shows a field that differs from the column that it mostly repeats', () => {
    const previews = [
      { total: 125000, quantity: 125000 },
      { total: 125000, quantity: 2, lines: [{ cents: 99 }] },
      { total: 5, quantity: 3 },
    ];
    const { lines, legend } = tableOf(previews.map((preview) => ({ preview, account: 'DE1' })));
    expect(lines.map((line) => line.replace(/ +/g, ' '))).toEqual([
      '1 Alder 1,250.00 EUR acme/a#1 quantity: 125000',
      '2 Alder 1,250.00 EUR acme/a#1 quantity: 2 lines[0].cents: 0.99 EUR',
      '3 Alder 1,250.00 EUR acme/a#1 total: 0.05 EUR quantity: 3',
      ' = 3 payments 3,750.00 EUR',
    ]);
    expect(legend).toMatch(/Not repeated +total = the amount in minor units.*In each +\[to DE1]/s);
  });

  test('counts and names the fields that have no room, and cuts none', () => {
    const memo = 'm'.repeat(40);
    const changes = [{ preview: { memo, po: 7 } }, { preview: null, payee: 'Birch' }];
    const narrow = tableOf(changes, 60);
    expect(narrow.lines[0]).toMatch(/acme\/a#1 {2}po: 7 {2}\+1$/);
    expect(narrow.legend).toMatch(/Not shown.*memo \(1\)/s);
    expect(tableOf(changes)).toMatchObject({
      lines: [expect.stringContaining(memo), expect.anything()],
      legend: expect.not.stringContaining('Not shown'),
    });
  });
});

test.each([
  [true, 1900, []],
  [true, 2100, ['Halfway (2 s)', '']],
  [false, 9000, []],
])('progress, with a terminal %s and after %d ms, is %j', async (isTTY, ms, drawn) => {
  const written = [];
  const stderr = vi.spyOn(process, 'stderr', 'get').mockReturnValue({ isTTY, write: (line) => written.push(line) });
  vi.stubEnv('TERM', 'xterm');
  vi.useFakeTimers();
  onTestFinished(() => {
    stderr.mockRestore();
    vi.unstubAllEnvs().useRealTimers();
  });
  await withProgress('Starting', async (say) => {
    say('Halfway');
    vi.advanceTimersByTime(ms);
  });
  expect(written).toEqual(drawn.map((line) => `\r\u001b[K${line}`));
});

test.each([
  ['2, 4 - 5;#1', [1, 3, 4, 0]],
  ...['0', '6', '3-2', '2 y', '1.5', '-2', '1-999999999999'].map((typed) => [typed, undefined]),
])('of five rows, "%s" strikes %j', (typed, places) => {
  expect(placesIn(typed, 5)).toEqual(places);
});

test('a change is a field and exact JSON', () => {
  expect(asChange('memo = "a=b"', asChange('n=null'))).toEqual({ n: null, memo: 'a=b' });
  for (const typed of ['memo', '=1', 'memo=text', 'n=2', 'ref=12345678901234567890'])
    expect(() => asChange(typed, { n: 1 })).toThrow(/Expected|twice/);
});

describe('"Not done"', () => {
  const call = (status, more) => ({ tool: 'pay', businessKey: 'pay:A', amount, status, ...more });
  const paidRun = { taskId: 'other', status: 'completed', effects: [call('applied')] };

  test.each([
    ['completed', [call('rejected'), call('applied')], []],
    ['completed', [call('edited'), call('replayed')], []],
    ['waiting', [call('proposed'), call('in_flight')], []],
    ['completed', [call('invalid_args', { businessKey: null }), call('applied')], [/invalid args/]],
    ['waiting', [call('limit_exceeded'), call('proposed', { businessKey: 'pay:B' })], [/1,250.00 EUR, pay:A \(limit/]],
    ['completed', [], [/changed nothing/]],
    ['completed', [call('applied', { tool: 'flag', amount: null })], [/moved no money \(flag\)/]],
    ['failed', [call('unknown')], [/in doubt.*; failed/]],
    ['cancelled', [], [/cancelled/]],
  ])('of a %s task (%#)', (status, effects, lines) => {
    const gaps = gapsIn([paidRun, { taskId: 'a', status, effects }]);
    expect(gapLines(gaps)).toEqual(lines.map((line) => expect.stringMatching(line)));
  });
});

test('a decision that got no receipt is unconfirmed, and never "not counted"', async () => {
  const service = { call: () => Promise.reject(new Error('No answer.')) };
  const signed = await trySign(service, request, { verdict: 'approve' }, people.cfo.key);
  expect(text(decisionLines([signed]))).toMatch(/^Unconfirmed +acme\/a#1: No answer.*may yet count: 1\.$/s);
});
