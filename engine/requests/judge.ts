// Counts the decisions that have been delivered. `carry-out.ts` acts on the verdicts that they complete.

import { ALTERED } from '../../auth/decision.js';
import { grantedBy, hasSigned, whyIneligible, whyOutOfOffice } from '../../auth/quorum.js';
import { whySignedAlone } from '../../protocol/decision.js';
import { groupBy } from '../../protocol/groups.js';
import type { Judgement, Judging } from '../../protocol/messages.js';
import {
  describeRules,
  digestOf,
  type Receipt,
  type RequestBody,
  rulesFor,
  whyNotEditable,
} from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { loadCalls } from '../../store/call-rows.js';
import type { Sql } from '../../store/database.js';
import { type CountedDecision, countedDecisions, recordDecisions, recordRefusals } from '../../store/decisions.js';
import { queuesOf, saveReceipts, type Unjudged, unjudgedOf } from '../../store/deliveries.js';
import { nudge } from '../../store/nudges.js';
import { closedAmong, findRequests, type Request } from '../../store/requests.js';
import { type Locked, mayAct, withTasks } from '../../store/tasks.js';
import { compileValue } from '../../tool-registry/input/compile.js';
import { unusedApproval } from '../calls/state.js';
import type { Services } from '../services.js';
import { type Carried, carryOut } from './carry-out.js';
import { type Edit, planEdit, prepareEdit } from './edit.js';
import { evidenceOf, type Signed } from './evidence.js';
import { carries, type Over, signersOf, stateIfOver, type Vote, votesOf } from './state.js';

const refused = (message: string, closed = false): Receipt => ({ counted: false, closed, message });

const UNSERVED = "No worker of its tool's task queue answered, so the edit could not be checked.";

