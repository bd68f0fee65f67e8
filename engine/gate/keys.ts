// Never twice: what a call gets when another has one of its business keys.
import { backoff } from '../../protocol/duration.js';
import { canonicalJson, fieldsThatDiffer } from '../../protocol/hash.js';
import { formatMoney, type Money } from '../../protocol/money.js';
import { keysOf, samePayee } from '../../protocol/particulars.js';
import { isInDoubt } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import type { Sharer } from '../../store/business-keys.js';
import { waitedMs } from '../calls/invoke.js';
import { lastApproval } from '../calls/state.js';
import { keysInCommon, nameKeys } from './key-lists.js';
import type { Candidate } from './snapshot.js';
import type { Verdict } from './verdict.js';

/** A call is woken when the other one ends, so these only bound the wait for a signal that was lost. */
const LOOK_AGAIN_MS = { doubt: 60_000, signed: 3_600_000 };
export const holds = ({ state }: Sharer): boolean => state === 'applied' || isInDoubt(state);

const onSameKey = ({ sharers, particulars }: Candidate): Sharer[] =>
  sharers.filter((other) => keysInCommon(particulars, [other]).length > 0);

/** The effects that hold any of the call's keys. */
export const holdersOf = (candidate: Candidate): Sharer[] => onSameKey(candidate).filter(holds);

/** Empty if the two are one payment. An account that either lacks makes no difference, since old rows have none. */
function differences({ call, particulars: own }: Candidate, other: Sharer): string[] {
  const money = (amount: Money | null): string => (amount ? formatMoney(amount) : 'none');
  const common = keysInCommon(own, [other]).length;
  const fields = other.argsHash === call.argsHash ? [] : fieldsThatDiffer(other.args ?? {}, call.args ?? {});
  return [
    other.tool !== call.tool && `the tool (it was ${other.tool})`,
    ...(other.argsHash !== call.argsHash && fields.length === 0 ? ['the arguments'] : fields),
    (common !== keysOf(own).length || common !== keysOf(other).length) && 'the business keys',
    canonicalJson(other.amount) !== canonicalJson(own.amount) &&
      `the amount (it was ${money(other.amount)}, and this is ${money(own.amount)})`,
    !samePayee(other, own) && `the payee (it was ${other.payee ?? 'none'}, and this is ${own.payee ?? 'none'})`,
    other.account &&
      own.account &&
      other.account !== own.account &&
      `the account (it was ${excerpt(other.account)}, and this is ${excerpt(own.account)})`,
  ].filter((difference) => typeof difference === 'string');
}

export function waitFor(candidate: Candidate, holder: Sharer): Extract<Verdict, { next: 'wait' }> {
  const why = holder.state === 'applied' ? 'is being undone' : 'is in doubt';
  const detail = `An effect of ${holder.taskId} holds the same business key, and ${why}.`;
  return {
    next: 'wait',
    pause: { status: 'blocked', detail },
    afterMs: backoff(waitedMs(candidate), LOOK_AGAIN_MS.doubt),
  };
}

function conflictWith(candidate: Candidate, holders: Sharer[], first: Sharer): Verdict {
  const { particulars } = candidate;
  const paid = keysInCommon(particulars, holders);
  const isPaid = new Set(paid);
  const unpaid = keysOf(particulars).filter((key) => !isPaid.has(key));
  const grouped = [particulars, ...holders].some(({ businessKeys }) => businessKeys);
  const message = [
    unpaid.length > 0
      ? 'Part of this was already done, so none of it is done now.'
      : 'This was already done, and is not done again.',
    // An event's reason is cut short, so what is still owed comes first.
    unpaid.length > 0 && `Left unpaid: ${nameKeys(unpaid)}.`,
    grouped && `Paid already: ${nameKeys(paid)}.`,
    `It differed in: ${differences(candidate, first).join(', ')}.`,
  ];
  return {
    next: 'refuse',
    result: { status: 'conflict', message: message.filter(Boolean).join(' ') },
    ...(grouped && { overlap: { unpaidKeys: unpaid, paidKeys: paid } }),
  };
}

/** Has the call wait for, replay or conflict with the effects that hold its keys. Undefined if none does. */
export function yieldToHolders(candidate: Candidate): Verdict | undefined {
  const holders = holdersOf(candidate);
  // An undo never waits for an undo to end, because it could be waiting for itself.
  const undecided = holders.find(({ state, undoing }) => isInDoubt(state) || (undoing && !candidate.task.undoes));
  if (undecided) return waitFor(candidate, undecided);
  const original = holders.find((holder) => differences(candidate, holder).length === 0);
  if (original) return { next: 'replay', original };
  return holders[0] && conflictWith(candidate, holders, holders[0]);
}

/**
 * Has the call wait if an unsent call for one of its keys was signed earlier. Ties go by effect key, so no two calls
 * wait for each other.
 */
export function waitBehindSigned(candidate: Candidate): Verdict | undefined {
  const approval = lastApproval(candidate);
  const own = { key: candidate.call.key, signedAt: approval?.outcome === 'approve' ? approval.closedAt : null };
  const order = (a: typeof own, b: typeof own): number =>
    (a.signedAt?.getTime() ?? Infinity) - (b.signedAt?.getTime() ?? Infinity) || (a.key < b.key ? -1 : 1);
  const [ahead] = onSameKey(candidate)
    .filter((other) => other.signedAt && order(other, own) < 0)
    .sort(order);
  if (!ahead) return undefined;
  const differing = differences(candidate, ahead).join(', ');
  const clash = differing && `It differs from that call in: ${differing}.`;
  const detail =
    `A call of ${ahead.taskId} has the same business key, was signed earlier, and is not sent yet. ${clash}`.trim();
  return {
    next: 'wait',
    pause: { status: 'blocked', behind: ahead.taskId, detail },
    afterMs: backoff(waitedMs(candidate), LOOK_AGAIN_MS.signed),
    ...(clash && { clash: detail }),
  };
}
