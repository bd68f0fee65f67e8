// The gate, as a pure function. Every send passes it: a first send, a resend, a person's retry and a step of an undo.
import { whyNeverAllowed } from '../../protocol/money-limits.js';
import { caselessKey } from '../../protocol/names.js';
import { samePayee } from '../../protocol/particulars.js';
import type { CallResult } from '../../protocol/task.js';
import type { Sharer } from '../../store/business-keys.js';
import type { Intent } from '../../store/ledger.js';
import { hasScopes } from '../../tool-registry/catalog.js';
import { askAboutDoubt, idleLookupMs, termsOf } from '../calls/doubt.js';
import { lastApproval, predatesRestore } from '../calls/state.js';
import { carries } from '../requests/state.js';
import { type Earlier, excessesOf, frozenBy, holdOn } from './holds.js';
import { keysInCommon } from './key-lists.js';
import { holdersOf, waitBehindSigned, waitFor, yieldToHolders } from './keys.js';
import { checkSignatures, type Signed } from './signatures.js';
import type { Candidate, Ending, Resending, Sending, Snapshot } from './snapshot.js';
import type { Verdict } from './verdict.js';

const refuse = (status: CallResult['status'], message: string): Verdict => ({
  next: 'refuse',
  result: { status, message },
});

/** The judge wakes the call, so the timer only guards against a lost signal. */
const AWAIT_JUDGEMENT: Verdict = {
  next: 'wait',
  pause: { status: 'blocked', detail: 'A decision has arrived that may be a rejection, and it is judged first.' },
  afterMs: 2000,
};

function intentOf(candidate: Candidate<Sending>, { mandateId }: Signed): Intent {
  const { task, call, particulars } = candidate;
  const { tool, facts } = candidate.wish;
  const approval = lastApproval(candidate);
  return {
    ...particulars,
    key: call.key,
    taskId: task.id,
    tenant: task.tenant,
    undoes: task.undoes,
    tool: tool.name,
    args: call.args ?? {},
    argsHash: call.argsHash,
    preview: facts.preview,
    // Under a mandate, a doubt or a release is for those who would have signed the call.
    rules: (mandateId ? facts.signing?.rules : approval?.body.policy.approve) ?? null,
    approvalId: approval?.id ?? null,
    mandateId: mandateId ?? null,
    terms: termsOf(tool),
    quietInMs: tool.timeoutMs + tool.landsWithinMs,
  };
}

function decideSend(candidate: Candidate<Sending>, { limits, approvers }: Snapshot, earlier: Earlier): Verdict {
  const { task, call, particulars } = candidate;
  const { amount } = particulars;

  // Never twice.
  const yielded = yieldToHolders(candidate) ?? waitBehindSigned(candidate);
  if (yielded) return yielded;
  if (!candidate.undoable)
    return refuse('conflict', 'The effect that it undoes is no longer applied. Nothing was done.');

  // Nobody is asked to sign what no signature could allow.
  const hopeless = amount && whyNeverAllowed(limits, { ...particulars, amount, tenant: task.tenant, tool: call.tool });
  if (hopeless) return refuse('limit_exceeded', hopeless);

  // Never other than signed.
  const excesses = excessesOf(candidate, earlier);
  const signed = checkSignatures(candidate, approvers, excesses, earlier);
  if ('next' in signed) return signed;

  // Never silently not: a hold ends by itself, and a refusal raises an event.
  const { holding, probe } = holdOn(candidate, excesses, earlier);
  const deadline = lastApproval(candidate)?.body.deadline;
  if (holding) return { next: 'hold', holding, probe, ...(deadline && { wakeAt: new Date(deadline) }) };
  const refusing = excesses.find(({ limit }) => limit.whenExceeded === 'refuse');
  if (refusing) return refuse('limit_exceeded', refusing.message);
  return candidate.unjudged ? AWAIT_JUDGEMENT : { next: 'claim', intent: intentOf(candidate, signed), probe };
}

function whyMandateIsOver({ wish, mandates: [usage] }: Candidate<Resending>): string | undefined {
  const { mandateId } = wish.effect;
  return mandateId && (!usage || usage.ending) ? `its mandate ${mandateId} has ended` : undefined;
}

/** A resend is checked under today's config, as a first send is. */
function whyNoResend(candidate: Candidate<Resending>): string | undefined {
  const { task, votes } = candidate;
  const { tool, standsOn } = candidate.wish;
  const [holder] = holdersOf(candidate);
  if (holder) return `an effect of ${holder.taskId} holds the same business key`;
  if (!hasScopes(tool, task.scopes)) return 'the caller is no longer allowed to use this tool';
  if (!candidate.offered) return `the agent "${task.agent}" no longer has this tool`;
  if (!candidate.undoable) return 'the effect that it undoes is no longer applied';
  if (!standsOn) return whyMandateIsOver(candidate);
  if (predatesRestore(candidate, standsOn)) return `the database has been restored since ${standsOn.id} was signed`;
  const signed = carries(standsOn, votes, standsOn.kind === 'approval' ? 'approve' : 'retry');
  return signed ? undefined : `the signatures on ${standsOn.id} no longer meet its policy`;
}

