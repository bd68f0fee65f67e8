// Virtual time and chance for this whole process. The database's clock follows it: see `ledger.ts`.
import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import { IDLE_MS } from '../../store/database.js';

export const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
export const START = Date.parse('2030-01-01T00:00:00Z');

/** `timers` are those of handlers' timeouts, which the simulator's tools all set to a minute or more. */
export const clock = { now: START, timers: new Set(), owner: undefined };

export function takeOverTime() {
  const { Date: RealDate, setTimeout: realSet, clearTimeout: realClear } = globalThis;
  globalThis.Date = new Proxy(RealDate, {
    construct: (_, args) => new RealDate(...(args.length > 0 ? args : [clock.now])),
    get: (_, name) => (name === 'now' ? () => clock.now : RealDate[name]),
  });
  // The driver's deadlines are shorter, and stay real. So does its timer for an idle session.
  globalThis.setTimeout = (fire, afterMs, ...args) => {
    // A group's ends wait this briefly for each other. Here that is until nothing else can happen.
    if (afterMs <= 100 && clock.owner) {
      const timer = { at: Infinity };
      clock.timers.add(timer);
      process.nextTick(() => clock.timers.delete(timer) && fire(...args));
      return timer;
    }
    if (!(afterMs >= MINUTE) || afterMs === IDLE_MS || !clock.owner) return realSet(fire, afterMs, ...args);
    const timer = { at: clock.now + afterMs, fire, owner: clock.owner };
    clock.timers.add(timer);
    return timer;
  };
  globalThis.clearTimeout = (timer) => clock.timers.delete(timer) || realClear(timer);
}

/** The IDs of runs count upwards, so that they sort alike whenever a seed is run. */
export function takeOverChance() {
  let drawn = 0;
  Math.random = () => 0.5;
  crypto.randomBytes = (size) => Buffer.from((++drawn).toString(16).padStart(2 * size, '0'), 'hex');
  syncBuiltinESMExports();
}
