// Questions to Temporal that activities, the sweeper and clients all ask.
import {
  type Client,
  isGrpcServiceError,
  type WorkflowExecutionDescription,
  WorkflowNotFoundError,
} from '@temporalio/client';

const QUEUE_TYPES = { workflow: 1, activity: 2 };
const INVALID_ARGUMENT = 3;
const NOT_FOUND = 5;

/** For `.catch`: undefined if the workflow does not exist, or is closed to what was asked. */
export function unlessGone(error: unknown): undefined {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
}

/** Like `unlessGone`, where the client passes gRPC's own error on, as it does for a history. */
export function unlessNotFound(error: unknown): undefined {
  if (!hasCode(error, NOT_FOUND)) throw error;
}

export function describe(temporal: Client, workflowId: string): Promise<WorkflowExecutionDescription | undefined> {
  return temporal.workflow.getHandle(workflowId).describe().catch(unlessGone);
}

export const isOpen = ({ status: { name } }: WorkflowExecutionDescription): boolean =>
  name === 'RUNNING' || name === 'CONTINUED_AS_NEW';

/**
 * What has been done to a workflow from outside. A workflow that is missing has no news, since it can be started again.
 */
export function newsIn(workflow: WorkflowExecutionDescription | undefined): 'cancelled' | 'closed' | 'none' {
  if (!workflow) return 'none';
  if (workflow.raw.workflowExtendedInfo?.cancelRequested) return 'cancelled';
  return isOpen(workflow) ? 'none' : 'closed';
}

/** The code of the error with which a run failed. It is not encrypted, so this takes no payload key. */
export async function failureCodeOf(
  { workflowService, options: { namespace } }: Client,
  execution: { workflowId: string; runId: string },
): Promise<string | undefined> {
  const reading = workflowService.getWorkflowExecutionHistoryReverse({ namespace, execution, maximumPageSize: 1 });
  const [last] = (await reading.catch(unlessNotFound))?.history?.events ?? [];
  return last?.workflowExecutionFailedEventAttributes?.failure?.applicationFailureInfo?.type ?? undefined;
}

/** When each worker that Temporal still lists last polled the queue, in epoch milliseconds. */
export async function lastPolls(
  { workflowService, options }: Client,
  name: string,
  type: keyof typeof QUEUE_TYPES,
): Promise<number[]> {
  const request = { namespace: options.namespace, taskQueue: { name }, taskQueueType: QUEUE_TYPES[type] };
  const { pollers } = await workflowService.describeTaskQueue(request);
  return pollers.map(({ lastAccessTime }) => Number(lastAccessTime?.seconds) * 1000);
}

export function hasCode(error: unknown, code: number): boolean {
  // A worker's own connection throws gRPC's error bare, under the name of the client's wrapper.
  return [error, (error as Error | undefined)?.cause].some((each) => isGrpcServiceError(each) && each.code === code);
}

/** A hosted Temporal keeps its operator service to itself, but refuses a query on an attribute that it lacks. */
export function hasAttribute(temporal: Client, name: string): Promise<boolean> {
  return temporal.workflow.count(`${name} = 'none'`).then(
    () => true,
    (error: unknown) => (hasCode(error, INVALID_ARGUMENT) ? false : Promise.reject(error)),
  );
}
