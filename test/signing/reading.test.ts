// What a signer reads, worked out with no server.
import { describe, expect, test } from 'vitest';
import { asChange } from '../../cli/signing/choice.js';
import { placesIn } from '../../cli/signing/many.js';
import { gapLines } from '../../cli/signing/not-done.js';
import { requestTable } from '../../cli/signing/request-table.js';
import { describeChoice, describeRequest } from '../../cli/signing/request-view.js';
import { decisionLines, trySign } from '../../cli/signing/sign.js';
import { gapsIn } from '../../protocol/review.js';
import { people } from './desk.js';

const amount = { value: '1250.00', currency: 'EUR' };
const request = {
  ...{ id: 'acme/a#1', kind: 'approval', detail: 'It needs 1 cfo.', tool: 'pay', amount, payee: 'Alder' },
  businessKey: null,
  ...{ args: { id: 'A' }, preview: { id: 'A', iban: 'DE1', payee: 'Alder' }, policy: {}, signatures: [] },
  ...{ openedAt: new Date().toISOString(), trail: ['Goal: Pay.'] },
};
const text = (lines) => lines.join('\n').replace(/\n +> /g, '');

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

test('the table says each field once, and no text passes for another field or column', () => {
  const payee = 'Bob   1.00 EUR';
  const shown = text(requestTable([request, { ...request, payee, preview: null, args: { memo: 'x, iban: DE2' } }]));
  expect(shown.match(/Alder|id: A/g)).toEqual(['Alder', 'id: A']);
  expect(shown).toMatch(/Bob 1.00 EUR +1,250.00 EUR.*memo: "x, iban: DE2"\n +Whole payee Bob {3}1.00/s);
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
    ['failed', [call('unknown')], [/in doubt/, /failed/]],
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
