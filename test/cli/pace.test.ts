import { afterEach, expect, test, vi } from 'vitest';
import { paced } from '../../cli/tasks/pace.js';

afterEach(() => vi.useRealTimers());

/** The most that ran at once in the second half, against a server that takes so many without slowing. */
async function mostAtOnce(capacity) {
  vi.useFakeTimers();
  let [running, most] = [0, 0];
  const serve = async (item) => {
    running++;
    if (item > 1000) most = Math.max(most, running);
    await new Promise((resolve) => setTimeout(resolve, 100 * Math.max(running / capacity, 1)));
    running--;
  };
  await Promise.all([paced([...Array(2000).keys()], serve, Date.now), vi.runAllTimersAsync()]);
  return most;
}

test('a file is started as fast as its workers keep up, and no faster', async () => {
  expect([await mostAtOnce(1), await mostAtOnce(4), await mostAtOnce(100)]).toEqual([3, 9, 32]);
});

test('an error starts nothing more', async () => {
  const started = [];
  const work = async (item) => {
    started.push(item);
    throw new Error('Temporal is away.');
  };
  await expect(paced([1, 2, 3], work)).rejects.toThrow('away');
  expect(started).toEqual([1]);
});
