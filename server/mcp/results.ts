// What a model is told of a task. Each sentence comes from the ledger, so that "nothing is paid" is never a guess.
import type { CallToolResult } from '@modelcontextprotocol/server';
import { linkTo } from '../../protocol/links.js';
import { formatMoney } from '../../protocol/money.js';
import { describeRules, type OpenRequest } from '../../protocol/request.js';
import { countsLine } from '../../protocol/tally.js';
import { type Effect, hasEnded, isInDoubt, type TaskStatus, type Wait } from '../../protocol/task.js';

/** A new call, one that joined an earlier task, `task_status` or `task_cancel`. */
export type Occasion = 'call' | 'repeat' | 'status' | 'cancel';

const OPENINGS: Partial<Record<Occasion, string>> = {
  repeat: 'This repeats an earlier call, so nothing new was started.',
  cancel: 'The task will start nothing new.',
};

const NOT_YET = 'Nothing is paid yet.';

function describeEffect({ tool, amount, status, settlement, approved }: Effect, ended: boolean): string {
  const call = `The call of ${tool}${amount ? ` for ${formatMoney(amount)}` : ''}`;
  const unsettled = settlement === 'pending' ? ' The bank has taken it, and it has not settled yet.' : '';
  if (isInDoubt(status))
    return `${call} was sent, and it is not known yet whether it was made. Do not make it in any other way.`;
  switch (status) {
    case 'applied':
      return `${call} is done.${unsettled}`;
    case 'replayed':
      return `${call} was done by an earlier task, and is not done again.${unsettled}`;
    case 'released':
      return `${call} was made, and has since ${settlement === 'returned' ? 'come back' : 'been undone or released'}.`;
    case 'edited':
      return `${call} was edited by an approver, and the edited call takes its place.`;
    default:
      return `${call} ${ended ? 'was not made' : `${approved ? 'is signed, and ' : ''}has not been made`}.`;
  }
}

/** All that a caller is told of where and by whom a request is decided. */
function describeRequest({ id, kind, policy, signatures, deadline }: OpenRequest, inbox?: string): string {
  const where = inbox ? ` Approvers find it at ${linkTo(inbox, { name: 'request', id })} in their inbox.` : '';
  if (!policy.approve) return `A person must decide the request ${id} (${kind}).${where}`;
  const signed = signatures.filter(({ verdict }) => verdict === 'approve').length;
  return (
    `${describeRules(policy.approve)} must sign the request ${id}${deadline ? ` by ${deadline}` : ''}` +
    `${signed > 0 ? `, which ${signed} did so far` : ''}.${where} You cannot sign it. Once it is signed, it goes on without you.`
  );
}

function describeWait(
  { what, hold, detail, lastError, requestId }: Wait,
  requests: OpenRequest[],
  inbox?: string,
): string {
  const request = requests.find(({ id }) => id === requestId);
  return request ? describeRequest(request, inbox) : `It waits (${hold ?? what}). ${detail ?? lastError ?? ''}`.trim();
}

const mayBePaid = ({ status }: Effect): boolean =>
  isInDoubt(status) || status === 'applied' || status === 'replayed' || status === 'released';

/** A wait or a doubt is no error, since an error invites a model to try something else. */
export function resultOf(
  task: TaskStatus,
  requests: OpenRequest[],
  occasion: Occasion,
  inbox?: string,
): CallToolResult {
  const { usage, ...status } = task;
  const { taskId, effects, waitingFor = [], error, incomplete, children } = status;
  const ended = hasEnded(status);
  const inDoubt = effects.some((effect) => isInDoubt(effect.status));
  const sentences = [
    OPENINGS[occasion],
    !ended && !incomplete && !children && !effects.some(mayBePaid) && NOT_YET,
    ...effects.map((effect) => describeEffect(effect, ended)),
    children &&
      `Its children, which make their own calls, are ${countsLine({ counts: children })}. ${children.notDone} left something not done.`,
    incomplete,
    ...waitingFor.map((wait) => describeWait(wait, requests, inbox)),
    ended && (error ? `The task failed (${error.code}): ${error.message}` : `The task is ${status.status}.`),
    (!ended || inDoubt) &&
      `Do not call again or wait: task_status tells how it stands later, with the taskId ${taskId}`,
  ];
  const message = sentences.filter(Boolean).join(' ');
  // A task that was cancelled or lost may have paid all the same, and one that completed may have been undone since.
  const last = effects.findLast((effect) => effect.status !== 'edited');
  const done = last ? last.status === 'applied' || last.status === 'replayed' : status.status === 'completed';
  return {
    isError: (occasion === 'call' || occasion === 'repeat') && ended && !done && !inDoubt,
    // Clients show their model either the text or the structure, so each has all of it.
    content: [
      { type: 'text', text: message },
      { type: 'text', text: JSON.stringify(status) },
    ],
    structuredContent: { message, ...status },
  };
}
