// A task of one call and no model: a direct call, an undo, or the asking for a mandate.

import { hashOf } from '../../protocol/hash.js';
import type { Identity } from '../../protocol/identity.js';
import { stepKey } from '../../protocol/ids.js';
import type { Json } from '../../protocol/json.js';
import type { Bounds } from '../../protocol/mandate.js';
import { type CallResult, NO_USAGE, type Stop, type TaskStatus } from '../../protocol/task.js';
import { mandateWork, oneCallOf, type Work } from '../../protocol/work.js';
import type { NewCall } from '../../store/calls.js';
import { clockOf, type Sql } from '../../store/database.js';
import { completeTask, endTask } from '../../store/ending.js';
import { wholeResult } from '../../store/results.js';
import { statusOf } from '../../store/status.js';
import { mayAct, withTask } from '../../store/tasks.js';
import { callsOfStep, recordTurn } from '../../store/transcript.js';
import { hasScopes, type Tool } from '../../tool-registry/catalog.js';
import { labelOf } from '../label.js';
import { planMandate } from '../mandates/grant.js';
import { type Services, toolOf } from '../services.js';
import { refusal } from './caller.js';

/** The row for the call. It throws a refusal for what a model would be told as `forbidden` or `invalid_args`. */
export async function planOneCall(taskId: string, caller: Identity, tool: Tool, proposed: Json): Promise<NewCall> {
  const { name, effect, fingerprint } = tool;
  const { tenant, subject, scopes } = caller;
  if (!hasScopes(tool, scopes)) throw refusal(`The tool ${name} needs the scopes ${tool.scopes.join(', ')}.`);
  const parsed = await tool.input.parse(proposed, { tenant, subject, scopes });
  if (!parsed.ok) throw refusal(`The arguments do not fit the tool ${name}: ${parsed.problem}`);
  const argsHash = hashOf(parsed.args);
  return {
    ...{ key: stepKey(taskId, name, 1, argsHash), step: 1, tool: name, label: labelOf(name, proposed) },
    ...{ mutating: effect !== 'read', dispatched: true, looping: false, definition: fingerprint },
    ...{ proposed, args: parsed.args, argsHash, droppedIdentity: parsed.dropped, status: null, shown: null },
  };
}

/**
 * The one call of a caller's work, or undefined for an agent's. A direct call's arguments are no input of its task,
 * since tools trust that an agent's schema has checked that.
 */
export async function planWork(
  services: Services,
  taskId: string,
  caller: Identity,
  work: Work,
): Promise<NewCall | undefined> {
  const asked = oneCallOf(work.agent);
  const input = work.input ?? {};
  if (!asked) return undefined;
  if (asked.kind === 'mandate') {
    const call = await planMandate(services, taskId, caller, input, await clockOf(services.database.sql));
    const { agent, goal } = mandateWork(input as unknown as Bounds);
    // Its signers read the goal, so no caller may word it.
    if (agent === work.agent && goal === work.goal) return call;
    throw refusal('Ask for a mandate with `countersign mandate create`, or `client.mandate`.');
  }
  const tool = asked.kind === 'call' && toolOf(services, work.agent, asked.tool);
  if (tool) return planOneCall(taskId, caller, tool, input);
  throw refusal(`There is no tool "${asked.tool}" with \`direct: true\`.`);
}

/** In the transaction that adds its task. */
export async function recordOneCall(sql: Sql, taskId: string, call: NewCall): Promise<void> {
  const usage = { ...NO_USAGE, steps: 1, inputTokens: 0, outputTokens: 0, cachedTokens: 0 };
  const turn = { step: 1, content: null, offered: [], note: null, concluding: false, contextFrom: 1, usage };
  await recordTurn(sql, taskId, { ...turn, calls: [call] });
}

function failureOf({ status, message = 'The call did not succeed.' }: CallResult): Stop {
  return { code: status as Exclude<typeof status, 'ok' | 'edited'>, message };
}

/** Ends the task with its call's result. Undefined while the call has none, or if the task has been stopped. */
export function endOneCall({ database }: Services, taskId: string): Promise<TaskStatus | undefined> {
  return withTask(database, taskId, async (locked) => {
    const { sql, task } = locked;
    if (task.state !== 'running') return statusOf(sql, task);
    const call = (await callsOfStep(sql, taskId, 1)).find(({ status }) => status !== 'edited');
    if (!mayAct(task) || !call?.status) return undefined;
    const result = await wholeResult(sql, call);
    const ending =
      result.status === 'ok' ? completeTask(locked, result.data ?? null) : endTask(locked, failureOf(result), []);
    return statusOf(sql, await ending);
  });
}
