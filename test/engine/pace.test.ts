import { setTimeout as tick } from 'node:timers/promises';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { inSlices } from '../../engine/runs/pace.js';

beforeEach(() => vi.useFakeTimers({ toFake: ['Date'] }));
afterEach(() => vi.useRealTimers());

/** The slices of 1,000 lines, if each takes as long as `msOf` says. */
async function slicesWhen(msOf) {
  const slices = [];
  let underWay = 0;
  const lines = Array.from({ length: 1000 }, (_, number) => number);
  await inSlices(lines, 16, async (numbers, pace) => {
    const slice = { numbers, beside: underWay++ };
    const index = slices.push(slice) - 1;
    await tick();
    vi.advanceTimersByTime(msOf(index));
    slice.late = pace.isLate();
    underWay--;
  });
  return slices;
}

test('with a slow provider nothing is previewed ahead of its turn, and a group is never too late', async () => {
  const slices = await slicesWhen((index) => (index === 0 ? 1900 : 60_000));
  expect(slices.map(({ numbers, beside, late }) => [numbers.length, beside, late])).toEqual([
    [16, 0, false],
    [16, 0, false],
  ]);
});

test('with a quick one the slices grow and overlap, in the order of the file', async () => {
  const slices = await slicesWhen(() => 1);
  expect(slices.flatMap(({ numbers }) => numbers)).toEqual([...Array(1000).keys()]);
  expect(slices[1].numbers).toHaveLength(128);
  expect(Math.max(...slices.map(({ beside }) => beside))).toBe(1);
});

test('once a provider turns slow, what was previewed ahead is late, and no later line overtakes it', async () => {
  const slices = await slicesWhen((index) => (index === 1 ? 1600 : 1));
  expect(slices.map(({ late }) => late)).toEqual([false, true, true]);
});

test('a slice that is fresh itself does not overtake the lines that an older one has left', async () => {
  const [older, younger] = [[], []];
  await inSlices([...Array(1000).keys()], 16, async ([first], { isLate }) => {
    if (first === 16) {
      vi.advanceTimersByTime(1000);
      await tick();
      vi.advanceTimersByTime(600);
      older.push(isLate());
    } else if (first > 16) {
      await vi.waitUntil(() => older.length > 0, { interval: 1 });
      younger.push(isLate());
    }
  });
  expect([older, younger]).toEqual([[true], [true]]);
});
