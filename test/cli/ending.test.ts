import { expect, test } from 'vitest';
import { exitCodeOf, exitCodeOfAll } from '../../cli/tasks/ending.js';

const call = (status, businessKey = 'pay:1') => ({ key: 'k', tool: 'pay', businessKey, amount: null, status });
const task = (effects, more = {}) => ({ taskId: 'acme/1', status: 'completed', effects, ...more });
const failing = (code, effects) => task(effects, { status: 'failed', error: { code, message: '' } });

test.each([
  ['no mutation', task([]), 0],
  ['a payment, and a replay', task([call('applied'), call('replayed', 'pay:2')]), 0],
  ['a refusal that a later call made good', task([call('not_applied'), call('applied')]), 0],
  ['one of two declined', task([call('applied'), call('not_applied', 'pay:2')]), 3],
  ['a payment over a limit', task([call('limit_exceeded')]), 3],
  ['a payment in doubt', task([call('unknown')]), 3],
  ['more calls than a status lists', task([call('applied')], { incomplete: 'These are the newest.' }), 3],
  ['a failure', failing('aborted', [call('unknown')]), 1],
])('a task with %s', (_, ended, code) => {
  expect([exitCodeOf(ended), exitCodeOfAll([task([]), ended])]).toEqual([code, code]);
});

test('in a file, a declined direct call is not done, and any other failure outweighs that', () => {
  const declined = failing('failed', [call('not_applied')]);
  expect(exitCodeOfAll([declined, task([])])).toBe(3);
  expect(exitCodeOfAll([declined, failing('model_failed', [])])).toBe(1);
  expect(exitCodeOfAll([failing('failed', [])])).toBe(1);
});
