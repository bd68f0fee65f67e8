// The deployment's signature shows that a file is as it was exported. These checks show that the rows behind it hold
// together, which they would not after an edit in the database.

import { decides, whyCannotLift, whyIneligible } from '../auth/quorum.js';
import { groupBy } from '../protocol/groups.js';
import { canonicalJson, hashOf } from '../protocol/hash.js';
import { editKey, stepKey } from '../protocol/ids.js';
import { isObject } from '../protocol/json.js';
import { covers, describeRules, OPERATOR, rulesFor } from '../protocol/request.js';
import { type Granted, whyUncovered } from './mandates.js';
import {
  APPROVED_FIELDS,
  APPROVED_IF_NAMED,
  type AuditedEffect,
  type AuditedFreeze,
  type AuditedRequest,
  type AuditRecord,
  type PinnedApprover,
} from './record.js';
import { type Vote, voteOf } from './votes.js';

function keyFits({ task, requests, edits = [] }: AuditRecord, effect: AuditedEffect): boolean {
  const { key, tool, step, args } = effect;
  const old = edits.find((edit) => edit.key === key)?.edits;
  if (old === undefined) return key === stepKey(task.id, tool, step, hashOf(args));
  const edited = requests.some(({ topic, outcome }) => topic === old && outcome === 'edit');
  return edited && key === editKey(old, hashOf(args));
}

/** An edit ends one call and makes another. Holds the second call against what the editor signed. */
function editProblems(record: AuditRecord, { topic, body }: AuditedRequest, { signer, set }: Vote): string[] {
  const edit = record.edits?.find(({ edits }) => edits === topic);
  const next = record.requests.filter((other) => other.topic === edit?.key && other.body.kind === 'approval');
  if (!edit || next.length === 0) return ['It was edited, and no request took its place.'];
  const editors = [...(body.editors ?? []), signer.subject];
  const signed = { ...(isObject(edit.proposedBefore) && edit.proposedBefore), ...set };
  return [
    Object.keys(set ?? {}).every((field) => body.editable?.includes(field)) ? [] : 'Its edit sets a fixed field.',
    canonicalJson(edit.proposed) === canonicalJson(signed) ? [] : 'The new call is not what its editor signed.',
    ...next.flatMap(({ body: { id, args, tool, businessKey, businessKeys, policy, editors: named } }) => [
      edit.key === editKey(topic, hashOf(args)) && tool === body.tool ? [] : `${id} is not for the edited call.`,
      businessKey === body.businessKey && String(businessKeys) === String(body.businessKeys)
        ? []
        : `${id} has another business key.`,
      editors.every((editor) => named?.includes(editor)) ? [] : `${id} does not name all of its editors.`,
      covers(policy.approve ?? [], body.policy.approve ?? []) ? [] : `${id} takes fewer signers than this did.`,
    ]),
  ].flat();
}

const decidingVote = ({ outcome }: AuditedRequest, votes: Vote[]): Vote | undefined =>
  votes.findLast(({ verdict }) => verdict === outcome);

function whyUndecided(request: AuditedRequest, votes: Vote[]): string | undefined {
  const { body, outcome, reason } = request;
  // One signature decides a rejection or an edit, and a rejection overturns an approval that is complete.
  const final = votes.find(({ verdict }) => verdict === 'reject' || verdict === 'edit');
  if (final && final.verdict !== outcome) {
    return `${final.signer.subject} signed ${final.verdict}, and it is recorded as ${outcome ?? 'open'}.`;
  }
  if (outcome === null || outcome === 'expired' || outcome === 'void') return undefined;
  const rules = rulesFor(body, outcome);
  if (!rules) return `It is recorded as decided (${outcome}), which is not a verdict that it takes.`;
  const carrying = votes.filter(({ verdict }) => verdict === outcome).map(({ signer }) => signer);
  // Each key counts once, whoever is said to own it. `decides` sees to it that a person's several keys fill one seat.
  const distinct = [...new Map(carrying.map((signer) => [signer.keyId, signer])).values()];
  if (!decides(outcome, rules, distinct)) {
    return `It is recorded as decided (${outcome}) without the signatures of ${describeRules(rules)}.`;
  }
  return (decidingVote(request, votes)?.reason ?? null) === reason
    ? undefined
    : 'Its reason is not the one that was signed.';
}

