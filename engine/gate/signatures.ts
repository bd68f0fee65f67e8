// Never other than signed: who must sign a call, and whether what was signed still releases it.

import { type Approvers, canBeMet, decides } from '../../auth/quorum.js';
import {
  bothPolicies,
  covers,
  DEFAULT_EXPIRY_MS,
  describeRules,
  OPERATOR,
  type SigningPolicy,
} from '../../protocol/request.js';
import { EXPIRED } from '../../protocol/request-kinds.js';
import { excerpt } from '../../protocol/text.js';
import { type Asking, hasExpired, type Request } from '../../store/requests.js';
import { undoOf } from '../../store/tasks.js';
import { lastApproval, predatesRenewal, predatesRestore, TOOL_CHANGED } from '../calls/state.js';
import { carries, signersOf } from '../requests/state.js';
import type { Earlier, Excess } from './holds.js';
import { type Cover, coverOf } from './mandates.js';
import type { Candidate, Sending } from './snapshot.js';
import type { Verdict } from './verdict.js';
import { changesSince, describeChanges, type Subject, warningsOn } from './warnings.js';

interface Demand {
  subject: Subject;
  /** Who must sign under today's config. Null if nobody has to. */
  signing: SigningPolicy | null;
  /** The limits that add signers, and why. */
  escalations: { signing: SigningPolicy; message: string }[];
  warnings: string[];
  /** What the mandates make of a call for which its tool asks a signature. */
  cover: Cover;
}

const ANY_OPERATOR: SigningPolicy = { rules: OPERATOR, expiresInMs: DEFAULT_EXPIRY_MS };

export function policyOfRequest({ body: { policy, openedAt, dueAt, deadline } }: Request): SigningPolicy {
  return { rules: policy.approve ?? [], expiresInMs: Date.parse(deadline ?? '') - Date.parse(dueAt ?? openedAt) };
}

/** What no mandate covers, whatever its bounds. */
function exceptionIn(
  candidate: Candidate<Sending>,
  { warnings, escalations }: Pick<Demand, 'warnings' | 'escalations'>,
): string | undefined {
  if (candidate.task.undoes) return 'an undo';
  if (candidate.call.edits) return 'an edit';
  if (warnings.length > 0) return 'a call with a warning';
  if (escalations.length > 0) return 'a call that goes over a limit';
  return lastApproval(candidate) && 'a call that has been put to people';
}

function demandOf(candidate: Candidate<Sending>, excesses: Excess[], others: Earlier): Demand {
  const earlier = lastApproval(candidate);
  const { call, particulars, wish } = candidate;
  const { tool, facts } = wish;
  const escalations = excesses.flatMap(({ limit: { whenExceeded: signing }, message }) =>
    typeof signing === 'string' ? [] : { signing, message },
  );
  const { texts, mustSign } = warningsOn(candidate);
  const warnings = [...texts, ...facts.warnings];
  // An edit must not be a way round the policy that the call had before it.
  const inherited = call.edits && earlier ? policyOfRequest(earlier) : null;
  const policies = [
    facts.signing ?? (mustSign && !inherited ? ANY_OPERATOR : null),
    inherited,
    ...escalations.map(({ signing }) => signing),
  ].filter((signing) => signing !== null);
  return {
    subject: { tool: tool.name, definition: tool.fingerprint, args: call.args, preview: facts.preview, ...particulars },
    signing: policies.length > 0 ? policies.reduce(bothPolicies) : null,
    escalations,
    warnings,
    cover: facts.signing
      ? coverOf(candidate, others, exceptionIn(candidate, { warnings, escalations }))
      : { outside: [] },
  };
}

/** Why the call's last approval does not release it, or undefined if it does. */
function whyVoid(candidate: Candidate<Sending>, request: Request, demand: Demand): string | undefined {
  const { votes, now, wish } = candidate;
  const { id, body } = request;
  const { subject, signing, warnings, escalations } = demand;
  if (wish.editedBy) return `${wish.editedBy.name} edited ${id}, and this takes its place.`;
  if (predatesRenewal(candidate, request)) return `${id} expired with nothing sent, and its line has been run again.`;
  if (predatesRestore(candidate, request))
    return `The database has been restored since ${id} opened, and may have lost a rejection.`;
  if (request.outcome !== 'approve') return `${id} was withdrawn.`;
  const changed = changesSince(body, subject).map(({ field }) => field);
  if (changed.length > 0) return `Since ${id} was signed, these have changed: ${excerpt(changed.join(', '))}.`;
  if (warnings.some((warning) => !body.warnings?.includes(warning)))
    return `Since ${id} opened, there is a new warning.`;
  if (hasExpired(request, now)) return `The signatures on ${id} lapsed while the call was held.`;
  const suffice =
    escalations.every((escalation) => covers(body.policy.approve ?? [], escalation.signing.rules)) &&
    carries(request, votes, 'approve') &&
    (!signing || decides('approve', signing.rules, signersOf(votes, 'approve')));
  return suffice ? undefined : `The signatures on ${id} no longer meet the policy.`;
}

