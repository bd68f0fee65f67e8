// Counts the decisions that have been delivered, and carries out the verdicts that they complete.

import { verifyDecision } from '../../auth/decision.js';
import { grantedBy, whyIneligible, whyOutOfOffice } from '../../auth/quorum.js';
import type { Judgement, Judging } from '../../protocol/messages.js';
import { normalName } from '../../protocol/names.js';
import { describeRules, digestOf, type Receipt, rulesFor, whyNotEditable } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { loadCallRows } from '../../store/call-rows.js';
import { finishCall } from '../../store/calls.js';
import { countedDecisions, recordDecision, recordRefusal } from '../../store/decisions.js';
import { receiptsOf, saveReceipt, type Unjudged, unjudgedOf } from '../../store/deliveries.js';
import { recordApplied, recordNotApplied, recordReleased } from '../../store/outcomes.js';
import { closedAmong, closeRequest, findRequest, overturnApproval, type Request } from '../../store/requests.js';
import { nudge } from '../../store/sweeping.js';
import { type Locked, mayAct, withTask } from '../../store/tasks.js';
import { compileValue } from '../../tool-registry/input/compile.js';
import { rejected, unusedApproval } from '../calls/state.js';
import { grantMandate } from '../mandates/grant.js';
import type { Services } from '../services.js';
import { failTask } from '../settlement/undo.js';
import { type Edit, planEdit, prepareEdit } from './edit.js';
import { carries, type RequestState, requestStateOf, signersOf, type Vote, votesOf } from './state.js';

interface Signed extends Vote {
  jws: string;
}

const refused = (message: string, closed = false): Receipt => ({ counted: false, closed, message });

const UNSERVED = "No worker of its tool's task queue answered, so the edit could not be checked.";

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
      if (kind === 'mandate' && state.outcome === 'approve')
        return 'The mandate was already granted. To stop it, run `countersign mandate end`.';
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
  const ineligible = whyIneligible(signer, rules, body) ?? whyOutOfOffice(signer, now, grantedBy(verdict, body));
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
  if (body.mandate && !mayAct(task)) return 'The task that asked for this mandate was stopped.';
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
      if (body.mandate) return grantMandate(locked, request, body.mandate);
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
async function judge(locked: Locked, services: Services, signed: Signed, edit?: Edit): Promise<Receipt | Request> {
  const { approvers } = services;
  const { sql, task, now } = locked;
  const { jws, decision, signer } = signed;
  const { verdict } = decision;
  const nonce = excerpt(decision.nonce);
  const request = await findRequest(sql, task.id, excerpt(decision.request));
  if (!request) return refused(`The task ${task.id} has no request ${excerpt(decision.request)}.`);
  const { id, outcome, topic, body } = request;

  const stored = await countedDecisions(sql, id);
  const votes = await votesOf(approvers, request, stored);
  const unused = outcome === 'approve' && unusedApproval(await loadCallRows(sql, task.id, topic))?.id === id;
  const state = requestStateOf(request, { votes, approvers, now, unused });
  const closed = outcome !== null || state.name === 'overdue';

  const tooLate = whyTooLate(state, request, signed);
  if (stored.some((counted) => counted.nonce === nonce))
    return refused(`This decision was already used. ${tooLate ?? ''}`.trim(), closed);
  if (tooLate) return refused(tooLate, closed);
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
    receipt,
    countedAt: now,
  });
  if (decided) await carryOut(locked, services, request, signed);
  await plan?.apply();
  return receipt;
}

/** Gives a delivery its receipt, in the transaction that counts it. For an edit that is not for this worker, it names the queue. */
async function judgeDelivery(
  services: Services,
  { taskId, requestIds, unserved }: Judging,
  { id, requestId, topic, jws }: Unjudged,
): Promise<string | undefined> {
  const vote = await verifyDecision(jws, services.approvers);
  const conclude = (prepared?: Edit | { problem: string }): Promise<Request | undefined> =>
    withTask(services.database, taskId, async (locked) => {
      const { sql } = locked;
      if ((await receiptsOf(sql, [id])).has(id)) return undefined;
      let judged: Receipt | Request;
      if ('problem' in vote) judged = refused(vote.problem);
      else if (prepared && 'problem' in prepared) judged = refused(prepared.problem);
      else judged = await judge(locked, services, { ...vote, jws }, prepared);
      if ('body' in judged) return judged;
      await Promise.all([saveReceipt(sql, id, judged), !judged.counted && recordRefusal(sql, taskId, jws, judged)]);
      // Its own signal may be lost, and whoever waits for it may be another workflow than the one that is judging.
      if (judged.counted && !requestIds.includes(requestId)) await nudge(sql, taskId, 'recheck', topic);
      return undefined;
    });

  const toEdit = await conclude();
  if (!toEdit || 'problem' in vote) return undefined;
  const prepared = unserved ? { problem: UNSERVED } : await prepareEdit(services, toEdit, vote);
  return 'queue' in prepared ? prepared.queue : void (await conclude(prepared));
}

/** Judges a task's decisions in the order in which they came. Any number of workers may do so at once. */
export async function judgeDecisions(services: Services, judging: Judging): Promise<Judgement> {
  const { sql } = services.database;
  const { taskId, requestIds } = judging;
  const deliveries = await unjudgedOf(sql, taskId);
  let queue: string | undefined;
  for (const delivery of deliveries) queue ??= await judgeDelivery(services, judging, delivery);
  return {
    closed: await closedAmong(sql, taskId, [...requestIds, ...deliveries.map(({ requestId }) => requestId)]),
    queue,
  };
}
