// A request as its workflow shows it.
import type { Question } from '../../protocol/messages.js';
import { OPERATOR, type OpenRequest, type RequestKind } from '../../protocol/request.js';
import { countedDecisions } from '../../store/decisions.js';
import { type Asking, type Request, saveNotice } from '../../store/requests.js';
import { type Task, withTask } from '../../store/tasks.js';
import type { Services } from '../services.js';
import { noticeOf, requestStateOf, signaturesOf, type Vote, votesOf } from './state.js';

const STATUS: Record<RequestKind, Question['status']> = {
  approval: 'awaiting_approval',
  release: 'awaiting_approval',
  question: 'awaiting_approval',
  unknown_outcome: 'unknown',
  loop: 'looping',
  auth_error: 'auth_error',
  budget: 'budget_exhausted',
};

export const RETRY_OR_ABORT: Asking['policy'] = { retry: OPERATOR, abort: OPERATOR };

/** Release 1's CLI signs every approval that has its batch's label, so one with warnings goes without. */
function shown({ body, trail }: Request, { batch }: Task, votes: Vote[]): OpenRequest {
  return { ...body, batch: body.warnings ? null : batch, signatures: signaturesOf(votes), trail };
}

export async function approvalOf(
  { database, approvers }: Services,
  task: Task,
  request: Request,
): Promise<OpenRequest> {
  return shown(request, task, await votesOf(approvers, request, await countedDecisions(database.sql, request.id)));
}

/** For an open request. `lookAgainAt` is a reason to wake before its deadline. */
export async function questionOf(
  { database, approvers }: Services,
  { task, now }: { task: Task; now: Date },
  request: Request,
  lookAgainAt: Date | null = null,
): Promise<Question> {
  const stored = await countedDecisions(database.sql, request.id);
  const votes = await votesOf(approvers, request, stored);
  const state = requestStateOf(request, { votes, approvers, now });
  const notice = noticeOf(state, stored, votes);
  if (notice !== request.notice)
    await withTask(database, task.id, (locked) => saveNotice(locked, request, notice, state.name === 'unanswerable'));

  const { deadline } = request.body;
  const wakeAt = Math.min(deadline ? Date.parse(deadline) : Infinity, lookAgainAt?.getTime() ?? Infinity);
  return {
    status: STATUS[request.kind],
    request: shown(request, task, votes),
    ...(notice && { notice }),
    ...(wakeAt < Infinity && { recheckAfterMs: wakeAt - now.getTime() }),
  };
}