/** A resend has its share of the limits reserved already, so of all holds only a freeze stops it. */
function decideResend(candidate: Candidate<Resending>): Verdict {
  const { freeze, now } = candidate;
  const { effect, how, terms, keepLooking } = candidate.wish;
  const [holder] = holdersOf(candidate);
  // The lookup has shown that nothing was sent, so this is now like any new call for a key that is taken.
  if (holder && how.absentBy === 'lookup') return { ...waitFor(candidate, holder), afterMs: 0, absent: true };
  const why = whyNoResend(candidate);
  if (why) return askAboutDoubt(candidate, effect, { because: `It is not sent again, because ${why}.`, keepLooking });
  if (freeze) {
    // The lost send may yet land, so lookups go on until one has shown that it did not.
    const lookAgain = terms.lookup && (effect.quietAt > now || how.absentBy !== 'lookup');
    const wakeAt = effect.quietAt > now ? effect.quietAt : new Date(now.getTime() + idleLookupMs(effect, now));
    return { next: 'hold', holding: frozenBy(freeze, candidate), ...(lookAgain && { wakeAt }) };
  }
  if (how.until && now >= how.until) return { next: 'wait', pause: { status: 'recovering' }, afterMs: 0 };
  return candidate.unjudged ? AWAIT_JUDGEMENT : { next: 'claim' };
}

function decideEnd(candidate: Candidate<Ending>): Verdict {
  const { result } = candidate.wish;
  return (result.status !== 'rejected' && yieldToHolders(candidate)) || { next: 'refuse', result };
}

function asHolder({ task, call, particulars }: Candidate): Sharer {
  const { key, tool, args, argsHash } = call;
  const past = { terms: null, undoing: false, signedAt: null, askedAt: null, rejection: null, release: null };
  return {
    ...particulars,
    ...past,
    key,
    tool,
    args,
    argsHash,
    taskId: task.id,
    tenant: task.tenant,
    state: 'in_flight',
  };
}

function accountsAfter(claimed: Candidate[], { task, particulars, accounts }: Candidate): Candidate['accounts'] {
  if (!accounts || accounts.vouched) return accounts;
  const elsewhere = claimed.findLast(
    ({ task: { tenant }, particulars: other }) =>
      tenant === task.tenant && other.account && other.account !== particulars.account && samePayee(other, particulars),
  );
  return { ...accounts, accountInDoubt: elsewhere?.particulars.account ?? accounts.accountInDoubt };
}

/** The candidate as it would have been read had the earlier claims of its list been written first. */
function after(claimed: Candidate[], candidate: Candidate): Candidate {
  const { task, particulars } = candidate;
  const rivals = claimed.filter(
    (other) =>
      other.task.tenant === task.tenant && keysInCommon(particulars, [other.particulars], caselessKey).length > 0,
  );
  const others = candidate.sharers.filter(({ key }) => !rivals.some(({ call }) => call.key === key));
  const undone = task.undoes !== null && claimed.some((other) => other.task.undoes === task.undoes);
  return {
    ...candidate,
    accounts: accountsAfter(claimed, candidate),
    sharers: [...others, ...rivals.map(asHolder)],
    undoable: candidate.undoable && !undone,
  };
}

function decideOne(candidate: Candidate, snapshot: Snapshot, earlier: Earlier): Verdict {
  const { wish } = candidate;
  switch (wish.to) {
    case 'send':
      return decideSend({ ...candidate, wish }, snapshot, earlier);
    case 'resend':
      return decideResend({ ...candidate, wish });
    case 'end':
      return decideEnd({ ...candidate, wish });
  }
}

/** One verdict for each call, in order. Each sees the claims before it. */
export function decide(snapshot: Snapshot): Verdict[] {
  const earlier: Earlier = { claimed: [], held: [], probed: [], underMandates: new Map() };
  return snapshot.candidates.map((candidate) => {
    const verdict = decideOne(after(earlier.claimed, candidate), snapshot, earlier);
    if (verdict.next === 'claim') earlier.claimed.push(candidate);
    const mandateId = verdict.next === 'claim' && verdict.intent?.mandateId;
    if (mandateId) earlier.underMandates.set(mandateId, (earlier.underMandates.get(mandateId) ?? 0n) + candidate.minor);
    if (verdict.next === 'hold' && verdict.holding.line[0] === 'limit') earlier.held.push(candidate);
    if ('probe' in verdict && verdict.probe) earlier.probed.push(candidate);
    return verdict;
  });
}
