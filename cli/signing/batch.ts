// A payment run, as a treasurer reads and signs it.

import type { KeyObject } from 'node:crypto';
import { pendingRequests, type RequestFilter, taskStatus, tasksWithEffects } from '../../client/calls.js';
import { CountersignError } from '../../protocol/errors.js';
import { gapsIn, type Task } from '../../protocol/gaps.js';
import { isForRole, type OpenRequest } from '../../protocol/request.js';
import { reviewOf } from '../../protocol/review.js';
import { excerpt } from '../../protocol/text.js';
import type { Service } from '../../service/local.js';
import { withProgress } from '../output.js';
import { gapLines } from '../tasks/ending.js';
import { waitsInBrief } from '../tasks/status-text.js';
import { choose, showList, signChosen, summaryOf } from './many.js';
import { counted, tally } from './request-table.js';
import { checkBeforeSigning, type Preflight, type SignOptions } from './sign.js';

export type BatchOptions = Omit<SignOptions, 'key'> & { full?: true };

/**
 * The HTTP door shows an approver the inbox, and not the tasks behind it. Two requesters' tasks are tried, since the
 * signer may be one of them.
 */
async function areTasksHidden(service: Service, approvals: OpenRequest[]): Promise<boolean> {
  if (service.settings.url === undefined) return false;
  const [first] = approvals;
  for (const request of [first, approvals.find(({ requester }) => requester !== first?.requester)]) {
    try {
      if (request) await taskStatus(service, request.taskId);
    } catch (error) {
      if (error instanceof CountersignError && error.code === 'not_found') return true;
      throw error;
    }
  }
  return false;
}

/**
 * `tasks` leaves out those that only wait for an approval. Tasks are read before requests, so one that begins to ask in
 * between is not missed.
 */
function readBatch(
  service: Service,
  { batch, tenant }: RequestFilter & { batch: string },
): Promise<{ tasks: Task[]; approvals: OpenRequest[]; tasksHidden: boolean }> {
  return withProgress('Reading the tasks', async (say) => {
    const tasks = await tasksWithEffects(service, { batch, tenant, skipAsking: 'true' }, 'all');
    const approvals = await pendingRequests(service, { batch, tenant, kind: 'approval' }, (read) =>
      say(`Reading the requests: ${read}`),
    );
    if (tasks.length + approvals.length > 0)
      return { tasks, approvals, tasksHidden: await areTasksHidden(service, approvals) };
    const which = service.settings.url ? 'that this token can see ' : '';
    throw new CountersignError('not_found', `No task ${which}is in the batch "${excerpt(batch)}". Check the label.`);
  });
}

/** Signs the list as it was displayed. A request that opens meanwhile waits for the next review. */
export async function reviewBatch(
  service: Service,
  filter: RequestFilter & { batch: string },
  key: KeyObject,
  { yes, reason, full }: BatchOptions,
): Promise<void> {
  const { batch, role } = filter;
  const { tasks, approvals, tasksHidden } = await readBatch(service, filter);
  const foresee = (requests: OpenRequest[]): Promise<Preflight> =>
    withProgress('Checking your key and the limits', () => checkBeforeSigning(service, key, requests, 'approve'));
  const forRole = approvals.filter((request) => isForRole(request, role));
  const listed = reviewOf(forRole, 'approve', await foresee(forRole));
  const { offered } = listed;

  const gaps = gapsIn(tasks, approvals);
  const { notReady, notDone, tasksNotDone } = gaps;
  showList(
    listed,
    full,
    [
      ['Why', tally(offered.map(({ detail }) => detail))],
      ['Asked by', tally(offered.map(({ requester, tenant }) => `${requester} of ${tenant}`))],
    ],
    [
      [
        'Not ready',
        notReady.map(({ taskId, status, waitingFor }) => `${taskId} (${waitsInBrief(waitingFor) || status})`),
      ],
      ['Not done', gapLines(gaps)],
    ],
  );

  const completedTasks = tasks.filter(({ status }) => status === 'completed').length;
  const forOtherRoles = approvals.length - forRole.length;
  const undone = new Set([...notDone, ...tasksNotDone].map(({ taskId }) => taskId)).size;
  let kept = listed;
  await choose(offered, 'approve', yes, async (requests) => {
    if (requests !== offered) kept = reviewOf(requests, 'approve', { ...(await foresee(requests)), cannotSign: [] });
    const completed = completedTasks > 0 ? `, ${counted(completedTasks, 'task')} completed` : '';
    return [
      ['Batch', `${batch}: ${requests.length} to approve${completed}`],
      ['Not known', tasksHidden ? 'Which of its tasks ask for nothing. That takes the scope countersign:read.' : null],
      ...summaryOf(listed, kept, [
        forOtherRoles > 0 && `${forOtherRoles} for other roles`,
        notReady.length > 0 && `${notReady.length} not ready`,
        undone > 0 && `${undone} NOT DONE`,
      ]),
    ];
  });

  const asking = new Set(approvals.map(({ taskId }) => taskId));
  const silent = tasks.filter(({ taskId, status }) => !asking.has(taskId) && status !== 'completed');
  await signChosen(
    service,
    listed,
    { requests: kept.offered, verdict: 'approve', reason, key },
    {
      batch,
      notReady: silent.map(({ taskId, status }) => ({ taskId, status })),
      completedTasks,
      ...(tasksHidden && { tasksHidden }),
      notDone,
      tasksNotDone,
      forOtherRoles,
      overLimits: kept.toCheck.overLimits,
    },
  );
}
