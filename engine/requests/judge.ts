// Counts the decisions that came by signal, and carries out the verdicts that they complete.
import { verifyDecision } from '../../auth/decision.js';
import { whyIneligible } from '../../auth/quorum.js';
import type { Judgement } from '../../protocol/messages.js';
import { normalName } from '../../protocol/names.js';
import { describeRules, digestOf, type Receipt, rulesFor } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { loadCallRows } from '../../store/call-rows.js';
import { finishCall } from '../../store/calls.js';
import { countedDecisions, recordDecision, recordRefusals } from '../../store/decisions.js';
import { recordApplied, recordNotApplied, recordReleased } from '../../store/outcomes.js';
import { closeRequest, findRequest, overturnApproval, type Request } from '../../store/requests.js';
import { findTask, type Locked, mayAct, withTask } from '../../store/tasks.js';
import { compileValue } from '../../tool-registry/input/compile.js';
import { rejected, unusedApproval } from '../calls/state.js';
import type { Services } from '../services.js';
import { failTask } from '../settlement/undo.js';
import { type Edit, planEdit, prepareEdit, whyNotEditable } from './edit.js';
import { carries, type RequestState, requestStateOf, signaturesOf, signersOf, type Vote, votesOf } from './state.js';

interface Signed extends Vote {
  jws: string;
  /** The same when a retried activity brings the same signal again. */
  delivery: string;
}

interface Judged {
  receipt: Receipt;
  change?: Judgement['changed'][number];
  /** The queue whose workers can judge it. */
  queue?: string;
}

const refused = (message: string, closed = false): Judged => ({ receipt: { counted: false, closed, message } });

function whyTooLate(state: RequestState, { kind, body }: Request, { decision }: Vote): string | undefined {
  switch (state.name) {
    case 'open':
    case 'unanswerable':
    case 'carried':
      return undefined;
    case 'approved':
      return decision.verdict === 'reject' ? undefined : 'The request was already decided: approve.';
    case 'overdue':
      return `The request expired at ${body.deadline}.`;
    case 'closed':
      if (state.outcome === 'expired') return `The request expired at ${body.deadline}.`;
      if (kind === 'approval' && state.outcome === 'approve' && decision.verdict === 'reject')
        return 'The request was already decided: approve. Its call has been sent, has ended or has a newer request. Cancel the task to stop any further send.';
      if (state.outcome === 'void')
        return 'The request was withdrawn: its facts changed, or its task no longer needs it.';
      return `The request was already decided: ${state.outcome.replace('_', ' ')}.`;
  }
}

async function whyNotCounted(
  { task, now }: Locked,
  { body }: Request,
  votes: Vote[],
  vote: Vote,
): Promise<string | undefined> {
  const { signer, decision } = vote;
  const { verdict } = decision;
  const rules = rulesFor(body, verdict);
  if (decision.digest !== digestOf(body)) return 'What was signed is not what the request holds. Read it again.';
  if (verdict === 'edit' && body.undo) return whyNotEditable(body, decision.set);
  if (!rules) return `This request takes ${Object.keys(body.policy).join(', ')}, and not ${verdict}.`;
  const ineligible = whyIneligible(signer, rules, body);
  if (ineligible) return ineligible;
  if (signersOf(votes, verdict).some(({ subject }) => normalName(subject) === normalName(signer.subject)))
    return `${signer.name} has already signed this.`;
  // A decision can wait long for a worker, and says only what its signer had seen when it was signed.
  const seenAt = Math.min(now.getTime(), Date.parse(decision.signedAt) || Infinity);
  if ((verdict === 'retry' || verdict === 'not_applied') && body.notBefore && seenAt < Date.parse(body.notBefore)) {
    return `The lost attempt may still land until ${body.notBefore}. Check with the provider after that, and sign again.`;
  }
  if (verdict === 'retry' && !mayAct(task))
    return 'The task was stopped, so nothing more is sent. Say whether it was applied.';
  if (verdict === 'abort' && task.state !== 'running') return 'The task has ended already. Say whether it was applied.';
  if (verdict === 'edit') return whyNotEditable(body, decision.set);
  const answer = verdict === 'answer' ? await compileValue(body.answer ?? {}).parse(decision.result) : undefined;
  return answer && !answer.ok ? `The answer does not fit the question: ${answer.problem}` : undefined;
}

/** Closes a request, and makes the changes that its verdict makes at once. */
export async function carryOut(
  locked: Locked,
  services: Services,
  request: Request,
  { signer, decision }: Vote,
): Promise<void> {
  const { sql } = locked;
  const { kind, topic, body } = request;
  const { verdict, reason, result = null } = decision;
  const attempt = { key: topic, fence: body.fence ?? 0 };
  const because = reason ? `: ${excerpt(reason)}` : '.';
  if (request.outcome === 'approve') {
    await finishCall(sql, topic, rejected(reason));
    await overturnApproval(locked, request, reason);
    return closeRequest(locked, topic, { outcome: 'void', unannounced: true });
  }
  await closeRequest(locked, topic, { outcome: verdict, reason });
  switch (verdict) {
    case 'approve':
      // A call's approval changes nothing yet, and neither does a retry: the claim checks each again.
      return kind === 'release' ? recordReleased(locked, topic, reason) : undefined;
    case 'retry':
    case 'edit':
      return;
    case 'reject':
      return kind === 'release' ? undefined : finishCall(sql, topic, rejected(reason));
    case 'answer':
      return finishCall(sql, topic, { status: 'ok', data: result });
    case 'applied':
      return recordApplied(locked, attempt, 'person', { status: 'ok', data: result });
    case 'not_applied':
      return recordNotApplied(
        locked,
        attempt,
        'person',
        `${signer.name} confirmed that this was not carried out${because}`,
      );
    case 'abort':
      return failTask(locked, services, { code: 'aborted', message: `${signer.name} aborted the task${because}` });
  }
}

