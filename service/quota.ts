// What one caller may take of this process. The counts are in memory, so each process has its own.

import { CountersignError } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';

const INTERVAL_MS = 1000 / limits.callerRequestsPerSecond;
const BURST_MS = limits.callerBurst * INTERVAL_MS;

const tooMany = (message: string): Error => new CountersignError('rate_limited', message);

export class Quota {
  /** By caller, when their whole burst is available again. The least recent comes first. */
  private readonly restoredAt = new Map<string, number>();
  private readonly waits = new Map<string, number>();
  private openWaits = 0;

  spend(caller: string, requests = 1, now = performance.now()): void {
    const restoredAt = Math.max(this.restoredAt.get(caller) ?? now, now) + requests * INTERVAL_MS;
    if (restoredAt - now > BURST_MS) {
      throw tooMany(
        `A caller may make ${limits.callerRequestsPerSecond} requests a second, and ${limits.callerBurst} at once. Slow down.`,
      );
    }
    this.restoredAt.delete(caller);
    for (const [idle, at] of this.restoredAt) {
      if (at > now) break;
      this.restoredAt.delete(idle);
    }
    this.restoredAt.set(caller, restoredAt);
  }

  async waiting<Result>(caller: string, wait: () => Promise<Result>): Promise<Result> {
    if ((this.waits.get(caller) ?? 0) >= limits.openWaitsPerCaller || this.openWaits >= limits.openWaits) {
      throw tooMany(
        `A caller may have ${limits.openWaitsPerCaller} waits open, and a server ${limits.openWaits}. Ask with no "wait".`,
      );
    }
    this.count(caller, 1);
    try {
      return await wait();
    } finally {
      this.count(caller, -1);
    }
  }

  private count(caller: string, change: number): void {
    const open = (this.waits.get(caller) ?? 0) + change;
    if (open > 0) this.waits.set(caller, open);
    else this.waits.delete(caller);
    this.openWaits += change;
  }
}
