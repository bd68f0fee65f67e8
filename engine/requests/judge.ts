import type { Decision } from '../../auth/decision.js';
import { type Approver, type Approvers, decides, whyIneligible } from '../../auth/quorum.js';
import type { Judgement } from '../../protocol/messages.js';
import { describeRules, digestOf, type Receipt } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { countedDecisions, recordDecision } from '../../store/decisions.js';
import { recordApplied, recordNotApplied, recordReleased } from '../../store/ledger.js';
import { closeRequest, findRequest, hasExpired, type Request } from '../../store/requests.js';
import { type Locked, stopTask } from '../../store/tasks.js';
import { signaturesOf, signersOf, standingVotes, type Vote } from './votes.js';

export interface Signed {
  jws: string;
  decision: Decision;
  signer: Approver;
  /** The same when a retried activity brings the same signal again. */
  delivery: string;
}

export interface Judged {
  receipt: Receipt;
  change?: Judgement['changed'][number];
}

export const refused = (message: string, closed = false): Judged => ({ receipt: { counted: false, closed, message } });

function whyClosed(request: Request, now: Date): string | undefined {
  const { outcome, body } = request;
  if (outcome === 'void') return 'The request was withdrawn: its facts changed, or its task no longer needs it.';
  if (outcome && outcome !== 'expired') return `The request was already decided: ${outcome.replace('_', ' ')}.`;
  return hasExpired(request, now) ? `The request expired at ${body.deadline}.` : undefined;
}

function whyNotCounted({ task, now }: Locked, { body }: Request, votes: Vote[], signed: Signed): string | undefined {
  const { signer, decision } = signed;
  const { verdict } = decision;
  const rules = body.policy[verdict];
  if (decision.digest !== digestOf(body)) return 'What was signed is not what the request holds. Read it again.';
  if (!rules) return `This request takes ${Object.keys(body.policy).join(', ')}, and not ${verdict}.`;
  const ineligible = whyIneligible(signer, rules, body);
  if (ineligible) return ineligible;
  if (signersOf(votes, verdict).includes(signer)) return `${signer.name} has already signed this.`;
  if ((verdict === 'retry' || verdict === 'not_applied') && body.notBefore && now < new Date(body.notBefore)) {
    return `The lost attempt may still land until ${body.notBefore}. Check with the provider after that, and sign again.`;
  }
  if (verdict === 'retry' && task.stop)
    return 'The task was stopped, so nothing more is sent. Say whether it was applied.';
  if (verdict === 'abort' && task.state !== 'running') return 'The task has ended already. Say whether it was applied.';
  return undefined;
}

/** What a verdict changes at once. An approval or a retry changes nothing yet: the claim checks it again. */
async function carryOut(locked: Locked, { kind, topic, body }: Request, { signer, decision }: Signed): Promise<void> {
  const { verdict, reason, result = null } = decision;
  await closeRequest(locked, topic, { outcome: verdict, reason });
  const attempt = { key: topic, fence: body.fence ?? 0 };
  const because = reason ? `: ${excerpt(reason)}` : '.';
  if (verdict === 'applied') await recordApplied(locked, attempt, 'person', { status: 'ok', data: result });
  if (verdict === 'not_applied') {
    await recordNotApplied(
      locked,
      attempt,
      'person',
      `${signer.name} confirmed that this was not carried out${because}`,
    );
  }
  if (verdict === 'abort') {
    await stopTask(locked.sql, locked.task.id, {
      code: 'aborted',
      message: `${signer.name} aborted the task${because}`,
    });
  }
  if (verdict === 'approve' && kind === 'release') await recordReleased(locked, topic, reason);
}

/** Counts one decision whose signature is good, or says why not. */
export async function judge(locked: Locked, approvers: Approvers, signed: Signed): Promise<Judged> {
  const { sql, task, now } = locked;
  const { jws, decision, signer, delivery } = signed;
  const { verdict, nonce } = decision;
  const request = await findRequest(sql, task.id, excerpt(decision.request));
  if (!request) return refused(`The task ${task.id} has no request ${excerpt(decision.request)}.`);

  const stored = await countedDecisions(sql, request.id);
  const votes = await standingVotes(approvers, request, stored);
  const earlier = stored.find((counted) => counted.nonce === excerpt(nonce));
  const closed = whyClosed(request, now);
  // After a reset or a retry the workflow may not have heard yet, so it is told how the request stands.
  const change = { id: request.id, signatures: signaturesOf(votes), closed: closed !== undefined };
  if (earlier?.delivery === delivery) return { receipt: earlier.receipt, change };
  if (earlier) return refused(`This decision was already used. ${closed ?? ''}`.trim(), change.closed);
  const problem = closed ?? whyNotCounted(locked, request, votes, signed);
  if (problem) return refused(problem, change.closed);

  votes.push({ signer, verdict });
  const rules = request.body.policy[verdict] ?? [];
  const decided = decides(verdict, rules, signersOf(votes, verdict));
  const message = decided
    ? `Counted. The request is decided: ${verdict.replace('_', ' ')}.`
    : `Counted. It needs ${describeRules(rules)}, and stays open for the others.`;
  const receipt = { counted: true, closed: decided, message };
  const publicKey = String(signer.key.export({ type: 'spki', format: 'pem' }));
  const { subject, name } = signer;
  await recordDecision(sql, task.id, {
    requestId: request.id,
    jws,
    nonce: excerpt(nonce),
    subject,
    name,
    publicKey,
    verdict,
    delivery,
    receipt,
  });
  if (decided) await carryOut(locked, request, signed);
  return { receipt, change: { id: request.id, signatures: signaturesOf(votes), closed: decided } };
}
