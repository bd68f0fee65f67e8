import { setTimeout as sleep } from 'node:timers/promises';

/** Tries until `attempt` returns something: the servers are often away. */
export async function persist(signal, attempt, everyMs = 250) {
  for (;;) {
    signal.throwIfAborted();
    const result = await attempt().catch(() => undefined);
    if (result) return result;
    await sleep(everyMs);
  }
}
