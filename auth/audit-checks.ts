// The deployment's signature shows that a file is as it was exported. These checks show that the rows behind it hold
// together, which they would not after an edit in the database.
import type { KeyObject } from 'node:crypto';
import { canonicalJson, hashOf } from '../protocol/hash.js';
import { stepKey } from '../protocol/ids.js';
import { isObject } from '../protocol/json.js';
import { describeRules, digestOf, type Rule } from '../protocol/request.js';
import { keyIdOf, readPublicKey } from './approver-keys.js';
import {
  APPROVED_FIELDS,
  type AuditedDecision,
  type AuditedEffect,
  type AuditedRequest,
  type AuditRecord,
  type PinnedApprover,
} from './audit-record.js';
import { type Choice, verifyDecision } from './decision.js';
import { type Approver, type Approvers, decides, whyIneligible } from './quorum.js';

interface Vote extends Choice {
  signer: Approver;
}

/** With no list of approvers, the file is believed about whose key it is and that they held the role. */
function signerAsClaimed({ subject, name, publicKey }: AuditedDecision, rules: Rule[]): Approvers {
  let key: KeyObject;
  try {
    key = readPublicKey(publicKey);
  } catch {
    return new Map();
  }
  const keyId = keyIdOf(key);
  return new Map([[keyId, { subject, name, key, keyId, roles: rules.map(({ role }) => role), tenants: ['*'] }]]);
}

/** By the deployment's clock. A signer's own could be set back to when the key was still good. */
function pinnedAt(pinned: PinnedApprover[], { countedAt }: AuditedDecision): Approvers {
  const time = Date.parse(countedAt);
  return new Map(pinned.filter(({ from, until }) => from <= time && time < until).map((each) => [each.keyId, each]));
}

/** The vote that a recorded decision proves, or what is wrong with it. */
async function voteOf(
  { body }: AuditedRequest,
  recorded: AuditedDecision,
  pinned?: PinnedApprover[],
): Promise<Vote | string> {
  const rules = body.policy[recorded.verdict] ?? [];
  const verified = await verifyDecision(
    recorded.jws,
    pinned ? pinnedAt(pinned, recorded) : signerAsClaimed(recorded, rules),
  );
  if ('problem' in verified) {
    const ever = pinned && (await verifyDecision(recorded.jws, new Map(pinned.map((each) => [each.keyId, each]))));
    return ever && 'signer' in ever
      ? `Your list does not have this key for ${recorded.countedAt}, when it signed.`
      : verified.problem;
  }
  const { signer, decision } = verified;
  if (signer.subject !== recorded.subject) return `The key is that of ${signer.subject}.`;
  if (decision.digest !== digestOf(body)) return 'What was signed is not what the request holds.';
  if (decision.verdict !== recorded.verdict) return `The signed verdict is ${decision.verdict}.`;
  return whyIneligible(signer, rules, body) ?? { ...decision, signer };
}

function whyUndecided({ body, outcome, reason }: AuditedRequest, votes: Vote[]): string | undefined {
  if (outcome === null || outcome === 'expired' || outcome === 'void') return undefined;
  const rules = body.policy[outcome];
  if (!rules) return `It is recorded as decided (${outcome}), which is not a verdict that it takes.`;
  const carrying = votes.filter(({ verdict }) => verdict === outcome).map(({ signer }) => signer);
  const distinct = carrying.filter(
    ({ subject, keyId }, index) =>
      carrying.findIndex((other) => other.subject === subject || other.keyId === keyId) === index,
  );
  if (!decides(outcome, rules, distinct)) {
    return `It is recorded as decided (${outcome}) without the signatures of ${describeRules(rules)}.`;
  }
  return (votes.at(-1)?.reason ?? null) === reason ? undefined : 'Its reason is not the one that was signed.';
}

function whyNotCarriedOut(
  { effects }: AuditRecord,
  { outcome, topic }: AuditedRequest,
  votes: Vote[],
): string | undefined {
  if (outcome !== 'applied') return undefined;
  const attempts = effects.find(({ key }) => key === topic)?.attempts;
  const detail = attempts?.find(({ source, event }) => source === 'person' && event === 'applied')?.detail;
  const same = isObject(detail) && canonicalJson(detail.data ?? null) === canonicalJson(votes.at(-1)?.result ?? null);
  return same ? undefined : "The ledger's result is not the one that was signed.";
}

