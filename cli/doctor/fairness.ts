// No call says whether a server has fairness on, so this watches it hand out a few tasks on a queue of its own.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import type { Verdict } from './finding.js';

const FLOOD = 6;
const DEADLINE_MS = 10_000;
const WORKFLOW_QUEUE = 1;

async function placeOfLatecomer(temporal: Client, name: string, workflowIds: string[]): Promise<number> {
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
  for (const [place, workflowId] of workflowIds.entries()) {
    const priority = { fairnessKey: place < FLOOD ? 'flood' : 'latecomer' };
    await temporal.workflow.start('fairnessProbe', {
      workflowId,
      taskQueue: name,
      priority,
      workflowExecutionTimeout: DEADLINE_MS,
    });
  }
  while ((await backlog()) < workflowIds.length) await sleep(50);
  for (let place = 0; ; place++) {
    const { workflowExecution } = await workflowService.pollWorkflowTaskQueue(queue);
    if (workflowExecution?.workflowId === workflowIds.at(-1)) return place;
  }
}

export async function fairness(temporal: Client): Promise<Verdict> {
  const name = `probe:${randomUUID()}`;
  const workflowIds = Array.from({ length: FLOOD + 1 }, (_, place) => `${name}:${place}`);
  const probing = temporal.withDeadline(Date.now() + DEADLINE_MS, () => placeOfLatecomer(temporal, name, workflowIds));
  const place = await probing.catch(() => undefined);
  const { namespace } = temporal.options;
  await Promise.allSettled(
    workflowIds.map((workflowId) =>
      temporal.workflowService.deleteWorkflowExecution({ namespace, workflowExecution: { workflowId } }),
    ),
  );
  if (place === undefined)
    return { warning: 'It could not be tried, since these credentials may not start or poll, or the server is slow.' };
  if (place < FLOOD) return 'tenants take turns';
  return {
    warning:
      "It is off, so one tenant's backlog delays all. Set `matching.enableFairness` and `matching.useNewMatcher` in Temporal's dynamic config.",
  };
}