/** Counts one decision whose signature is good, or says why not. An edit that is not prepared yet gets its request back. */
async function judge(locked: Locked, services: Services, signed: Signed, edit?: Edit): Promise<Judged | Request> {
  const { approvers } = services;
  const { sql, task, now } = locked;
  const { jws, decision, signer, delivery } = signed;
  const { verdict } = decision;
  const nonce = excerpt(decision.nonce);
  const request = await findRequest(sql, task.id, excerpt(decision.request));
  if (!request) return refused(`The task ${task.id} has no request ${excerpt(decision.request)}.`);
  const { id, kind, outcome, topic, body } = request;

  const stored = await countedDecisions(sql, id);
  const votes = await votesOf(approvers, request, stored);
  const unused = outcome === 'approve' && unusedApproval(await loadCallRows(sql, task.id, topic))?.id === id;
  const state = requestStateOf(request, { votes, approvers, now, unused });
  const closed = outcome !== null || state.name === 'overdue';
  const changeTo = (isClosed: boolean, approved: boolean): Judged['change'] => ({
    id,
    signatures: signaturesOf(votes),
    closed: isClosed,
    ...(approved && { approved }),
  });

  const earlier = stored.find((counted) => counted.nonce === nonce);
  // After a reset or a retry the workflow may not have heard yet, so it is told how the request stands.
  const change = changeTo(closed, unused);
  if (earlier?.delivery === delivery) return { receipt: earlier.receipt, change };
  const tooLate = whyTooLate(state, request, signed);
  if (earlier) return { ...refused(`This decision was already used. ${tooLate ?? ''}`.trim(), closed), change };
  if (tooLate) return { ...refused(tooLate, closed), change };
  const problem = await whyNotCounted(locked, request, votes, signed);
  if (problem) return refused(problem, closed);
  if (verdict === 'edit' && !edit) return request;
  const plan = edit && (await planEdit(locked, request, signed, edit));
  if (plan && 'problem' in plan) return refused(plan.problem);

  votes.push(signed);
  const decided = carries(request, votes, verdict);
  const message = decided
    ? `Counted. The request is decided: ${verdict.replace('_', ' ')}.`
    : `Counted. It needs ${describeRules(rulesFor(body, verdict) ?? [])}, and stays open for the others.`;
  const receipt = { counted: true, closed: decided, message };
  const publicKey = String(signer.key.export({ type: 'spki', format: 'pem' }));
  const { subject, name } = signer;
  await recordDecision(sql, task.id, {
    requestId: id,
    jws,
    nonce,
    subject,
    name,
    publicKey,
    verdict,
    delivery,
    receipt,
  });
  if (decided) await carryOut(locked, services, request, signed);
  await plan?.apply();
  return { receipt, change: changeTo(decided, decided && kind === 'approval' && verdict === 'approve') };
}

async function judgeSigned(services: Services, taskId: string, signed: Signed, edit?: Edit): Promise<Judged> {
  const judged = await withTask(services.database, taskId, (locked) => judge(locked, services, signed, edit));
  if ('receipt' in judged) return judged;
  const prepared = await prepareEdit(services, judged, signed);
  if ('problem' in prepared) return { ...refused(prepared.problem), queue: prepared.queue };
  return judgeSigned(services, taskId, signed, prepared);
}

/** `delivery` names this batch of signals. A bad signature costs no transaction. */
export async function judgeDecisions(
  services: Services,
  taskId: string,
  decisions: string[],
  delivery: string,
): Promise<Judgement> {
  const { database, approvers } = services;
  const admitted = await findTask(database.sql, taskId);
  const judged: (Judged & { jws: string })[] = [];
  for (const [index, jws] of decisions.entries()) {
    const vote = admitted ? await verifyDecision(jws, approvers) : { problem: 'The task has no requests yet.' };
    const result =
      'problem' in vote
        ? refused(vote.problem)
        : await judgeSigned(services, taskId, { ...vote, jws, delivery: `${delivery}/${index}` });
    judged.push({ ...result, jws });
  }
  const refusals = judged.filter(({ receipt, queue }) => !receipt.counted && !queue);
  if (refusals.length > 0) await recordRefusals(database.sql, taskId, refusals);
  const elsewhere = judged.flatMap(({ queue }, index) => (queue ? { index, queue } : []));
  return {
    receipts: judged.map(({ receipt }) => receipt),
    changed: judged.flatMap(({ change }) => change ?? []),
    ...(elsewhere.length > 0 && { elsewhere }),
  };
}