async function checkRequest(
  record: AuditRecord,
  request: AuditedRequest,
  pinned?: PinnedApprover[],
): Promise<string[]> {
  const { task } = record;
  const { body } = request;
  const shared = ['deployment', 'tenant', 'requester'] as const;
  const ours = body.taskId === task.id && shared.every((field) => body[field] === task[field]);
  const problems = ours ? [] : ['It names another task, deployment, tenant or requester.'];
  const votes: Vote[] = [];
  for (const decision of request.decisions) {
    const vote = await voteOf(request, decision, pinned);
    if (typeof vote === 'string') problems.push(`The signature of ${decision.subject} does not hold. ${vote}`);
    else votes.push(vote);
  }
  const ofOutcome = whyUndecided(request, votes) ?? whyNotCarriedOut(record, request, votes);
  return problems.concat(ofOutcome ?? []).map((problem) => `Request ${body.id}: ${problem}`);
}

function whyUnapproved(effect: AuditedEffect, requests: AuditedRequest[]): string | undefined {
  const approvals = requests.filter(({ body }) => body.kind === 'approval');
  // A call can come to need approval after an attempt that needed none, and that changed nothing.
  if (effect.approvalId === null && (approvals.length === 0 || effect.state === 'not_applied')) return undefined;
  const approval = approvals.find(({ body, outcome }) => body.id === effect.approvalId && outcome === 'approve');
  if (!approval) return 'It was sent without the approval that it needed.';
  const changed = APPROVED_FIELDS.filter(
    (field) => canonicalJson(effect[field]) !== canonicalJson(approval.body[field]),
  );
  return changed.length > 0
    ? `It differs from what ${approval.body.id} approved in: ${changed.join(', ')}.`
    : undefined;
}

function stateFitsAttempts({ state, attempts }: AuditedEffect): boolean {
  const has = (...events: string[]): boolean => attempts.some(({ event }) => events.includes(event));
  if (has('released', 'returned')) return state === 'released';
  return has('applied') ? state === 'applied' : state !== 'applied' && state !== 'released';
}

function settlementFitsAttempts({ settlement, attempts }: AuditedEffect): boolean {
  const reached = ['returned', 'settled'].find((each) => attempts.some(({ event }) => event === each));
  return settlement === undefined || (reached ? settlement === reached : !settlement || settlement === 'pending');
}

/** By the attempts too, since a flag is easily cleared: a send succeeded after it had been given up. */
function isContradicted({ contradicted, attempts }: AuditedEffect): boolean {
  let givenUpTo = 0;
  for (const { source, event, fence } of attempts) {
    if (event === 'retry' || event === 'not_applied') givenUpTo = Math.max(givenUpTo, fence);
    if (event === 'applied' && source === 'send' && fence <= givenUpTo) return true;
  }
  return contradicted;
}

function checkEffect(record: AuditRecord, effect: AuditedEffect, requests: AuditedRequest[]): string[] {
  const signedFor = (event: string, fence: number): boolean =>
    requests.some(
      ({ body, outcome }) =>
        body.fence === fence && (body.kind === 'release' && outcome === 'approve' ? 'released' : outcome) === event,
    );
  const unsigned = effect.attempts
    .filter(({ source, event, fence }) => source === 'person' && !signedFor(event, fence))
    .map(({ event }) => `A person is recorded as calling it ${event}, and nobody signed that.`);
  const keyFits = effect.key === stepKey(record.task.id, effect.tool, effect.step, hashOf(effect.args));
  return [
    keyFits ? [] : 'Its idempotency key is not that of its tool and arguments.',
    stateFitsAttempts(effect) ? [] : `Its attempts do not lead to the state ${effect.state}.`,
    settlementFitsAttempts(effect) ? [] : `Its attempts do not lead to the settlement ${effect.settlement}.`,
    isContradicted(effect)
      ? "It is contradicted, so it may have happened twice. Hold it against the bank's statement."
      : [],
    whyUnapproved(effect, requests) ?? [],
    unsigned,
  ]
    .flat()
    .map((problem) => `Effect ${effect.key.slice(0, 12)} (${effect.tool}): ${problem}`);
}

/** Everything in a record that its signatures do not bear out. With `pinned`, only those approvers' keys count. */
export async function problemsIn(record: AuditRecord, pinned?: PinnedApprover[]): Promise<string[]> {
  const problems: string[] = [];
  const byTopic = new Map<string, AuditedRequest[]>();
  for (const request of record.requests) {
    problems.push(...(await checkRequest(record, request, pinned)));
    byTopic.set(request.topic, [...(byTopic.get(request.topic) ?? []), request]);
  }
  return problems.concat(
    record.effects.flatMap((effect) => checkEffect(record, effect, byTopic.get(effect.key) ?? [])),
  );
}
