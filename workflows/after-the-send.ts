import type { CheckInput, EffectInput, Report } from '../protocol/messages.js';
import { execute } from './activities.js';
import { Run } from './run.js';

/** Looks after one effect apart from its task: resolves its doubt if the task is gone, or waits for its release to be signed. */
export async function lookAfterEffect(input: EffectInput): Promise<Report> {
  const { taskId, call, release } = input;
  const run = new Run(taskId);
  const work = (): Promise<Report> =>
    release === undefined
      ? run.finishCall(call)
      : run.outwait(call.key, `release ${call.label}`, (summary) =>
          run.execute('awaitRelease', { taskId, requestId: release }, { summary }),
        );
  const report = await run.host(work, input);
  run.display.end({ status: 'completed' });
  return report;
}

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
