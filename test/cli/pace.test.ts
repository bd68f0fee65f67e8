import { setImmediate as settle } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { paced } from '../../cli/tasks/pace.js';

/** The most that ran at once in the second half, against a server that takes so many without slowing. */
async function mostAtOnce(capacity) {
  // A clock of its own, because fake timers would also catch those of other files in this process.
  const answers = [];
  let [now, running, most] = [0, 0, 0];
  const serve = async (item) => {
    running++;
    if (item > 1000) most = Math.max(most, running);
    await new Promise((resolve) => answers.push({ at: now + 100 * Math.max(running / capacity, 1), resolve }));
    running--;
  };
  const pacing = paced([...Array(2000).keys()], serve, () => now);
  while (answers.length > 0) {
    const next = answers.sort((a, b) => a.at - b.at).shift();
    now = next.at;
    next.resolve();
    await settle();
  }
  await pacing;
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
