// A request as its workflow shows it.

import { OPERATOR } from '../../protocol/request.js';
import { KINDS } from '../../protocol/request-kinds.js';
import { countedDecisions } from '../../store/decisions.js';
import { type Asking, type Request, saveNotice } from '../../store/requests.js';
import { type Task, withTask } from '../../store/tasks.js';
import type { Asked } from '../reports.js';
import type { Services } from '../services.js';
import { noticeOf, requestStateOf, votesOf } from './state.js';

export const RETRY_OR_ABORT: Asking['policy'] = { retry: OPERATOR, abort: OPERATOR };

/** Reports an open request. `lookAgainAt` is a reason to wake before its deadline. */
export async function reportRequest(
  { database, approvers }: Services,
  { task, now }: { task: Task; now: Date },
  request: Request,
  lookAgainAt: Date | null = null,
): Promise<Asked> {
  const stored = await countedDecisions(database.sql, request.id);
  const votes = await votesOf(approvers, request, stored);
  const state = requestStateOf(request, { votes, approvers, now });
  const notice = noticeOf(state, stored, votes);
  if (notice !== request.notice)
    await withTask(database, task.id, (locked) => saveNotice(locked, request, notice, state.name === 'unanswerable'));

  const { deadline } = request.body;
  const wakeAt = Math.min(deadline ? Date.parse(deadline) : Infinity, lookAgainAt?.getTime() ?? Infinity);
  return {
    status: KINDS[request.kind].status,
    request: request.body,
    ...(notice && { notice }),
    ...(wakeAt < Infinity && { recheckAfterMs: wakeAt - now.getTime() }),
  };
}
