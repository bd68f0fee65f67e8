// Requests as their rows show them, with the signatures that count under today's approvers.
import type { Approvers } from '../../auth/quorum.js';
import type { OpenRequest } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { loadCallRows } from '../../store/call-rows.js';
import type { Sql } from '../../store/database.js';
import { type CountedDecision, countedDecisions } from '../../store/decisions.js';
import { type InboxFilter, inboxRows } from '../../store/inbox.js';
import type { Placed, Slice } from '../../store/pages.js';
import type { Request } from '../../store/requests.js';
import type { Task } from '../../store/tasks.js';
import { unusedApproval } from '../calls/state.js';
import { signaturesOf, votesOf } from '../requests/state.js';

export function notOpen(id: string): string {
  return `The request ${excerpt(id)} is not open: it was already decided, has expired, or does not exist. \`countersign pending\` lists the open ones.`;
}

export function isForRole({ policy }: OpenRequest, role: string | undefined): boolean {
  return role === undefined || Object.values(policy).some((rules) => rules.some((rule) => rule.role === role));
}

async function shown(
  approvers: Approvers,
  request: Request,
  batch: string | null,
  stored: CountedDecision[],
): Promise<OpenRequest> {
  const trail = request.notice ? [request.notice, ...request.trail] : request.trail;
  const signatures = signaturesOf(await votesOf(approvers, request, stored));
  return { ...request.body, batch, signatures, ...(trail.length > 0 && { trail }) };
}

/** Of each trail, only what is amiss. */
export async function readInbox(
  sql: Sql,
  approvers: Approvers,
  filter: InboxFilter,
  slice: Slice,
): Promise<Placed<OpenRequest>[]> {
  const rows = await inboxRows(sql, filter, slice);
  const decisions = await countedDecisions(sql, ...rows.map(({ item }) => item.id));
  return Promise.all(
    rows.map(async ({ item, position }) => {
      const stored = decisions.filter(({ requestId }) => requestId === item.id);
      return { item: await shown(approvers, item, item.batch, stored), position };
    }),
  );
}

/** Whether it is open, or an approval that can still be rejected. */
export async function isLive(sql: Sql, { id, kind, outcome, topic, body }: Request): Promise<boolean> {
  if (kind !== 'approval' || outcome !== 'approve') return outcome === null;
  return unusedApproval(await loadCallRows(sql, body.taskId, topic))?.id === id;
}

export async function readRequest(sql: Sql, approvers: Approvers, task: Task, request: Request): Promise<OpenRequest> {
  return shown(approvers, request, task.batch, await countedDecisions(sql, request.id));
}
