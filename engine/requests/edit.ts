// An approver's edit makes a new call in the place of the old one. The whole edit is checked before anything is
// written.
import { hashOf } from '../../protocol/hash.js';
import { editKey } from '../../protocol/ids.js';
import { isObject } from '../../protocol/json.js';
import { keysOf, particularsOf } from '../../protocol/particulars.js';
import { whyNotEditable } from '../../protocol/request.js';
import { loadCallRows } from '../../store/call-rows.js';
import { describeCalls, finishCall, hasCall, insertEdit } from '../../store/calls.js';
import type { Request } from '../../store/requests.js';
import type { Locked } from '../../store/tasks.js';
import { isOutcome } from '../../tool-registry/outcome.js';
import { type Facts, factsOf } from '../calls/facts.js';
import { type Handler, invoke, type Job } from '../calls/invoke.js';
import { queueOf } from '../calls/placement.js';
import { toolMessage } from '../calls/setbacks.js';
import { decide } from '../gate/decide.js';
import { writeAsk } from '../gate/pass.js';
import { loadSnapshot } from '../gate/snapshot.js';
import { labelOf } from '../label.js';
import { type Services, toolOf } from '../services.js';
import type { Vote } from './state.js';

/** The new call, which has no row yet. */
export interface Edit {
  job: Job;
  facts: Facts;
}

type Problem = { problem: string };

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

/**
 * Runs the tool's schema and preview on the edited arguments. No lock is held, since handlers may be slow. Returns a
 * `queue` if only that queue's workers may run them.
 */
export async function prepareEdit(
  services: Services,
  { topic, body }: Request,
  { decision }: Vote,
): Promise<Edit | Problem | { queue: string }> {
  const rows = await loadCallRows(services.database.sql, body.taskId, topic);
  const { task, call: old } = rows;
  const tool = toolOf(services, task.agent, old.tool);
  if (!tool || tool.fingerprint !== body.definition)
    return { problem: 'The tool has changed since this request opened, so its call cannot be edited.' };
  const queue = queueOf(services, tool);
  if (queue !== services.host.queue()) return { queue };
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
  if (hashOf(keysOf(facts)) !== hashOf(keysOf(body)))
    return { problem: 'The edit would change the business key, and so make another payment. Reject this one instead.' };
  return { job: { ...job, call: { ...call, label: labelOf(tool.name, proposed, facts.amount) } }, facts };
}

/** Says what the gate has against the edit, or gives the writes that carry it out once the old request has closed. */
export async function planEdit(
  locked: Locked,
  request: Request,
  { signer }: Vote,
  { job, facts }: Edit,
): Promise<Problem | { apply(): Promise<void> }> {
  const { sql, task } = locked;
  const { services, call, tool } = job;
  // A restore can bring an edit back to be judged again, after `recover` has entered the call that it made.
  if (await hasCall(sql, call.key))
    return { problem: 'This edit was made before the database was restored, and is not made again.' };
  const entry = { ...job, requests: [request], wish: { to: 'send', tool, facts, editedBy: signer } as const };
  const [verdict] = decide(await loadSnapshot(sql, services, [entry], { lock: true }));
  if (verdict?.next === 'refuse') return { problem: String(verdict.result.message) };
  if (verdict?.next !== 'ask') return { problem: 'Another call has this business key by now.' };
  return {
    async apply() {
      await insertEdit(sql, call);
      await describeCalls(sql, [
        { ...particularsOf(facts), key: call.key, label: call.label, tenant: task.tenant, dueAt: facts.dueAt },
      ]);
      await finishCall(sql, request.topic, { status: 'edited', message: `${signer.name} edited this call.` });
      await writeAsk(locked, job, verdict);
    },
  };
}
