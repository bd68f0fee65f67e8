import { verifyDecision } from '../../auth/decision.js';
import { type Approver, type Approvers, decides, whyIneligible } from '../../auth/quorum.js';
import { digestOf, type Rule, type Signature, type Verdict } from '../../protocol/request.js';
import type { Sql } from '../../store/database.js';
import { type CountedDecision, countedDecisions } from '../../store/decisions.js';
import type { Request } from '../../store/requests.js';

export interface Vote {
  signer: Approver;
  verdict: Verdict;
}

/** The stored decisions that still count: each is verified again, against today's approvers. */
export async function standingVotes(
  approvers: Approvers,
  { body }: Request,
  stored: CountedDecision[],
): Promise<Vote[]> {
  const votes: Vote[] = [];
  for (const { jws } of stored) {
    const verified = await verifyDecision(jws, approvers);
    if ('problem' in verified) continue;
    const { signer, decision } = verified;
    const rules = body.policy[decision.verdict];
    const counts = rules && decision.digest === digestOf(body) && !whyIneligible(signer, rules, body);
    if (counts && !votes.some((vote) => vote.signer === signer && vote.verdict === decision.verdict)) {
      votes.push({ signer, verdict: decision.verdict });
    }
  }
  return votes;
}

export const signersOf = (votes: Vote[], verdict: Verdict): Approver[] =>
  votes.filter((vote) => vote.verdict === verdict).map(({ signer }) => signer);

export const signaturesOf = (votes: Vote[]): Signature[] =>
  votes.map(({ signer: { subject, name }, verdict }) => ({ subject, name, verdict }));

/** Whether the signatures on a request carry a verdict now, under its own policy and any further one. */
export async function stillCarries(
  sql: Sql,
  approvers: Approvers,
  request: Request,
  verdict: Verdict,
  further?: Rule[],
): Promise<boolean> {
  const rules = request.body.policy[verdict];
  const signers = signersOf(await standingVotes(approvers, request, await countedDecisions(sql, request.id)), verdict);
  return rules !== undefined && decides(verdict, rules, signers) && (!further || decides(verdict, further, signers));
}
