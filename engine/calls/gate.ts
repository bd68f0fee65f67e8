// The first claim. One transaction checks the task, the business key, the signatures and the limits.
import { canBeMet } from '../../auth/quorum.js';
import { backoff } from '../../protocol/duration.js';
import { canonicalJson } from '../../protocol/hash.js';
import { isObject, type JsonObject } from '../../protocol/json.js';
import { describeRules, type RequestBody } from '../../protocol/request.js';
import type { CallResult } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { delayCall, describeAs, describeCall, settleCall } from '../../store/calls.js';
import { type Attempt, claim, findHolder, type Holder, resultOf } from '../../store/ledger.js';
import { hasExpired, openRequest, type Request } from '../../store/requests.js';
import { whyNeverAllowed, whyOverLimit } from '../../store/spending.js';
import { type Locked, mayAct } from '../../store/tasks.js';
import type { Gate } from '../../tool-registry/policy.js';
import { labelOf } from '../label.js';
import { stillCarries } from '../requests/votes.js';
import type { Facts } from './facts.js';
import type { Job } from './invoke.js';
import { termsOf } from './recovery-plan.js';
import { waitedMs } from './setbacks.js';

const MAX_BLOCKED_POLL_MS = 60_000;

export const EXPIRED: CallResult = {
  status: 'expired',
  message: 'The time for its approval ran out. Nothing was done.',
};

function fieldsThatDiffer(a: JsonObject, b: JsonObject): string[] {
  return Object.keys({ ...a, ...b }).filter((field) => canonicalJson([a[field]]) !== canonicalJson([b[field]]));
}

function differences(holder: Holder, { call }: Job): string[] {
  const differing = fieldsThatDiffer(holder.args, call.args ?? {});
  return holder.tool === call.tool ? differing : [`the tool (it was ${holder.tool})`, ...differing];
}

async function yieldTo(holder: Holder, { sql }: Locked, job: Job): Promise<void> {
  const { key, tool, argsHash } = job.call;
  if (holder.state !== 'applied') {
    const detail = `An effect of ${holder.taskId} holds the same business key, and is not settled yet.`;
    return delayCall(sql, key, { status: 'blocked', detail }, backoff(waitedMs(job), MAX_BLOCKED_POLL_MS));
  }
  if (holder.tool === tool && holder.argsHash === argsHash) {
    await describeAs(sql, key, holder.key);
    return settleCall(sql, key, { ...(await resultOf(sql, holder.key)), replayed: true });
  }
  const message = `This was already done, and is not done again. It differed in: ${differences(holder, job).join(', ')}.`;
  await settleCall(sql, key, { status: 'conflict', message });
}

type Subject = Pick<RequestBody, 'tool' | 'definition' | 'args' | 'preview' | 'businessKey' | 'amount' | 'payee'>;

/** Why the signatures on an approved request do not release this call, or undefined if they do. */
async function whyVoid(
  { sql }: Locked,
  job: Job,
  request: Request,
  subject: Subject,
  gate: Gate | null,
): Promise<string | undefined> {
  const fields = Object.keys(subject) as (keyof Subject)[];
  const changed = fields.flatMap((field) => {
    const [signed, now] = [request.body[field], subject[field]];
    if (canonicalJson(signed) === canonicalJson(now)) return [];
    return isObject(signed) && isObject(now)
      ? `${field} (${excerpt(fieldsThatDiffer(signed, now).join(', '))})`
      : field;
  });
  if (changed.length > 0) return `Since ${request.id} was signed, these have changed: ${changed.join(', ')}.`;
  if (await stillCarries(sql, job.services.approvers, request, 'approve', gate?.rules)) return undefined;
  return `The signatures on ${request.id} no longer meet the policy.`;
}

async function askForApproval(locked: Locked, job: Job, subject: Subject, gate: Gate, detail: string): Promise<void> {
  const { task, call, services } = job;
  const { rules, expiresInMs } = gate;
  if (canBeMet(rules, services.approvers, { tenant: task.tenant, requester: task.subject })) {
    await openRequest(locked, call.key, {
      kind: 'approval',
      detail,
      ...subject,
      policy: { approve: rules, reject: rules },
      expiresInMs,
    });
    return;
  }
  const message = `It needs ${describeRules(rules)}, which the approvers of ${task.tenant} can never meet without the requester. Nothing was done.`;
  services.log.error({ taskId: task.id, tenant: task.tenant, step: call.step, tool: call.tool }, message);
  await settleCall(locked.sql, call.key, { status: 'forbidden', message });
}

/** A request, once opened, decides its call even if the rule that opened it has since been removed. */
function gateOfRequest({ body }: Request): Gate {
  return { rules: body.policy.approve ?? [], expiresInMs: Date.parse(body.deadline ?? '') - Date.parse(body.openedAt) };
}

/** Whether the call has the signatures that it needs. If not, it now has a request or a result. */
async function isSigned(
  locked: Locked,
  job: Job,
  { gate, ...facts }: Facts,
  request: Request | undefined,
): Promise<boolean> {
  const subject = { tool: job.tool.name, definition: job.tool.fingerprint, args: job.call.args, ...facts };
  if (!request) {
    if (gate) await askForApproval(locked, job, subject, gate, `It needs ${describeRules(gate.rules)} to approve.`);
    return !gate;
  }
  if (hasExpired(request, locked.now)) {
    await settleCall(locked.sql, job.call.key, EXPIRED);
    return false;
  }
  const problem = await whyVoid(locked, job, request, subject, gate);
  if (problem) await askForApproval(locked, job, subject, gate ?? gateOfRequest(request), problem);
  return !problem;
}

/** Claims the effect, or leaves in the rows why it may not be sent. */
export async function passGate(locked: Locked, job: Job, facts: Facts): Promise<Attempt | undefined> {
  const { sql, task } = locked;
  const { call, tool, requests, services } = job;
  const { key, argsHash } = call;
  const { businessKey, amount } = facts;
  const label = labelOf(tool.name, call.proposed, amount);
  // The rows were read before the lock, and another attempt at this activity may have got here first.
  if (!mayAct(task) || !(await describeCall(sql, key, { label, businessKey, amount }, requests.length)))
    return undefined;

  const holder = businessKey === null ? undefined : await findHolder(locked, businessKey);
  if (holder) return void (await yieldTo(holder, locked, job));

  const spend = amount && { tenant: task.tenant, tool: tool.name, amount };
  const overLimit = (message: string): Promise<void> => settleCall(sql, key, { status: 'limit_exceeded', message });
  const hopeless = spend && whyNeverAllowed(services.limits, spend);
  if (hopeless) return void (await overLimit(hopeless));

  const request = requests.findLast(({ kind }) => kind === 'approval');
  if (!(await isSigned(locked, job, facts, request))) return undefined;

  const over = spend && (await whyOverLimit(sql, services.limits, spend));
  if (over) return void (await overLimit(over));

  const signed = { rules: request?.body.policy.approve ?? null, approvalId: request?.id ?? null };
  const intent = { ...facts, ...signed, key, tool: tool.name, args: call.args ?? {}, argsHash, terms: termsOf(tool) };
  return claim(locked, intent, tool.timeoutMs + tool.settleMs);
}
