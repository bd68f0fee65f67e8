// An approver's edit makes a new call in the place of the old one. It is checked whole before anything is written.
import { hashOf } from '../../protocol/hash.js';
import { editKey } from '../../protocol/ids.js';
import { isObject } from '../../protocol/json.js';
import { whyNeverAllowed } from '../../protocol/money-limits.js';
import type { RequestBody } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { lockBusinessKey } from '../../store/business-keys.js';
import { loadCallRows } from '../../store/call-rows.js';
import { finishCall, insertEdit } from '../../store/calls.js';
import type { Request } from '../../store/requests.js';
import type { Locked } from '../../store/tasks.js';
import { isOutcome } from '../../tool-registry/outcome.js';
import { type Facts, factsOf } from '../calls/facts.js';
import { type Handler, invoke, type Job } from '../calls/invoke.js';
import { queueOf } from '../calls/placement.js';
import { toolMessage } from '../calls/setbacks.js';
import { excessesOf } from '../holds.js';
import { labelOf } from '../label.js';
import { type Services, toolOf } from '../services.js';
import { askForApproval, demandOf, whyUnmeetable } from './approval.js';
import type { Vote } from './state.js';

/** The new call, which has no row yet. */
export interface Edit {
  job: Job;
  facts: Facts;
}

/** With a `queue`, the problem is only that this worker may not run the tool's handlers. */
type Problem = { problem: string; queue?: string };

export function whyNotEditable({ editable = [] }: RequestBody, set: unknown): string | undefined {
  if (!isObject(set) || Object.keys(set).length === 0) return 'The edit sets no field.';
  const fixed = Object.keys(set).find((field) => !editable.includes(field));
  return fixed === undefined ? undefined : `"${excerpt(fixed)}" cannot be edited. These can: ${editable.join(', ')}.`;
}

async function previewOf(job: Job): Promise<{ data: unknown } | Problem> {
  const { preview } = job.tool.handlers;
  const invoked = preview ? await invoke(job, preview as Handler) : { value: null };
  if ('error' in invoked) return { problem: `The preview of the edited call failed: ${invoked.error}` };
  const { value } = invoked;
  if (!isOutcome(value)) return { data: value };
  if (value.status === 'ok') return { data: value.data };
  return {
    problem: `The preview refused the edited call: ${'message' in value ? toolMessage(value.message) : value.status}`,
  };
}

/** Runs the tool's schema and preview on the edited arguments. No lock is held, since handlers may be slow. */
export async function prepareEdit(
  services: Services,
  { topic, body }: Request,
  { decision }: Vote,
): Promise<Edit | Problem> {
  const rows = await loadCallRows(services.database.sql, body.taskId, topic);
  const { task, call: old } = rows;
  const tool = toolOf(services, task.agent, old.tool);
  if (!tool || tool.fingerprint !== body.definition)
    return { problem: 'The tool has changed since this request opened, so its call cannot be edited.' };
  const queue = queueOf(services, tool);
  if (queue !== services.host.queue())
    return { problem: `No worker of the task queue "${queue}" answered, so the edit could not be checked.`, queue };
  const fixed = whyNotEditable({ ...body, editable: tool.editable }, decision.set);
  if (fixed) return { problem: fixed };

  const proposed = { ...(isObject(old.proposed) && old.proposed), ...decision.set };
  const parsed = await tool.input.parse(proposed, task);
  if (!parsed.ok) return { problem: `The edit does not fit the tool: ${parsed.problem}` };
  const { args } = parsed;
  const argsHash = hashOf(args);
  if (argsHash === old.argsHash) return { problem: 'The edit changes nothing.' };

  const key = editKey(old.key, argsHash);
  const call = { ...old, key, edits: old.key, proposed, args, argsHash, definition: tool.fingerprint, delay: null };
  const job = { ...rows, call, effect: null, requests: [], services, tool, dispatchedAt: rows.now };
  const previewed = await previewOf(job);
  if ('problem' in previewed) return previewed;
  const facts = await factsOf(job, previewed.data);
  if ('refusal' in facts) return { problem: String(facts.refusal.message) };
  const { businessKey, amount } = facts;
  if (businessKey !== body.businessKey)
    return { problem: 'The edit would change the business key, and so make another payment. Reject this one instead.' };
  return { job: { ...job, call: { ...call, amount, label: labelOf(tool.name, proposed, amount) } }, facts };
}

/** Says what stands against the edit, or gives the writes that carry it out once the old request has closed. */
export async function planEdit(
  locked: Locked,
  request: Request,
  { signer }: Vote,
  { job, facts }: Edit,
): Promise<Problem | { apply(): Promise<void> }> {
  const { sql, task } = locked;
  const { services, call, tool } = job;
  const { businessKey, amount, payee } = facts;
  const history = await lockBusinessKey(locked, businessKey);
  if (history.holder) return { problem: `An effect of ${history.holder.taskId} holds this business key by now.` };
  const spend = amount && { tenant: task.tenant, tool: tool.name, amount, payee };
  const hopeless = spend && whyNeverAllowed(services.limits, spend);
  if (hopeless) return { problem: hopeless };

  const excesses = spend ? await excessesOf(sql, services.limits, spend, request.topic) : [];
  const earlier = demandOf(job, facts, history, excesses, request);
  const demand = { ...earlier, editors: [...earlier.editors, signer.subject] };
  const unmeetable = whyUnmeetable(job, demand);
  if (unmeetable) return { problem: unmeetable };
  return {
    async apply() {
      await insertEdit(sql, call);
      await finishCall(sql, request.topic, { status: 'edited', message: `${signer.name} edited this call.` });
      await askForApproval(locked, job, demand, `${signer.name} edited ${request.id}, and this takes its place.`);
    },
  };
}
