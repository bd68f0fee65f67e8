// Asking for a mandate is a task of one step, which opens a request. The signature that decides it grants the mandate.
import { canBeMet } from '../../auth/quorum.js';
import { badBound, readBounds } from '../../config/bounds.js';
import { messageOf } from '../../protocol/errors.js';
import { hashOf } from '../../protocol/hash.js';
import type { Identity } from '../../protocol/identity.js';
import { MANDATE_NODE, stepKey } from '../../protocol/ids.js';
import type { Json } from '../../protocol/json.js';
import { type Bounds, mostOf } from '../../protocol/mandate.js';
import { formatMoney } from '../../protocol/money.js';
import { describeRules, type SigningPolicy } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { loadCallRows } from '../../store/call-rows.js';
import { finishCall, type NewCall } from '../../store/calls.js';
import { completeTask } from '../../store/ending.js';
import { insertMandate } from '../../store/mandates.js';
import { type Asking, openRequest, type Request } from '../../store/requests.js';
import { type Locked, mayAct, withTask } from '../../store/tasks.js';
import { grantorsOf } from '../../tool-registry/policy.js';
import type { Dispatch } from '../calls/invoke.js';
import { stateOf } from '../calls/state.js';
import type { Services } from '../services.js';

/** The request for these bounds under today's config. An error names the field that rules them out. */
function askingFor({ catalog, approvers }: Services, asker: Identity, given: unknown, now: Date): Asking {
  const bounds = readBounds(given, now);
  const tool = catalog.get(bounds.tool);
  if (!tool) throw badBound('tool', `there is no tool "${excerpt(bounds.tool)}"`);
  let signing: SigningPolicy;
  try {
    signing = grantorsOf(tool.handlers, bounds);
  } catch (error) {
    throw badBound('tool', messageOf(error));
  }
  const { rules, expiresInMs } = signing;
  const mandate = { ...bounds, most: mostOf(bounds, now) };
  const parties = { tenant: asker.tenant, requester: asker.subject, mandate };
  const needs = `it needs ${describeRules(rules)}, which the approvers of ${asker.tenant} can never meet`;
  if (!canBeMet(rules, approvers, parties))
    throw badBound('requesters', `${needs} without them and whoever asks for it`);
  if (!canBeMet(rules, approvers, parties, now)) throw badBound('until', `${needs}, since their own dates end earlier`);
  return {
    kind: 'mandate',
    detail: `This can pay up to ${formatMoney(mandate.most)} in all, with no further signature, until ${bounds.until}. It needs ${describeRules(rules)} to grant.`,
    tool: tool.name,
    definition: tool.fingerprint,
    mandate,
    policy: { approve: rules, reject: rules },
    expiresInMs: Math.min(expiresInMs, Date.parse(bounds.until) - now.getTime()),
  };
}

/** The row for the task's one step. Asking changes nothing outside, so the call is not mutating. */
export function planMandate(services: Services, taskId: string, asker: Identity, given: Json, now: Date): NewCall {
  const { tool } = askingFor(services, asker, given, now);
  const args = readBounds(given, now);
  const argsHash = hashOf(args);
  return {
    key: stepKey(taskId, MANDATE_NODE, 1, argsHash),
    step: 1,
    tool: MANDATE_NODE,
    label: `a mandate for ${tool}`,
    mutating: false,
    dispatched: true,
    looping: false,
    definition: null,
    proposed: given,
    args,
    argsHash,
    droppedIdentity: [],
    status: null,
    shown: null,
  };
}

/** The config may have changed since admission, and after a restore this asks a second time. */
export function askForMandate({ services, task, call, dispatchedAt }: Dispatch): Promise<void> {
  return withTask(services.database, task.id, async (locked) => {
    const { sql, now } = locked;
    if (stateOf(await loadCallRows(sql, task.id, call.key), dispatchedAt).name !== 'ready') return;
    let asking: Asking;
    try {
      asking = askingFor(services, task, call.args, now);
    } catch (error) {
      return finishCall(sql, call.key, { status: 'invalid_args', message: messageOf(error) });
    }
    await openRequest(locked, call.key, asking);
  });
}

/**
 * The asking task completes in the same transaction, so that it never reads as cancelled while its mandate is in force.
 */
export async function grantMandate(locked: Locked, { id, topic }: Request, bounds: Bounds): Promise<void> {
  const { sql, task } = locked;
  if (!mayAct(task)) return;
  const data = { mandate: task.id, until: bounds.until };
  await insertMandate(locked, id, bounds);
  await finishCall(sql, topic, { status: 'ok', data });
  await completeTask(locked, data);
}
