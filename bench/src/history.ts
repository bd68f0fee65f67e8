import type { Client } from '@temporalio/client';

/** The activities of a workflow, by how it waited for them. */
export interface Shape {
  local: number;
  /** How many regular activities each workflow task scheduled together. */
  stages: number[];
}

export async function shapeOf(temporal: Client, workflowId: string): Promise<Shape> {
  const events = (await temporal.workflow.getHandle(workflowId).fetchHistory()).events ?? [];
  const scheduled = events.flatMap((event) => event.activityTaskScheduledEventAttributes ?? []);
  const stages = Map.groupBy(scheduled, (activity) => String(activity.workflowTaskCompletedEventId));
  return {
    local: events.filter((event) => event.markerRecordedEventAttributes?.markerName === 'core_local_activity').length,
    stages: [...stages.values()].map(({ length }) => length),
  };
}

/** The server's own count, summed over the runs of a workflow that continued as new. */
export async function historyBytes(temporal: Client, workflowId: string, runId?: string): Promise<number> {
  const { historySize = 0, runId: run } = await temporal.workflow.getHandle(workflowId, runId).describe();
  const { history } = await temporal.workflowService.getWorkflowExecutionHistory({
    namespace: temporal.options.namespace,
    execution: { workflowId, runId: run },
    maximumPageSize: 1,
  });
  const earlier = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.continuedExecutionRunId;
  return historySize + (earlier ? await historyBytes(temporal, workflowId, earlier) : 0);
}
