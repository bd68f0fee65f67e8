// A payment run, as a treasurer reads and signs it.

import type { KeyObject } from 'node:crypto';
import { pendingRequests, type RequestFilter, tasksWithEffects } from '../../client/calls.js';
import { CountersignError } from '../../protocol/errors.js';
import { keysOf } from '../../protocol/particulars.js';
import { isForRole, type OpenRequest } from '../../protocol/request.js';
import { gapsIn } from '../../protocol/review.js';
import { hasEnded } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import type { Service } from '../../service/local.js';
import { waitsInBrief } from '../tasks/status-text.js';
import { choose, setApart, signChosen, sortOut } from './many.js';
import { gapLines } from './not-done.js';
import { checkBeforeSigning } from './preflight.js';
import { requestTable, tally, totalFields, totalsOf } from './request-table.js';
import { type Field, labelled } from './request-view.js';
import type { SignOptions } from './sign.js';
import { display } from './terminal.js';

function originsOf(requests: OpenRequest[]): Field[] {
  const keys = requests.flatMap((request) => keysOf(request).map((key) => `${key} of ${request.tenant}`));
  return [
    ['Done once', tally(keys).filter((line) => !line.startsWith('1 x'))],
    ['Why', tally(requests.map(({ detail }) => detail))],
    ['Asked by', tally(requests.map(({ requester, tenant }) => `${requester} of ${tenant}`))],
  ];
}

/** Signs the list as it was displayed. A request that opens meanwhile waits for the next review. */
export async function reviewBatch(
  service: Service,
  { batch, tenant, role }: RequestFilter & { batch: string },
  key: KeyObject,
  { yes, reason }: Omit<SignOptions, 'key'>,
): Promise<void> {
  const approvals = await pendingRequests(service, { batch, tenant, kind: 'approval' });
  const tasks = await tasksWithEffects(service, { batch, tenant }, 'all');
  if (tasks.length + approvals.length === 0) {
    const which = service.settings.url ? 'that this token can see ' : '';
    throw new CountersignError('not_found', `No task ${which}is in the batch "${excerpt(batch)}". Check the label.`);
  }
  // The HTTP door shows an approver the inbox, and not the tasks behind it.
  const seen = new Set(tasks.map(({ taskId }) => taskId));
  const tasksHidden = service.settings.url !== undefined && approvals.some(({ taskId }) => !seen.has(taskId));
  const forRole = approvals.filter((request) => isForRole(request, role));
  let preflight = await checkBeforeSigning(service, key, forRole, 'approve');
  const sorted = sortOut(forRole, preflight);
  const { offered, warned } = sorted;

  const asking = new Set(approvals.map(({ taskId }) => taskId));
  const notReady = tasks.filter(({ taskId, status }) => !asking.has(taskId) && status !== 'completed');
  const completedTasks = tasks.filter(({ status }) => status === 'completed').length;
  const forOtherRoles = approvals.length - forRole.length;
  const gaps = gapsIn(tasks);
  const counts = `${offered.length} to approve, ${warned.length} set apart`;
  const others = `${notReady.length} not ready, ${completedTasks} completed`;
  display([
    ...requestTable(offered),
    '',
    ...labelled([
      ...setApart(sorted),
      ['Other roles', forOtherRoles > 0 ? `${forOtherRoles} more, not listed` : null],
      [
        'Not ready',
        notReady
          .filter((task) => !hasEnded(task))
          .map(({ taskId, status, waitingFor }) => `${taskId} (${waitsInBrief(waitingFor) || status})`),
      ],
      ['Not done', gapLines(gaps)],
      ...originsOf(offered),
      ['Batch', `${batch}: ${counts}${tasksHidden ? '' : `, ${others}`}`],
      ['Not known', tasksHidden ? 'Which of its tasks ask for nothing. That takes the scope countersign:read.' : null],
    ]),
  ]);

  const chosen = await choose(offered, 'approve', yes, async (kept) => {
    if (kept !== offered) preflight = await checkBeforeSigning(service, key, kept, 'approve');
    return [...totalFields(kept), ['Over a limit', preflight.overLimits]];
  });
  await signChosen(
    service,
    { ...sorted, chosen },
    { verdict: 'approve', reason, key },
    {
      ...{ batch, totals: totalsOf(chosen), notReady: notReady.map(({ taskId, status }) => ({ taskId, status })) },
      ...{
        completedTasks,
        ...(tasksHidden && { tasksHidden }),
        notDone: gaps.notDone,
        tasksNotDone: gaps.tasksNotDone,
        forOtherRoles,
        overLimits: preflight.overLimits,
      },
    },
  );
}