/** Asks for an approval. `again` says why an earlier one no longer counts. */
function askFor(candidate: Candidate<Sending>, approvers: Approvers, demand: Demand, again?: string): Verdict {
  const { task, requests, accounts, now, wish } = candidate;
  const { tool, facts, editedBy } = wish;
  const { subject, escalations } = demand;
  const earlier = lastApproval(candidate);
  const { rules, expiresInMs } = demand.signing ?? (earlier ? policyOfRequest(earlier) : ANY_OPERATOR);
  const editors = [...(earlier?.body.editors ?? []), ...(editedBy ? [editedBy.subject] : [])];

  const parties = { tenant: task.tenant, requester: task.subject, editors, undo: undoOf(task) };
  // A call that has been put to people before keeps its request, since the approvers that left may return.
  if ((!earlier || editedBy) && !canBeMet(rules, approvers, parties, now)) {
    const others = [editors.length > 0 && 'those who edited it', task.askedBy && 'whoever asked for the undo'];
    const barred = ['the requester', ...others].filter(Boolean).join(' and ');
    const message = `It needs ${describeRules(rules)}, which the approvers of ${task.tenant} can never meet without ${barred}. Nothing was done.`;
    return { next: 'refuse', result: { status: 'forbidden', message } };
  }

  const signed =
    requests.findLast(({ kind, outcome }) => kind === 'approval' && outcome === 'approve') ?? candidate.signedBefore;
  const dueAt = facts.dueAt && facts.dueAt > now ? facts.dueAt : undefined;
  const detail = [
    ...(task.undoes ? [task.goal] : []),
    again ?? `It needs ${describeRules(rules)} to approve.`,
    ...demand.cover.outside,
    ...escalations.map(({ message }) => message),
    ...(dueAt ? [`It is not sent before ${dueAt.toISOString()}.`] : []),
  ];
  const asking: Asking = {
    kind: 'approval',
    detail: detail.join(' '),
    ...subject,
    policy: { approve: rules, reject: rules },
    warnings: [...(signed ? describeChanges(signed.id, changesSince(signed.body, subject)) : []), ...demand.warnings],
    ...(accounts?.lastAccount === null && { newPayee: true }),
    ...(dueAt && { dueAt: dueAt.toISOString() }),
    ...(tool.editable.length > 0 && !task.undoes && { editable: tool.editable }),
    ...(editors.length > 0 && { editors }),
    expiresInMs: expiresInMs + ((dueAt ?? now).getTime() - now.getTime()),
  };
  return { next: 'ask', asking };
}

/** A call has all the signatures that it needs: its own, or those on a mandate. */
export interface Signed {
  mandateId?: string;
}

/**
 * Gives a verdict if signatures are lacking. Once a call has a request, that request decides it, even if its rule has
 * since gone or a mandate has come.
 */
export function checkSignatures(
  candidate: Candidate<Sending>,
  approvers: Approvers,
  excesses: Excess[],
  earlier: Earlier,
): Verdict | Signed {
  const { call, now, wish } = candidate;
  const approval = lastApproval(candidate);
  const demand = demandOf(candidate, excesses, earlier);
  if (!approval) {
    const { mandateId } = demand.cover;
    if (demand.signing && !mandateId) return askFor(candidate, approvers, demand);
    // With no signer to read them, the same arguments could mean something else to a changed tool.
    return wish.tool.fingerprint === call.definition ? { mandateId } : { next: 'refuse', result: TOOL_CHANGED };
  }
  // A hold, or a wait for another call, is no fault of the signers, so they are asked again.
  const excused = call.heldAt !== null || call.delay?.status === 'blocked' || predatesRenewal(candidate, approval);
  if (hasExpired(approval, now) && !excused) return { next: 'refuse', result: EXPIRED };
  const problem = whyVoid(candidate, approval, demand);
  return problem ? askFor(candidate, approvers, demand, problem) : {};
}
