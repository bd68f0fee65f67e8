import { setTimeout as sleep } from 'node:timers/promises';
import type { Sql } from '../store/database.js';
import { taskStates } from '../store/task-list.js';

const POLL_MS = 200;

interface Waiter {
  taskId: string;
  wake(): void;
}

/** Waits for tasks to end. However many wait, it takes one statement a round, and holds no connection in between. */
export class Endings {
  private readonly waiters = new Set<Waiter>();
  private polling = false;
  /** The server is stopping, so no wait of any kind goes on. */
  closed = false;

  constructor(private readonly sql: Sql) {}

  /** Also resolves when the time is up, the caller leaves or the database fails. So read the task again afterwards. */
  of(taskId: string, waitMs: number, left: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (this.closed || left.aborted) return resolve();
      const wake = (): void => {
        clearTimeout(timer);
        this.waiters.delete(waiter);
        resolve();
      };
      const timer = setTimeout(wake, waitMs);
      const waiter = { taskId, wake };
      left.addEventListener('abort', wake);
      this.waiters.add(waiter);
      if (!this.polling) void this.poll();
    });
  }

  close(): void {
    this.closed = true;
    for (const { wake } of this.waiters) wake();
  }

  private async poll(): Promise<void> {
    this.polling = true;
    while (this.waiters.size > 0) {
      const ids = new Set([...this.waiters].map(({ taskId }) => taskId));
      const states = await taskStates(this.sql, [...ids]).catch(() => undefined);
      for (const { taskId, wake } of this.waiters)
        if (!states || (states.get(taskId) ?? 'running') !== 'running') wake();
      await sleep(POLL_MS);
    }
    this.polling = false;
  }
}
