// A payment run, as a treasurer reads and signs it.

import type { KeyObject } from 'node:crypto';
import type { Link } from '../../client/link.js';
import { listTasks } from '../../client/list.js';
import { isForRole, pendingRequests, type RequestFilter } from '../../client/requests.js';
import { CountersignError } from '../../protocol/errors.js';
import { keysOf } from '../../protocol/particulars.js';
import type { OpenRequest } from '../../protocol/request.js';
import { hasEnded, type TaskStatus } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { statusesOf } from '../tasks/statuses.js';
import { foresee } from './foresight.js';
import { choose, setApart, signChosen, sortOut } from './many.js';
import { gapLines, gapsIn } from './not-done.js';
import { requestTable, tally, totalFields, totalsOf } from './request-table.js';
import { type Field, labelled, whyOf } from './request-view.js';
import type { SignOptions } from './sign.js';
import { display } from './terminal.js';

function describeWaiting({ taskId, status, waitingFor = [] }: TaskStatus): string {
  const waits = new Set(waitingFor.map(({ what, hold }) => (hold ? `held: ${hold}` : what).replace('_', ' ')));
  return `${taskId} (${[...waits].join(', ') || status})`;
}

function originsOf(requests: OpenRequest[]): Field[] {
  const keys = requests.flatMap((request) => keysOf(request).map((key) => `${key} of ${request.tenant}`));
  return [
    ['Done once', tally(keys).filter((line) => !line.startsWith('1 x'))],
    ['Why', tally(requests.map(whyOf))],
    ['Asked by', tally(requests.map(({ requester, tenant }) => `${requester} of ${tenant}`))],
  ];
}

/** Signs the list as it was displayed. A request that opens meanwhile waits for the next review. */
export async function reviewBatch(
  link: Link,
  { batch, tenant, role }: RequestFilter & { batch: string },
  key: KeyObject,
  { yes, reason }: Omit<SignOptions, 'key'>,
): Promise<void> {
  const approvals = await pendingRequests(link, { batch, tenant, kind: 'approval' });
  const listed = await listTasks(link, { batch, tenant, limit: Infinity });
  if (listed.length + approvals.length === 0) {
    const which = link.http ? 'that this token can see ' : '';
    throw new CountersignError('not_found', `No task ${which}is in the batch "${excerpt(batch)}". Check the label.`);
  }
  // The HTTP door shows an approver the inbox, and not the tasks behind it.
  const seen = new Set(listed.map(({ taskId }) => taskId));
  const tasksHidden = link.http !== undefined && approvals.some(({ taskId }) => !seen.has(taskId));
  const forRole = approvals.filter((request) => isForRole(request, role));
  const [foresight, tasks] = await Promise.all([foresee(link, key, forRole), statusesOf(link, listed)]);
  const sorted = sortOut(forRole, 'approve', foresight);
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
      ['Not ready', notReady.filter((task) => !hasEnded(task)).map(describeWaiting)],
      ['Not done', gapLines(gaps)],
      ...originsOf(offered),
      ['Batch', `${batch}: ${counts}${tasksHidden ? '' : `, ${others}`}`],
      ['Not known', tasksHidden ? 'Which of its tasks ask for nothing. That takes the scope countersign:read.' : null],
    ]),
  ]);

  const { blind, shortfalls } = foresight;
  const chosen = await choose(offered, 'approve', yes, (kept) => [
    ...totalFields(kept),
    ['Over a limit', shortfalls(kept)],
    ['Not known', blind && `Whether this fits the limits, and whether your key can sign each row. ${blind}`],
  ]);
  await signChosen(
    link,
    { ...sorted, chosen },
    { verdict: 'approve', reason, key },
    {
      ...{ batch, totals: totalsOf(chosen), notReady: notReady.map(({ taskId, status }) => ({ taskId, status })) },
      ...{
        completedTasks,
        ...(tasksHidden && { tasksHidden }),
        ...gaps,
        forOtherRoles,
        overLimits: blind ? null : shortfalls(chosen),
      },
    },
  );
}
