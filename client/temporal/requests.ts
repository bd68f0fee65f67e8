import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import pMap from 'p-map';
import { describe } from '../../activities/inspect.js';
import { notOpen } from '../../engine/queries/requests.js';
import { CountersignError } from '../../protocol/errors.js';
import { settlementPrefix, taskOfRequest } from '../../protocol/ids.js';
import { ATTRIBUTES, type Memo, NEEDS_SIGNATURE, REQUEST_QUERY } from '../../protocol/messages.js';
import type { OpenRequest } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import type { Link } from '../link.js';
import type { RequestFilter } from '../requests.js';
import { matching, NO_WORKER, query, startingWith } from './workflows.js';

type Workflow = Omit<WorkflowExecutionInfo, 'raw'>;

const memoOf = (workflow: Workflow): Required<Pick<Memo, 'requests' | 'moreRequests' | 'notices' | 'approved'>> => ({
  requests: [],
  moreRequests: [],
  notices: {},
  approved: [],
  ...(workflow.status.name === 'RUNNING' && workflow.memo),
});

/** A request with warnings travels without its batch, to keep it from release 1's `review --batch`. */
function withBatch({ typedSearchAttributes }: Workflow, request: OpenRequest): OpenRequest {
  if (!request.warnings) return request;
  return { ...request, batch: typedSearchAttributes.get({ name: ATTRIBUTES.batch, type: 'KEYWORD' }) ?? null };
}

/** As the inbox has it: of its trail, only what is amiss. */
function brief(workflow: Workflow, { trail, ...request }: OpenRequest): OpenRequest {
  const notice = memoOf(workflow).notices[request.id];
  return withBatch(workflow, notice ? { ...request, trail: [notice] } : request);
}

async function queryRequest(temporal: Client, workflow: Workflow, id: string): Promise<OpenRequest[]> {
  const answer = await query<OpenRequest | undefined>(temporal, workflow, REQUEST_QUERY, id);
  if (answer !== NO_WORKER) return answer ? [answer] : [];
  throw new CountersignError(
    'unavailable',
    `It takes a worker to read the large request ${excerpt(id)}. Start one with \`countersign worker\`.`,
  );
}

/** It may list too much. It reads memos, so only a request too large for one takes a query and a worker. */
export function pendingRequests(link: Link, { tenant, batch }: RequestFilter): Promise<OpenRequest[]> {
  const labels = { [ATTRIBUTES.state]: NEEDS_SIGNATURE, [ATTRIBUTES.tenant]: tenant, [ATTRIBUTES.batch]: batch };
  return link.use(async (temporal) => {
    const workflows = temporal.workflow.list({
      query: matching({ ExecutionStatus: 'Running', ...labels }),
      pageSize: 200,
    });
    const read = async (workflow: Workflow): Promise<OpenRequest[]> => {
      const { requests, moreRequests } = memoOf(workflow);
      const more = await Promise.all(moreRequests.map((id) => queryRequest(temporal, workflow, id)));
      return [...requests, ...more.flat()].map((request) => brief(workflow, request));
    };
    return (await pMap(workflows, read, { concurrency: 8 })).flat();
  });
}

function holds(workflow: Workflow, id: string): boolean {
  const { requests, moreRequests } = memoOf(workflow);
  return requests.some((request) => request.id === id) || moreRequests.includes(id);
}

/** The workflow that waits on a request: its task's, or one that looks after an effect. Else the task's all the same. */
export async function workflowFor(temporal: Client, id: string): Promise<Workflow | undefined> {
  const taskId = taskOfRequest(id);
  const task = await describe(temporal, taskId);
  if (task && holds(task, id)) return task;
  const settlements = `${startingWith('WorkflowId', settlementPrefix(taskId))} AND ExecutionStatus = 'Running'`;
  for await (const { workflowId } of temporal.workflow.list({ query: settlements })) {
    const settlement = workflowId.startsWith(settlementPrefix(taskId)) && (await describe(temporal, workflowId));
    if (settlement && holds(settlement, id)) return settlement;
  }
  return task;
}

/** One open request, or an approved one that can still be rejected. It has its trail if a worker is running. */
export function showRequest(link: Link, id: string): Promise<OpenRequest> {
  return link.use(async (temporal) => {
    const workflow = await workflowFor(temporal, id);
    if (workflow?.status.name !== 'RUNNING') throw new CountersignError('not_found', notOpen(id));
    const { requests, approved } = memoOf(workflow);
    const remembered = [...requests, ...approved].find((request) => request.id === id);
    const [request] = await queryRequest(temporal, workflow, id).catch((error: unknown) => {
      if (remembered) return [brief(workflow, remembered)];
      return holds(workflow, id) ? Promise.reject(error) : [];
    });
    if (!request) throw new CountersignError('not_found', notOpen(id));
    return withBatch(workflow, request);
  });
}