function whyTooLate(state: Over, { kind, body }: Request, { decision }: Vote): string | undefined {
  switch (state.name) {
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

function whyNotListed(body: RequestBody, { tenant, entry }: NonNullable<Signed['listed']>): string | undefined {
  const { amount } = body;
  if (tenant !== body.tenant) return "The list is another tenant's.";
  if (entry.amount?.value !== amount?.value || entry.amount?.currency !== amount?.currency)
    return "The list's totals count it with another amount than the request has.";
  return whySignedAlone(body, entry.verdict);
}

async function whyNotCounted(
  { task, now }: Locked,
  { body }: Request,
  votes: Vote[],
  { signer, decision, listed }: Signed,
): Promise<string | undefined> {
  const { verdict } = decision;
  const rules = rulesFor(body, verdict);
  if (decision.digest !== digestOf(body)) return `${ALTERED} Read it again.`;
  const unlisted = listed && whyNotListed(body, listed);
  if (unlisted) return unlisted;
  if (verdict === 'edit' && body.undo) return whyNotEditable(body, decision.set);
  if (!rules) return `This request takes ${Object.keys(body.policy).join(', ')}, and not ${verdict}.`;
  const ineligible = whyIneligible(signer, rules, body) ?? whyOutOfOffice(signer, now, grantedBy(verdict, body));
  if (ineligible) return ineligible;
  if (hasSigned(signer, signersOf(votes, verdict), rules)) return `${signer.name} has already signed this.`;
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

/** A decision whose signature is good, with the rows that it is judged by. */
interface Case extends Carried {
  vote: Signed;
  stored: CountedDecision[];
  /** The request is an approval under which nothing has been claimed yet, so it can still be rejected. */
  unused: boolean;
}

interface Ruling {
  receipt: Receipt;
  /** Set if the decision counts. */
  counts?: Case;
  apply?(): Promise<unknown>;
}

/** An edit that a worker of its tool's queue has checked. */
type Prepared = Edit | { problem: string };

/** Says whether a decision counts, and writes nothing. Undefined for an edit that is not prepared yet. */
async function rule({ approvers }: Services, heard: Case, edit?: Prepared): Promise<Ruling | undefined> {
  const { locked, request, vote, stored, unused } = heard;
  const { verdict } = vote.decision;
  const nonce = excerpt(vote.decision.nonce);
  const votes = await votesOf(approvers, request, stored);
  const over = stateIfOver(request, locked.now, unused);
  const refusal = (message: string): Ruling => ({ receipt: refused(message, over !== undefined) });

  if (edit && 'problem' in edit) return refusal(edit.problem);
  const tooLate = over && whyTooLate(over, request, vote);
  if (stored.some((counted) => counted.nonce === nonce))
    return refusal(`This decision was already used. ${tooLate ?? ''}`.trim());
  const problem = tooLate ?? (await whyNotCounted(locked, request, votes, vote));
  if (problem) return refusal(problem);
  if (verdict === 'edit' && !edit) return undefined;
  const plan = edit && (await planEdit(locked, request, vote, edit));
  if (plan && 'problem' in plan) return refusal(plan.problem);

  const decided = carries(request, [...votes, vote], verdict);
  const message = decided
    ? `Counted. The request is decided: ${verdict.replace('_', ' ')}.`
    : `Counted. It needs ${describeRules(rulesFor(request.body, verdict) ?? [])}, and stays open for the others.`;
  return { receipt: { counted: true, closed: decided, message }, counts: heard, apply: plan?.apply };
}

/** Undefined where a decision names no request of its task. */
async function casesOf(sql: Sql, locks: Locked[], votes: Signed[]): Promise<(Case | undefined)[]> {
  const ids = votes.map(({ decision }) => excerpt(decision.request));
  const [requests, decisions] = await Promise.all([findRequests(sql, ids), countedDecisions(sql, ...ids)]);
  const approved = requests.flatMap(({ kind, outcome, topic, body }) =>
    kind === 'approval' && outcome === 'approve' ? { taskId: body.taskId, key: topic } : [],
  );
  const calls = approved.length > 0 ? await loadCalls(sql, approved) : [];
  const unused = new Set(calls.map((rows) => unusedApproval(rows)?.id));
  const byId = new Map(requests.map((request) => [request.id, request]));
  const stored = groupBy(decisions, ({ requestId }) => requestId);
  return votes.map((vote, index) => {
    const locked = locks[index] as Locked;
    const request = byId.get(ids[index] ?? '');
    if (request?.body.taskId !== locked.task.id) return undefined;
    return { locked, request, vote, stored: stored.get(request.id) ?? [], unused: unused.has(request.id) };
  });
}

/** Gives deliveries their receipts, and carries out what they decide. All deliveries that count share one signature. */
async function enter(sql: Sql, services: Services, rulings: (Unjudged & Ruling)[]): Promise<void> {
  const refusals = rulings.filter(({ counts }) => !counts);
  const counted = rulings.flatMap(({ counts, ...ruling }) => (counts ? { ...ruling, ...counts } : []));
  const record = ({ locked, vote: { signer, decision } }: Case): Promise<void> =>
    recordDecisions(
      sql,
      {
        nonce: excerpt(decision.nonce),
        subject: signer.subject,
        name: signer.name,
        publicKey: String(signer.key.export({ type: 'spki', format: 'pem' })),
        countedAt: locked.now,
      },
      counted.map(({ taskId, request, jws, listId, receipt, vote }) => ({
        taskId,
        requestId: request.id,
        jws,
        listId,
        receipt,
        proof: vote.listed?.proof ?? null,
        verdict: vote.decision.verdict,
      })),
    );
  const decided = counted.filter(({ receipt }) => receipt.closed);
  await Promise.all([
    saveReceipts(sql, rulings),
    refusals.length > 0 && recordRefusals(sql, refusals),
    counted[0] && record(counted[0]),
    carryOut(sql, services, decided),
  ]);
  for (const { apply } of counted) await apply?.();
}

/**
 * Each task's decisions are judged in the order in which they came. So a delivery is due if it is still unjudged, and
 * behind if another signature is before it. The rows are compared, since a restore may have given its ID to another.
 */
function turnOf(delivery: Unjudged, queue: Unjudged[] = []): 'due' | 'behind' | 'judged' {
  const { id, requestId, jws, listId } = delivery;
  const place = queue.findIndex(
    (each) => each.id === id && each.requestId === requestId && each.jws === jws && each.listId === listId,
  );
  if (place < 0) return 'judged';
  return queue.slice(0, place).every((each) => listId !== null && each.listId === listId) ? 'due' : 'behind';
}

interface Hearing {
  edit?: Prepared;
  /** Whether the judge itself has the workflow of this request woken. */
  wakes?(requestId: string): boolean;
}

interface Heard {
  judged: number;
  /** The tasks that have an earlier decision to be judged first. */
  behind: Set<string>;
  toEdit?: Case;
}

/** Judges one decision, or some entries of one list, in one transaction. `deliveries` are oldest first. */
export async function judgeTogether(
  services: Services,
  deliveries: Unjudged[],
  { edit, wakes }: Hearing = {},
): Promise<Heard> {
  const evidence = await evidenceOf(services, deliveries);
  const taskIds = deliveries.map(({ taskId }) => taskId);
  return withTasks(services.database, taskIds, async (locks, sql) => {
    const [queued, cases] = await Promise.all([
      queuesOf(sql, [...new Set(taskIds)], deliveries.at(-1)?.id ?? '0'),
      'problem' in evidence ? [] : casesOf(sql, locks, evidence),
    ]);
    const queues = groupBy(queued, ({ taskId }) => taskId);
    const rulings: (Unjudged & Ruling)[] = [];
    const behind = new Set<string>();
    for (const [index, delivery] of deliveries.entries()) {
      const { taskId, requestId } = delivery;
      const turn = turnOf(delivery, queues.get(taskId));
      if (turn === 'behind') behind.add(taskId);
      if (turn !== 'due') continue;
      const heard = cases[index];
      const problem = 'problem' in evidence ? evidence.problem : `The task ${taskId} has no request ${requestId}.`;
      const ruling = heard ? await rule(services, heard, edit) : { receipt: refused(problem) };
      if (!ruling) return { judged: 0, behind, toEdit: heard };
      rulings.push({ ...delivery, ...ruling });
    }
    if (rulings.length > 0) await enter(sql, services, rulings);
    for (const { taskId, requestId, counts } of rulings)
      if (counts && wakes?.(requestId)) await nudge(sql, taskId, 'recheck', counts.request.topic);
    return { judged: rulings.length, behind };
  });
}

/** Judges one delivery. For an edit that another queue's workers must check, returns that queue. */
async function judgeDelivery(
  services: Services,
  { requestIds, unserved }: Judging,
  delivery: Unjudged,
): Promise<string | undefined> {
  // The judge wakes a request's workflow itself, since the signal may be lost and the waiting workflow may not be this
  // one.
  const wakes = (requestId: string): boolean => !requestIds.includes(requestId);
  const { toEdit } = await judgeTogether(services, [delivery], { wakes });
  if (!toEdit) return undefined;
  const edit = unserved ? { problem: UNSERVED } : await prepareEdit(services, toEdit.request, toEdit.vote);
  if ('queue' in edit) return edit.queue;
  await judgeTogether(services, [delivery], { wakes, edit });
  return undefined;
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
