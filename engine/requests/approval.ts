// What a call's approval must say and who must sign it, and whether one that was signed still does.
import { canBeMet } from '../../auth/quorum.js';
import { canonicalJson, fieldsThatDiffer } from '../../protocol/hash.js';
import { isObject } from '../../protocol/json.js';
import {
  bothGates,
  covers,
  DEFAULT_EXPIRY_MS,
  describeRules,
  type Gate,
  OPERATOR,
  type RequestBody,
} from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import type { KeyHistory } from '../../store/business-keys.js';
import { clearDelay, finishCall } from '../../store/calls.js';
import { closeRequest, hasExpired, openRequest, type Request } from '../../store/requests.js';
import { type Locked, undoOf } from '../../store/tasks.js';
import type { Facts } from '../calls/facts.js';
import type { Job } from '../calls/invoke.js';
import { predatesRestore } from '../calls/state.js';
import type { Excess } from '../holds.js';
import { stillCarries } from './state.js';

interface Demand {
  /** What is sent must be exactly this. */
  subject: Pick<RequestBody, 'tool' | 'definition' | 'args' | 'preview' | 'businessKey' | 'amount' | 'payee'>;
  /** Under today's config. Null if nobody has to sign. */
  gate: Gate | null;
  /** That of the call's last approval. */
  earlierGate: Gate | null;
  /** The limits that add signers, and why. */
  escalations: { gate: Gate; message: string }[];
  warnings: string[];
  dueAt: Date | undefined;
  editors: string[];
}

function gateOfRequest({ body: { policy, openedAt, dueAt, deadline } }: Request): Gate {
  return { rules: policy.approve ?? [], expiresInMs: Date.parse(deadline ?? '') - Date.parse(dueAt ?? openedAt) };
}

/** Each names its event, so that a later rejection or release is a new warning, and voids an older approval. */
function remembered({ rejection, release }: KeyHistory): string[] {
  const because = (reason: string | null): string => (reason ? `: ${excerpt(String(reason))}` : '.');
  const warnings: string[] = [];
  if (rejection)
    warnings.push(`${rejection.name} rejected this business key in ${rejection.requestId}${because(rejection.reason)}`);
  if (release) {
    const how = release.returned ? 'came back' : 'was released';
    const when = release.releasedAt.toISOString();
    warnings.push(`${release.taskId} did this before, and it ${how} at ${when}${because(release.reason)}`);
    if (release.contradicted) warnings.push("That is contradicted, so it may still stand. Check the bank's statement.");
  }
  return warnings;
}

export function demandOf(
  { task, tool, call }: Job,
  { gate: own, warnings, dueAt, ...facts }: Facts,
  history: KeyHistory,
  excesses: Excess[],
  earlier: Request | undefined,
): Demand {
  const earlierGate = earlier ? gateOfRequest(earlier) : null;
  const escalations = excesses.flatMap(({ limit: { whenExceeded: gate }, message }) =>
    typeof gate === 'string' ? [] : { gate, message },
  );
  const gates = [
    own ?? (history.release?.returned || task.mustSign ? { rules: OPERATOR, expiresInMs: DEFAULT_EXPIRY_MS } : null),
    // An edit must not be a way round the policy that the call had before it.
    call.edits ? earlierGate : null,
    ...escalations.map(({ gate }) => gate),
  ].filter((gate) => gate !== null);
  return {
    subject: { tool: tool.name, definition: tool.fingerprint, args: call.args, ...facts },
    gate: gates.length > 0 ? gates.reduce(bothGates) : null,
    earlierGate,
    escalations,
    warnings: [...remembered(history), ...(task.mustSign ? [task.mustSign] : []), ...warnings],
    dueAt,
    editors: earlier?.body.editors ?? [],
  };
}

