// The state of a request, from its row and from the signatures that count under today's approvers.
import { verifyDecision } from '../../auth/decision.js';
import {
  type Approver,
  type Approvers,
  canBeMet,
  decides,
  grantedBy,
  whyIneligible,
  whyOutOfOffice,
} from '../../auth/quorum.js';
import { type Decision, entryOn } from '../../protocol/decision.js';
import type { RequestOutcome } from '../../protocol/events.js';
import { normalName } from '../../protocol/names.js';
import { describeRules, digestOf, rulesFor, type Signature, type Verdict } from '../../protocol/request.js';
import type { CountedDecision } from '../../store/decisions.js';
import { hasExpired, type Request } from '../../store/requests.js';

export interface Vote {
  signer: Approver;
  decision: Decision;
}

export type RequestState =
  | { name: 'open' }
  /**
   * Open, though today's approvers cannot give all of its verdicts. The request stays open, since approvers may return.
   */
  | { name: 'unanswerable'; why: string }
  /** Open, though its signatures suffice since the approvers changed. `vote` is the last of them. */
  | { name: 'carried'; vote: Vote }
  | Over;

export type Over =
  /** Open, and past its deadline. */
  | { name: 'overdue' }
  /** Approved with nothing applied yet, so the request can still be rejected. */
  | { name: 'approved' }
  | { name: 'closed'; outcome: RequestOutcome };

/** The stored decisions that still count: each is verified again, against today's approvers. */
export async function votesOf(approvers: Approvers, { body }: Request, stored: CountedDecision[]): Promise<Vote[]> {
  const votes: Vote[] = [];
  const digest = stored.length > 0 ? digestOf(body) : '';
  for (const { jws, proof, verdict, countedAt } of stored) {
    const vote = await verifyDecision(jws, approvers, proof && { entry: entryOn(body, verdict, digest), proof });
    if ('problem' in vote) continue;
    const { signer, decision } = vote;
    const rules = rulesFor(body, decision.verdict);
    const counts = rules && decision.digest === digest && !whyIneligible(signer, rules, body);
    const inOffice = !whyOutOfOffice(signer, countedAt, grantedBy(decision.verdict, body));
    if (counts && inOffice && !signersOf(votes, decision.verdict).includes(signer)) votes.push(vote);
  }
  return votes;
}

export const signersOf = (votes: Vote[], verdict: Verdict): Approver[] =>
  votes.filter(({ decision }) => decision.verdict === verdict).map(({ signer }) => signer);

/** A person who has signed with two of their keys is listed once. */
export function signaturesOf(votes: Vote[]): Signature[] {
  const all = votes.map(({ signer: { subject, name }, decision: { verdict } }) => ({ subject, name, verdict }));
  return [...new Map(all.map((each) => [`${each.verdict} ${normalName(each.subject)}`, each])).values()];
}

export function carries({ body }: Request, votes: Vote[], verdict: Verdict): boolean {
  const rules = rulesFor(body, verdict);
  return rules !== undefined && decides(verdict, rules, signersOf(votes, verdict));
}

interface Circumstances {
  votes: Vote[];
  approvers: Approvers;
  now: Date;
}

/**
 * Undefined while the request is open and in time, which is all that a judge needs to know. `unused` says that nothing
 * has been claimed under it yet.
 */
export function stateIfOver(request: Request, now: Date, unused?: boolean): Over | undefined {
  const { outcome } = request;
  if (outcome) return unused ? { name: 'approved' } : { name: 'closed', outcome };
  return hasExpired(request, now) ? { name: 'overdue' } : undefined;
}

export function requestStateOf(request: Request, { votes, approvers, now }: Circumstances): RequestState {
  const { body } = request;
  const over = stateIfOver(request, now);
  if (over) return over;
  const vote = votes.findLast(({ decision }) => carries(request, votes, decision.verdict));
  if (vote) return { name: 'carried', vote };
  const unmet = Object.entries(body.policy).filter(
    ([verdict, rules]) =>
      verdict !== 'reject' && !canBeMet(rules, approvers, body, now, signersOf(votes, verdict as Verdict)),
  );
  if (unmet.length === 0) return { name: 'open' };
  const needs = unmet.map(([verdict, rules]) => `${verdict.replace('_', ' ')} needs ${describeRules(rules)}`);
  return { name: 'unanswerable', why: `Today's approvers can no longer meet its policy: ${needs.join(', ')}.` };
}

/** What a reader of an open request would not expect, or null. */
export function noticeOf(state: RequestState, stored: CountedDecision[], votes: Vote[]): string | null {
  const lapsed = stored.filter(
    ({ subject, verdict }) => !signersOf(votes, verdict).some((signer) => signer.subject === subject),
  );
  const lines = [
    ...(state.name === 'unanswerable' ? [state.why] : []),
    ...new Set(lapsed.map(({ name }) => `The signature of ${name} no longer counts.`)),
  ];
  return lines.join(' ') || null;
}