function whyNotCarriedOut(record: AuditRecord, request: AuditedRequest, vote: Vote): string[] {
  const isSigned = (result: unknown): boolean =>
    isObject(result) && canonicalJson(result.data ?? null) === canonicalJson(vote.result ?? null);
  if (vote.verdict === 'edit') return editProblems(record, request, vote);
  if (vote.verdict === 'answer') {
    const pruned = record.task.prunedAt !== null && !request.result;
    return pruned || isSigned(request.result) ? [] : ["The call's result is not the answer that was signed."];
  }
  if (vote.verdict !== 'applied') return [];
  const attempts = record.effects.find(({ key }) => key === request.topic)?.attempts;
  const detail = attempts?.find(({ source, event }) => source === 'person' && event === 'applied')?.detail;
  return isSigned(detail) ? [] : ["The ledger's result is not the one that was signed."];
}

/** `prune` keeps every file that a signature covers. */
function lostFiles({ files = [] }: AuditRecord, { body, decisions }: AuditedRequest): string[] {
  return (decisions.length > 0 ? (body.files ?? []) : [])
    .filter((signed) => !files.some(({ sha256 }) => sha256 === signed.sha256))
    .map(({ name }) => `Request ${body.id}: Its signatures cover the file "${name}", which the task no longer has.`);
}

/** `task` is the one that the request must name. */
async function checkRequest(
  record: AuditRecord,
  task: Pick<AuditRecord['task'], 'id' | 'deployment' | 'tenant' | 'requester'>,
  request: AuditedRequest,
  pinned?: PinnedApprover[],
): Promise<{ problems: string[]; votes: Vote[] }> {
  const { body } = request;
  const shared = ['deployment', 'tenant', 'requester'] as const;
  const ours = body.taskId === task.id && shared.every((field) => body[field] === task[field]);
  const problems = ours ? [] : ['It names another task, deployment, tenant or requester.'];
  const votes: Vote[] = [];
  for (const decision of request.decisions) {
    const rules = rulesFor(body, decision.verdict) ?? [];
    const signed = await voteOf(body, rules, decision, pinned);
    const vote = typeof signed === 'string' ? signed : (whyIneligible(signed.signer, rules, body) ?? signed);
    if (typeof vote === 'string') problems.push(`The signature of ${decision.subject} does not hold. ${vote}`);
    else votes.push(vote);
  }
  const deciding = decidingVote(request, votes);
  const ofOutcome = whyUndecided(request, votes) ?? (deciding && whyNotCarriedOut(record, request, deciding));
  return { problems: problems.concat(ofOutcome ?? []).map((problem) => `Request ${body.id}: ${problem}`), votes };
}

function whyUnapproved(effect: AuditedEffect, requests: AuditedRequest[]): string | undefined {
  const approvals = requests.filter(({ body }) => body.kind === 'approval');
  // A call can come to need approval after an attempt that needed none, and that changed nothing.
  if (effect.approvalId === null && (approvals.length === 0 || effect.state === 'not_applied')) return undefined;
  // A rejection overturns an approval after a send that changed nothing, too.
  const stands = (outcome: unknown): boolean =>
    outcome === 'approve' || (outcome === 'reject' && effect.state === 'not_applied');
  const approval = approvals.find(({ body, outcome }) => body.id === effect.approvalId && stands(outcome));
  if (!approval) return 'It was sent without the approval that it needed.';
  const changed = [...APPROVED_FIELDS, ...APPROVED_IF_NAMED.filter((field) => field in approval.body)].filter(
    (field) => canonicalJson(effect[field] ?? null) !== canonicalJson(approval.body[field] ?? null),
  );
  const { id, dueAt } = approval.body;
  if (changed.length > 0) return `It differs from what ${id} approved in: ${changed.join(', ')}.`;
  const early = dueAt && effect.sentAt && Date.parse(effect.sentAt) < Date.parse(dueAt);
  return early ? `It was sent before ${dueAt}, the date that ${id} approved.` : undefined;
}

function stateFitsAttempts({ state, attempts }: AuditedEffect): boolean {
  const has = (...events: string[]): boolean => attempts.some(({ event }) => events.includes(event));
  if (has('released', 'returned', 'undone')) return state === 'released';
  return has('applied') ? state === 'applied' : state !== 'applied' && state !== 'released';
}

