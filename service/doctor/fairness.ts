// No call says whether a server has fairness on, so this watches it hand out some tasks on a queue of its own.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import type { Verdict } from './finding.js';

// A queue's partitions shuffle its order, so among fewer tasks a latecomer often comes early by chance.
const FLOOD = 40;
const LATECOMERS = 16;
const DEADLINE_MS = 20_000;
const WORKFLOW_QUEUE = 1;

/** Whether half of the latecomers are handed out before half of the flood that was queued ahead of them. */
async function overtake(temporal: Client, name: string, flood: string[], latecomers: string[]): Promise<boolean> {
  const { workflowService, options } = temporal;
  const queue = { namespace: options.namespace, taskQueue: { name } };
  const backlog = async (): Promise<number> => {
    const { stats } = await workflowService.describeTaskQueue({
      ...queue,
      taskQueueType: WORKFLOW_QUEUE,
      reportStats: true,
    });
    return Number(stats?.approximateBacklogCount);
  };
  for (const workflowId of [...flood, ...latecomers]) {
    await temporal.workflow.start('fairnessProbe', {
      workflowId,
      taskQueue: name,
      priority: { fairnessKey: flood.includes(workflowId) ? 'flood' : workflowId.slice(name.length) },
      workflowExecutionTimeout: DEADLINE_MS,
    });
  }
  // The server repeats its count for five seconds, so asking too soon is slow.
  do await sleep(300);
  while ((await backlog()) < FLOOD + LATECOMERS);
  let early = 0;
  let late = 0;
  while (early < FLOOD / 2 && late < LATECOMERS / 2) {
    const { workflowExecution } = await workflowService.pollWorkflowTaskQueue(queue);
    if (latecomers.includes(workflowExecution?.workflowId ?? '')) late++;
    else early++;
  }
  return early < FLOOD / 2;
}

export async function fairness(temporal: Client): Promise<Verdict> {
  const name = `probe:${randomUUID()}`;
  const workflowIds = Array.from({ length: FLOOD + LATECOMERS }, (_, place) => `${name}:${place}`);
  const isOn = await temporal
    .withDeadline(Date.now() + DEADLINE_MS, () =>
      overtake(temporal, name, workflowIds.slice(0, FLOOD), workflowIds.slice(FLOOD)),
    )
    .catch(() => undefined);
  const { namespace } = temporal.options;
  await Promise.allSettled(
    workflowIds.map((workflowId) =>
      temporal.workflowService.deleteWorkflowExecution({ namespace, workflowExecution: { workflowId } }),
    ),
  );
  if (isOn === undefined)
    return { warning: 'It could not be tried, since these credentials may not start or poll, or the server is slow.' };
  if (isOn) return 'tenants take turns';
  return {
    warning:
      "It is off, so one tenant's backlog delays all. Set `matching.enableFairness` and `matching.useNewMatcher` in Temporal's dynamic config.",
  };
}
