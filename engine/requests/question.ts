import type { Question } from '../../protocol/messages.js';
import type { RequestKind } from '../../protocol/request.js';
import { OPERATOR } from '../../protocol/request.js';
import { countedDecisions } from '../../store/decisions.js';
import type { Asking, Request } from '../../store/requests.js';
import type { Task } from '../../store/tasks.js';
import type { Services } from '../services.js';
import { signaturesOf, standingVotes } from './votes.js';

const STATUS: Record<RequestKind, Question['status']> = {
  approval: 'awaiting_approval',
  release: 'awaiting_approval',
  unknown_outcome: 'unknown',
  loop: 'looping',
  auth_error: 'auth_error',
  budget: 'budget_exhausted',
};

export const RETRY_OR_ABORT: Asking['policy'] = { retry: OPERATOR, abort: OPERATOR };

/** An open request as its workflow shows it. `lookAgainAt` is a reason to wake before its deadline. */
export async function questionOf(
  { database, approvers }: Services,
  { task, now }: { task: Task; now: Date },
  request: Request,
  lookAgainAt: Date | null = null,
): Promise<Question> {
  const { body, trail } = request;
  const votes = await standingVotes(approvers, request, await countedDecisions(database.sql, request.id));
  const wakeAt = Math.min(body.deadline ? Date.parse(body.deadline) : Infinity, lookAgainAt?.getTime() ?? Infinity);
  return {
    status: STATUS[request.kind],
    request: { ...body, batch: task.batch, signatures: signaturesOf(votes), trail },
    ...(wakeAt < Infinity && { recheckAfterMs: wakeAt - now.getTime() }),
  };
}