function settlementFitsAttempts({ settlement, attempts }: AuditedEffect): boolean {
  const reached = ['returned', 'settled'].find((each) => attempts.some(({ event }) => event === each));
  return settlement === undefined || (reached ? settlement === reached : !settlement || settlement === 'pending');
}

/** Whether a send succeeded after it had been given up. The attempts are read too, since a flag is easily cleared. */
function isContradicted({ contradicted, attempts }: AuditedEffect): boolean {
  let givenUpTo = 0;
  for (const { source, event, fence } of attempts) {
    if (event === 'retry' || event === 'not_applied') givenUpTo = Math.max(givenUpTo, fence);
    if (event === 'applied' && source === 'send' && fence <= givenUpTo) return true;
  }
  return contradicted;
}

function checkEffect(
  record: AuditRecord,
  effect: AuditedEffect,
  requests: AuditedRequest[],
  granted: Granted[],
): string[] {
  const signedFor = (event: string, fence: number): boolean =>
    requests.some(
      ({ body, outcome }) =>
        body.fence === fence && (body.kind === 'release' && outcome === 'approve' ? 'released' : outcome) === event,
    );
  const unsigned = effect.attempts
    .filter(({ source, event, fence }) => source === 'person' && !signedFor(event, fence))
    .map(({ event }) => `A person is recorded as calling it ${event}, and nobody signed that.`);
  return [
    effect.stub ? 'The database had lost it, so this file cannot show what was signed and sent.' : [],
    effect.stub || keyFits(record, effect) ? [] : 'Its idempotency key is not that of its tool and arguments.',
    stateFitsAttempts(effect) ? [] : `Its attempts do not lead to the state ${effect.state}.`,
    settlementFitsAttempts(effect) ? [] : `Its attempts do not lead to the settlement ${effect.settlement}.`,
    isContradicted(effect)
      ? "It is contradicted, so it may have happened twice, or not as recorded. Hold it against the bank's statement."
      : [],
    effect.stub ? [] : (whyUnapproved(effect, requests) ?? []),
    effect.stub || !effect.mandateId ? [] : (whyUncovered(record, effect, granted) ?? []),
    unsigned,
  ]
    .flat()
    .map((problem) => `Effect ${effect.key.slice(0, 12)} (${effect.tool}): ${problem}`);
}

async function checkFreeze(
  { task }: AuditRecord,
  audited: AuditedFreeze,
  pinned?: PinnedApprover[],
): Promise<string[]> {
  const { liftedAt: countedAt, lifting, ...freeze } = audited;
  if (countedAt === null) return [];
  const signed = { ...freeze, kind: 'unfreeze', deployment: task.deployment };
  const vote = lifting
    ? await voteOf(signed, OPERATOR, { ...lifting, verdict: 'approve', countedAt }, pinned)
    : 'Nobody signed that.';
  const problem = typeof vote === 'string' ? vote : whyCannotLift(vote.signer, freeze);
  return problem ? [`Freeze ${freeze.id}: Its lifting does not hold. ${problem}`] : [];
}

/** Everything in a record that its signatures do not bear out. With `pinned`, only those approvers' keys count. */
export async function problemsIn(record: AuditRecord, pinned?: PinnedApprover[]): Promise<string[]> {
  const problems: string[] = [];
  const byTopic = groupBy(record.requests, ({ topic }) => topic);
  for (const request of record.requests) {
    problems.push(
      ...(await checkRequest(record, record.task, request, pinned)).problems,
      ...lostFiles(record, request),
    );
  }
  const granted: Granted[] = [];
  for (const mandate of record.mandates ?? []) {
    const { id, request } = mandate;
    const checked = await checkRequest(
      record,
      { ...record.task, id, requester: request.body.requester },
      request,
      pinned,
    );
    problems.push(...checked.problems);
    granted.push({ ...mandate, votes: checked.votes });
  }
  for (const freeze of record.freezes ?? []) problems.push(...(await checkFreeze(record, freeze, pinned)));
  return problems.concat(
    record.effects.flatMap((effect) => checkEffect(record, effect, byTopic.get(effect.key) ?? [], granted)),
  );
}
