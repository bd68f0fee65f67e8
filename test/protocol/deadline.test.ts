import { getEventListeners } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { within } from '../../protocol/bounded.js';

const never = new Promise(() => {});

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('work that ignores its signal is given up at the deadline', async () => {
  const work = vi.fn((_signal) => never);
  const waiting = within(2000, work);
  vi.advanceTimersByTime(2000);
  await expect(waiting).rejects.toMatchObject({ name: 'TimeoutError', message: 'no answer within 2 s' });
  expect(work.mock.calls[0][0].aborted).toBe(true);
});

test('an outer signal ends the wait, and once aborted starts no work', async () => {
  const outer = new AbortController();
  const work = vi.fn(() => never);
  const waiting = within(2000, work, outer.signal);
  outer.abort(new Error('stopping'));
  await expect(waiting).rejects.toThrow('stopping');
  await expect(within(2000, work, outer.signal)).rejects.toThrow('stopping');
  expect(work).toHaveBeenCalledOnce();
});

test('finished work is not kept in memory, even if it leaves a listener behind', async () => {
  vi.useRealTimers();
  setFlagsFromString('--expose-gc');
  const outer = new AbortController();
  const work = (signal) => {
    signal.addEventListener('abort', () => {});
    return new WeakRef(signal);
  };
  const held = await within(600_000, work, outer.signal);
  await expect
    .poll(
      () => {
        runInNewContext('gc')();
        return held.deref() === undefined;
      },
      { timeout: 10_000 },
    )
    .toBe(true);
  expect(getEventListeners(outer.signal, 'abort')).toEqual([]);
});
