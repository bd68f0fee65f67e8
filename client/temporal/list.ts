import type { WorkflowExecutionInfo } from '@temporalio/client';
import { ATTRIBUTES, NEEDS_SIGNATURE, TASK_WORKFLOW } from '../../protocol/messages.js';
import type { TaskState } from '../../protocol/task.js';
import type { TaskListing } from '../../store/task-list.js';
import type { Link } from '../link.js';
import type { TaskFilter } from '../list.js';
import { matching } from './workflows.js';

const IN_STATE: Record<TaskState, string> = {
  running: `ExecutionStatus = 'Running' AND ${ATTRIBUTES.state} = 'running'`,
  waiting: `ExecutionStatus = 'Running' AND ${ATTRIBUTES.state} IN ('waiting', '${NEEDS_SIGNATURE}')`,
  completed: "ExecutionStatus = 'Completed'",
  failed: `ExecutionStatus IN ('Failed', 'Terminated', 'TimedOut') AND ${ATTRIBUTES.state} != 'cancelled'`,
  cancelled: `${ATTRIBUTES.state} = 'cancelled'`,
};

function listingOf(workflow: WorkflowExecutionInfo): TaskListing {
  const attribute = (name: string): string | null =>
    workflow.typedSearchAttributes.get({ name, type: 'KEYWORD' }) ?? null;
  const state = attribute(ATTRIBUTES.state);
  const open = state === 'running' ? 'running' : 'waiting';
  const closed = state === 'completed' || state === 'cancelled' ? state : 'failed';
  return {
    taskId: workflow.workflowId,
    tenant: attribute(ATTRIBUTES.tenant),
    agent: attribute(ATTRIBUTES.agent),
    batch: attribute(ATTRIBUTES.batch),
    status: workflow.status.name === 'RUNNING' ? open : closed,
    startedAt: workflow.startTime.toISOString(),
  };
}

/** Open tasks first, then the most recently ended. It reads Temporal's index, which can lag by a moment. */
export function listTasks(
  link: Link,
  { tenant, agent, batch, status, limit }: TaskFilter & { limit: number },
): Promise<TaskListing[]> {
  const labels = {
    WorkflowType: TASK_WORKFLOW,
    [ATTRIBUTES.tenant]: tenant,
    [ATTRIBUTES.agent]: agent,
    [ATTRIBUTES.batch]: batch,
  };
  const query = `${matching(labels)} AND ${status ? IN_STATE[status] : "ExecutionStatus != 'ContinuedAsNew'"}`;
  return link.use(async (temporal) => {
    const tasks = new Map<string, TaskListing>();
    for await (const workflow of temporal.workflow.list({ query, pageSize: Math.min(limit, 1000) })) {
      if (tasks.size >= limit) break;
      const task = listingOf(workflow);
      const wanted =
        (tenant ?? task.tenant) === task.tenant &&
        (agent ?? task.agent) === task.agent &&
        (batch ?? task.batch) === task.batch;
      // A reset or a refusal leaves older runs under the same ID.
      if (wanted && !tasks.has(task.taskId)) tasks.set(task.taskId, task);
    }
    return [...tasks.values()];
  });
}
