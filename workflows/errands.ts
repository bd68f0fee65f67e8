// The short workflows that run beside tasks and payment runs.
import { workflowInfo } from '@temporalio/workflow';
import type { CheckInput, EffectInput, Granted, Refused, Report } from '../protocol/messages.js';
import { execute } from './activities.js';
import { Execution } from './execution.js';

/** Looks after one effect apart from its task: resolves its doubt if the task is gone, or waits for its release to be signed. */
export async function lookAfterEffect(input: EffectInput): Promise<Report> {
  const { taskId, call, release } = input;
  const execution = new Execution(taskId);
  const work = (): Promise<Report> =>
    release === undefined
      ? execution.finishCall(call)
      : execution.outwait(call.key, `release ${call.label}`, (summary) =>
          execution.execute('awaitRelease', { taskId, requestId: release }, { summary }),
        );
  const report = await execution.host(work, input);
  execution.display.end({ status: 'completed' });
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

/** Carries a sealed token to a worker, because only a worker can verify one. */
export function grantSchedule(envelope: string): Promise<Granted | Refused> {
  return execute('grantSchedule', { taskId: workflowInfo().workflowId, envelope }, { summary: 'verify the caller' });
}
