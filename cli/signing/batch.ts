import type { KeyObject } from 'node:crypto';
import pMap from 'p-map';
import type { Link } from '../../client/link.js';
import { listTasks, type TaskListing } from '../../client/list.js';
import { isForRole, pendingRequests, type RequestFilter } from '../../client/requests.js';
import { taskStatus } from '../../client/status.js';
import { CountersignError } from '../../protocol/errors.js';
import { formatMoney, fromMinor, type Money, toMinor } from '../../protocol/money.js';
import type { OpenRequest } from '../../protocol/request.js';
import type { Effect } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { describeBriefly, labelled } from './request-view.js';
import { printDecisions, type Signed, type SignOptions, trySign } from './sign.js';
import { confirm, display } from './terminal.js';

const AT_ONCE = 8;
const PROGRESS_EVERY = 50;

interface Summary {
  batch: string;
  totals: (Money & { requests: number })[];
  /** The batch's tasks that ask for no approval and have not completed. */
  notReady: Pick<TaskListing, 'taskId' | 'status'>[];
  completedTasks: number;
  /** What those tasks proposed and did not do: `completed` does not mean paid. */
  notDone: (Effect & { taskId: string })[];
  /** The approvals that `--role` left out. */
  forOtherRoles: number;
}

function totalsOf(requests: OpenRequest[]): Summary['totals'] {
  const amounts = requests.flatMap(({ amount }) => amount ?? []);
  return [...new Set(amounts.map(({ currency }) => currency))].sort().map((currency) => {
    const minors = amounts.filter((amount) => amount.currency === currency).map(toMinor);
    const sum = minors.reduce((total, minor) => total + minor);
    return { ...fromMinor(sum, currency), requests: minors.length };
  });
}

/** Each text once, with its count. The rarest come last, where the one that differs from 299 others is seen. */
function tally(texts: string[]): string[] {
  const counts = new Map<string, number>();
  for (const text of texts) counts.set(text, (counts.get(text) ?? 0) + 1);
  return [...counts].sort(([, a], [, b]) => b - a).map(([text, count]) => `${count} x ${text}`);
}

async function notDoneBy(link: Link, tasks: TaskListing[]): Promise<Summary['notDone']> {
  const statuses = await pMap(tasks, ({ taskId }) => taskStatus(link, taskId), { concurrency: AT_ONCE });
  return statuses.flatMap(({ taskId, effects }) => {
    const done = effects.filter(({ status }) => status === 'applied' || status === 'replayed');
    // A call that the model mended and made again is no finding.
    const isMended = (effect: Effect): boolean =>
      done.some(({ tool, businessKey }) => tool === effect.tool && (effect.businessKey ?? businessKey) === businessKey);
    return effects.flatMap((effect) => (isMended(effect) ? [] : { taskId, ...effect }));
  });
}

function describeSummary(summary: Summary, requests: OpenRequest[]): string[] {
  const { batch, totals, notReady, completedTasks, notDone, forOtherRoles } = summary;
  const keys = requests.flatMap(({ tenant, businessKey }) => (businessKey ? `${businessKey} of ${tenant}` : []));
  const withoutAmount = requests.filter(({ amount }) => !amount).length;
  return labelled([
    ['Not ready', notReady.map(({ taskId, status }) => `${taskId} (${status})`)],
    ['Not done', notDone.map(({ taskId, tool, status }) => `${taskId}: ${tool} (${status.replace('_', ' ')})`)],
    ['Done once', tally(keys).filter((line) => !line.startsWith('1 x'))],
    ['Why', tally(requests.map(({ detail }) => detail))],
    ['Asked by', tally(requests.map(({ requester, tenant }) => `${requester} of ${tenant}`))],
    ['Batch', `${batch}: ${requests.length} to approve, ${notReady.length} not ready, ${completedTasks} completed`],
    ['Other roles', forOtherRoles > 0 ? `${forOtherRoles} more, not listed` : null],
    ['Total', totals.map((total) => `${formatMoney(total)} in ${total.requests} of them`)],
    ['No amount', withoutAmount > 0 ? String(withoutAmount) : null],
  ]);
}

/** In order. After Ctrl-C it starts no more and waits for those under way, because the approver must hear what was sent. */
async function approveAll(link: Link, requests: OpenRequest[], key: KeyObject, reason?: string): Promise<Signed[]> {
  let [sent, interrupted] = [0, false];
  process.once('SIGINT', () => {
    interrupted = true;
    display(['', 'Stopping. Press Ctrl-C again to end at once.']);
  });
  if (requests.length > 0) display([`Signing ${requests.length}.`]);
  const approve = async (request: OpenRequest): Promise<Signed[]> => {
    if (interrupted) return [];
    const signed = await trySign(link, request, { verdict: 'approve', reason }, key);
    if (++sent % PROGRESS_EVERY === 0) display([`Sent ${sent} of ${requests.length}.`]);
    return [signed];
  };
  return (await pMap(requests, approve, { concurrency: AT_ONCE })).flat();
}

/** Signs the list as it was displayed. A request that opens meanwhile waits for the next review. */
export async function reviewBatch(
  link: Link,
  filter: RequestFilter & { batch: string },
  key: KeyObject,
  { yes, reason }: Omit<SignOptions, 'key'>,
): Promise<void> {
  const { batch, tenant, role } = filter;
  const approvals = await pendingRequests(link, { batch, tenant, kind: 'approval' });
  const requests = approvals.filter((request) => isForRole(request, role));
  const tasks = await listTasks(link, { batch, tenant, limit: Infinity });
  if (tasks.length === 0) {
    throw new CountersignError('not_found', `No task is in the batch "${excerpt(batch)}". Check the label.`);
  }
  const ready = new Set(approvals.map(({ taskId }) => taskId));
  const notReady = tasks.flatMap(({ taskId, status }) =>
    ready.has(taskId) || status === 'completed' ? [] : { taskId, status },
  );
  const completed = tasks.filter(({ status }) => status === 'completed');
  const [completedTasks, notDone] = [completed.length, await notDoneBy(link, completed)];
  const forOtherRoles = approvals.length - requests.length;
  const summary = { batch, totals: totalsOf(requests), notReady, completedTasks, notDone, forOtherRoles };
  display([...requests.flatMap(describeBriefly), '', ...describeSummary(summary, requests)]);
  if (requests.length > 0) await confirm(`Sign "approve" on these ${requests.length}?`, yes);

  const decisions = await approveAll(link, requests, key, reason);
  const notSent = requests.slice(decisions.length).map(({ id }) => id);
  printDecisions(decisions, { ...summary, notSent });
  if (notSent.length > 0) {
    throw new CountersignError('refused', `Stopped with ${notSent.length} not sent. Run it again to sign those.`);
  }
}
