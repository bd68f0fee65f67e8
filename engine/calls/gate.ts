// The first claim. One transaction checks the task, the business key, the signatures, the holds and the limits.
import { whyNeverAllowed } from '../../protocol/money-limits.js';
import type { CallResult } from '../../protocol/task.js';
import { historyOfRepeat, lockBusinessKey } from '../../store/business-keys.js';
import { loadCallRows } from '../../store/call-rows.js';
import { describeCall, finishCall } from '../../store/calls.js';
import { type Attempt, claim, mayUndo } from '../../store/ledger.js';
import { hasExpired } from '../../store/requests.js';
import type { Locked } from '../../store/tasks.js';
import { excessesOf, holdCall, holdOn } from '../holds.js';
import { labelOf } from '../label.js';
import { askForApproval, demandOf, whyVoid } from '../requests/approval.js';
import { yieldTo } from './business-key.js';
import type { Facts } from './facts.js';
import type { Job } from './invoke.js';
import { termsOf } from './recovery.js';
import { EXPIRED, lastApproval, stateOf, TOOL_CHANGED } from './state.js';

const NOTHING_TO_UNDO: CallResult = {
  status: 'conflict',
  message: 'The effect that it undoes is no longer applied. Nothing was done.',
};

/** Claims the effect, or leaves in the rows why it may not be sent. */
export async function passGate(locked: Locked, job: Job, facts: Facts): Promise<Attempt | undefined> {
  const { sql, task, now } = locked;
  const { call, tool, services } = job;
  const { key, argsHash } = call;
  const { businessKey, amount, payee } = facts;
  const end = async (result: CallResult): Promise<undefined> => void (await finishCall(sql, key, result));

  // The job was read before the lock. Since then a rejection, a stop or another attempt may have come.
  const rows = await loadCallRows(sql, task.id, key);
  if (stateOf(rows, job.dispatchedAt).name !== 'ready' || rows.requests.length !== job.requests.length)
    return undefined;

  // Never twice.
  const [, history] = await Promise.all([
    describeCall(sql, key, { label: labelOf(tool.name, call.proposed, amount), businessKey, amount }),
    businessKey === null ? historyOfRepeat(locked, tool.name, argsHash) : lockBusinessKey(locked, businessKey),
  ]);
  if (history.holder) return void (await yieldTo(history.holder, locked, job));
  if (task.undoes && !(await mayUndo(sql, task.undoes, key))) return end(NOTHING_TO_UNDO);

  const spend = amount && { tenant: task.tenant, tool: tool.name, amount, payee };
  const hopeless = spend && whyNeverAllowed(services.limits, spend);
  if (hopeless) return end({ status: 'limit_exceeded', message: hopeless });
  const excesses = spend ? await excessesOf(sql, services.limits, spend, key) : [];

  // Never other than signed. A request, once opened, decides its call even if the rule that opened it is gone.
  const approval = lastApproval(rows);
  const demand = demandOf(job, facts, history, excesses, approval);
  if (approval) {
    // A hold is no fault of the signers, so they are asked again.
    if (hasExpired(approval, now) && !call.heldAt) return end(EXPIRED);
    const problem = await whyVoid(locked, { ...job, ...rows }, approval, demand);
    if (problem) return void (await askForApproval(locked, job, demand, problem));
  } else if (demand.gate) return void (await askForApproval(locked, job, demand));
  // With no signer to read them, the same arguments could mean something else to a changed tool.
  else if (tool.fingerprint !== call.definition) return end(TOOL_CHANGED);

  // Never silently not: a hold ends by itself, and a refusal raises an event.
  const hold = await holdOn(locked, job, facts, approval, excesses);
  const described = { ...job, call: { ...call, businessKey, amount } };
  if (hold) return void (await holdCall(locked, described, hold, approval?.body.deadline));
  const refusing = excesses.find(({ limit }) => limit.whenExceeded === 'refuse');
  if (refusing) return end({ status: 'limit_exceeded', message: refusing.message });

  const signed = { rules: approval?.body.policy.approve ?? null, approvalId: approval?.id ?? null };
  const intent = { ...facts, ...signed, key, tool: tool.name, args: call.args ?? {}, argsHash, terms: termsOf(tool) };
  return claim(locked, intent, tool.timeoutMs + tool.settleMs);
}
