import type { CheckInput } from '../protocol/messages.js';
import { execute } from './activities.js';

/** One round of due checks on a tool's queue, under that queue's rate limit. A check that does not run stays due. */
export async function checkSettlements({ queue, watches }: CheckInput): Promise<void> {
  // The next round waits for this one, so no check may be retried for ever.
  const placing = { taskQueue: queue, scheduleToStartTimeout: '1m', retry: { maximumAttempts: 3 } } as const;
  await Promise.allSettled(
    watches.map(({ taskId, key, label }) =>
      execute(
        'checkSettlement',
        { taskId, key },
        { ...placing, activityId: `check:${key}`, summary: `check ${label}` },
      ),
    ),
  );
}
