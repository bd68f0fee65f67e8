// What no workflow can do for itself: notice that one is gone, or tell one that its rows have changed.
import { type Client, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client';
import { refTo, type Services } from '../engine/services.js';
import { settlementId } from '../protocol/ids.js';
import { type CallRef, RECHECK_SIGNAL, SETTLE_WORKFLOW, type SettleInput } from '../protocol/messages.js';
import { TERMINATED } from '../protocol/task.js';
import { startOptions } from '../protocol/workflow-options.js';
import { endTask, openCalls } from '../store/ending.js';
import { markAnnounced, reportStalls, takeOrphans, takeTasksToCheck, unannouncedRequests } from '../store/sweeping.js';
import { findTask, withTask } from '../store/tasks.js';

const BATCH_SIZE = 20;

const unlessGone = (error: unknown): undefined => {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
};

/** False if the effect has a workflow already. */
async function startSettlement(
  services: Services,
  temporal: Client,
  taskId: string,
  call: CallRef,
  release?: string,
): Promise<boolean> {
  const task = await findTask(services.database.sql, taskId);
  if (!task) return false;
  try {
    await temporal.workflow.start(SETTLE_WORKFLOW, {
      ...startOptions(`${release ? 'release' : 'settle'} ${call.label}`, task),
      workflowId: settlementId(taskId, call.key),
      taskQueue: services.taskQueue,
      args: [{ taskId, call: refTo(services, call), release } satisfies SettleInput],
    });
    return true;
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
    throw error;
  }
}

async function endIfGone({ database, log }: Services, temporal: Client, taskId: string): Promise<void> {
  const workflow = await temporal.workflow.getHandle(taskId).describe().catch(unlessGone);
  if (workflow?.status.name === 'RUNNING' || workflow?.status.name === 'CONTINUED_AS_NEW') return;
  await withTask(database, taskId, async (locked) => {
    const { sql, task } = locked;
    if (task.state !== 'running') return;
    await endTask(locked, task.stop ?? TERMINATED, await openCalls(sql, taskId));
    log.warn({ taskId, tenant: task.tenant }, "A task's workflow was ended from outside.");
  });
}

/** One round. Any number of workers may sweep at once. */
export async function sweep(services: Services, temporal: Client): Promise<void> {
  const { database } = services;
  const { sql } = database;
  for (const { id, taskId, topic, release } of await unannouncedRequests(sql, BATCH_SIZE)) {
    if (release && !(await startSettlement(services, temporal, taskId, release, id))) continue;
    for (const workflowId of release ? [] : [taskId, settlementId(taskId, topic)]) {
      await temporal.workflow.getHandle(workflowId).signal(RECHECK_SIGNAL).catch(unlessGone);
    }
    await markAnnounced(sql, id);
  }
  for (const taskId of await takeTasksToCheck(sql, BATCH_SIZE)) await endIfGone(services, temporal, taskId);
  for (const orphan of await takeOrphans(sql, BATCH_SIZE))
    await startSettlement(services, temporal, orphan.taskId, orphan);
  await reportStalls(database, services.stalledAfterMs, BATCH_SIZE);
}
