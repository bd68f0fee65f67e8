import { randomUUID } from 'node:crypto';

/** Resets a workflow to its first workflow task, as `temporal workflow reset --type FirstWorkflowTask` does. */
export async function resetWorkflow(temporal, workflowId) {
  const handle = temporal.workflow.getHandle(workflowId);
  const [{ runId }, { events }] = await Promise.all([handle.describe(), handle.fetchHistory()]);
  await temporal.workflowService.resetWorkflowExecution({
    namespace: temporal.options.namespace,
    workflowExecution: { workflowId, runId },
    workflowTaskFinishEventId: events.find((event) => event.workflowTaskCompletedEventAttributes)?.eventId,
    reason: 'A test of resets.',
    requestId: randomUUID(),
  });
}