/** Why the signatures on an approved request do not release this call, or undefined if they do. */
export async function whyVoid(
  { sql, now }: Locked,
  job: Job,
  request: Request,
  demand: Demand,
): Promise<string | undefined> {
  const { id, body } = request;
  const { subject, gate, warnings, escalations } = demand;
  const changed = (Object.keys(subject) as (keyof typeof subject)[]).flatMap((field) => {
    const [signed, today] = [body[field], subject[field]];
    if (canonicalJson(signed) === canonicalJson(today)) return [];
    return isObject(signed) && isObject(today)
      ? `${field} (${excerpt(fieldsThatDiffer(signed, today).join(', '))})`
      : field;
  });
  if (predatesRestore(job, request))
    return `The database has been restored since ${id} opened, and may have lost a rejection.`;
  if (changed.length > 0) return `Since ${id} was signed, these have changed: ${changed.join(', ')}.`;
  if (warnings.some((warning) => !body.warnings?.includes(warning)))
    return `Since ${id} opened, there is a new warning.`;
  if (hasExpired(request, now)) return `The signatures on ${id} lapsed while the call was held.`;
  const carries =
    escalations.every((escalation) => covers(body.policy.approve ?? [], escalation.gate.rules)) &&
    (await stillCarries(sql, job.services.approvers, request, 'approve', gate?.rules));
  return carries ? undefined : `The signatures on ${id} no longer meet the policy.`;
}

const gateFor = ({ gate, earlierGate }: Demand): Gate =>
  gate ?? earlierGate ?? { rules: OPERATOR, expiresInMs: DEFAULT_EXPIRY_MS };

export function whyUnmeetable({ task, services }: Job, demand: Demand): string | undefined {
  const { rules } = gateFor(demand);
  const { editors } = demand;
  if (
    canBeMet(rules, services.approvers, { tenant: task.tenant, requester: task.subject, editors, undo: undoOf(task) })
  )
    return undefined;
  const others = [editors.length > 0 && 'those who edited it', task.askedBy && 'whoever asked for the undo'];
  const barred = ['the requester', ...others].filter(Boolean).join(' and ');
  return `It needs ${describeRules(rules)}, which the approvers of ${task.tenant} can never meet without ${barred}.`;
}

/** `again` says why an earlier approval does not do. A policy that nobody can meet ends the call. */
export async function askForApproval(locked: Locked, job: Job, demand: Demand, again?: string): Promise<void> {
  const { sql, task, now } = locked;
  const { call, tool, services } = job;
  const unmeetable = whyUnmeetable(job, demand);
  // A call that has been signed before keeps its request, since the approvers that left may return.
  if (unmeetable && !again) {
    services.log.error({ taskId: task.id, tenant: task.tenant, step: call.step, tool: call.tool }, unmeetable);
    return finishCall(sql, call.key, { status: 'forbidden', message: `${unmeetable} Nothing was done.` });
  }
  const { subject, escalations, warnings, editors } = demand;
  const { rules, expiresInMs } = gateFor(demand);
  const dueAt = demand.dueAt && demand.dueAt > now ? demand.dueAt : undefined;
  const detail = [
    ...(task.undoes ? [task.goal] : []),
    again ?? `It needs ${describeRules(rules)} to approve.`,
    ...escalations.map(({ message }) => message),
    ...(dueAt ? [`It is not sent before ${dueAt.toISOString()}.`] : []),
  ];
  if (call.delay) await clearDelay(sql, call.key);
  if (job.requests.at(-1)?.outcome === null) await closeRequest(locked, call.key, { outcome: 'void' });
  await openRequest(locked, call.key, {
    kind: 'approval',
    detail: detail.join(' '),
    ...subject,
    policy: { approve: rules, reject: rules },
    warnings,
    ...(dueAt && { dueAt: dueAt.toISOString() }),
    ...(tool.editable.length > 0 && { editable: tool.editable }),
    ...(editors.length > 0 && { editors }),
    expiresInMs: expiresInMs + ((dueAt ?? now).getTime() - now.getTime()),
  });
}
