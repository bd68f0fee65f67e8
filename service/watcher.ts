import { setTimeout as sleep } from 'node:timers/promises';
import type { Asker } from './caller.js';

const TICK_MS = 10;
const LONGEST_PAUSE_MS = 320;
/** A statement is slow when the machine is busy, so the next follows only after so many times its duration. */
const REST_FACTOR = 4;

interface Waiter {
  id: string;
  since: number;
  dueAt: number;
  wake(): void;
}

/**
 * Waits for rows to reach a state. However many callers wait, a watcher runs one statement at a time, and holds no
 * connection.
 */
export class Watcher {
  private readonly waiters = new Set<Waiter>();
  private timer: NodeJS.Timeout | undefined;
  private restUntil = 0;

  /** `arrived` says which of these IDs are no longer to be waited for. */
  constructor(private readonly arrived: (ids: string[]) => Promise<string[]>) {}

  /** Also resolves when the time is up, the caller leaves or the database fails. So read the row again afterwards. */
  until(id: string, waitMs: number, left: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (left.aborted) return resolve();
      const wake = (): void => {
        clearTimeout(deadline);
        left.removeEventListener('abort', wake);
        this.waiters.delete(waiter);
        resolve();
      };
      const deadline = setTimeout(wake, waitMs);
      const waiter = { id, wake, since: performance.now(), dueAt: 0 };
      left.addEventListener('abort', wake);
      this.waiters.add(waiter);
      this.timer ??= setInterval(() => this.look(), TICK_MS);
    });
  }

  private async look(): Promise<void> {
    if (this.waiters.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
    const now = performance.now();
    const due = now < this.restUntil ? [] : [...this.waiters].filter(({ dueAt }) => dueAt <= now);
    if (due.length === 0) return;
    this.restUntil = Infinity;
    const ids = due.map(({ id }) => id);
    const over = new Set(await this.arrived(ids).catch(() => ids));
    const answeredAt = performance.now();
    this.restUntil = answeredAt + Math.min(REST_FACTOR * (answeredAt - now), LONGEST_PAUSE_MS / 4);
    for (const waiter of due) {
      if (over.has(waiter.id)) waiter.wake();
      // Pauses double with a wait's age, and end on their own multiples, so that long waits share their statements.
      const pauseMs = Math.min(
        TICK_MS * 2 ** Math.ceil(Math.log2(1 + (now - waiter.since) / (24 * TICK_MS))),
        LONGEST_PAUSE_MS,
      );
      waiter.dueAt = (Math.floor(now / pauseMs) + 1) * pauseMs;
    }
  }
}

const POLL_MS = 100;

/**
 * Reads again until `done` holds, the time is up or the caller has left. Each caller has statements of their own, so a
 * wait that thousands may have open belongs in a `Watcher`.
 */
export function pollFor<Value>(
  caller: Asker,
  ms: number,
  read: () => Promise<Value>,
  done: (value: Value) => boolean,
): Promise<Value> {
  return caller.waiting(async () => {
    for (const started = performance.now(); ; await sleep(POLL_MS)) {
      const value = await read();
      if (done(value) || performance.now() - started >= ms || caller.left.aborted) return value;
    }
  });
}
