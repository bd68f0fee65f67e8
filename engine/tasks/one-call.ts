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
import { completeTasks, endTask } from '../../store/ending.js';
import { wholeResult } from '../../store/results.js';
import { statusOf } from '../../store/status.js';
import { mayAct, type Task, withTasks } from '../../store/tasks.js';
import { recordTurns, soleCalls } from '../../store/transcript.js';
import { hasScopes, type Tool } from '../../tool-registry/catalog.js';
import { labelOf } from '../label.js';
import { planMandate } from '../mandates/grant.js';
import { type Services, toolOf } from '../services.js';
import { refusal } from './caller.js';

/** The row for the call. What a model would be told as `forbidden` or `invalid_args` is thrown as a refusal. */
export async function planOneCall(taskId: string, caller: Identity, tool: Tool, proposed: Json): Promise<NewCall> {
  const { name, effect, fingerprint } = tool;
  const { tenant, subject, scopes } = caller;
  if (!hasScopes(tool, scopes)) throw refusal(`The tool ${name} needs the scopes ${tool.scopes.join(', ')}.`);
  const parsed = await tool.input.parse(proposed, { tenant, subject, scopes });
  if (!parsed.ok) throw refusal(`The arguments do not fit the tool ${name}: ${parsed.problem}`);
  const argsHash = hashOf(parsed.args);
  return {
    key: stepKey(taskId, name, 1, argsHash),
    step: 1,
    tool: name,
    label: labelOf(name, proposed),
    mutating: effect !== 'read',
    dispatched: true,
    looping: false,
    definition: fingerprint,
    proposed,
    args: parsed.args,
    argsHash,
    droppedIdentity: parsed.dropped,
    status: null,
    shown: null,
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
    // A mandate's signers read the goal, so no caller may word it.
    if (agent === work.agent && goal === work.goal) return call;
    throw refusal('Ask for a mandate with `countersign mandate create`, or `client.mandate`.');
  }
  const tool = asked.kind === 'call' && toolOf(services, work.agent, asked.tool);
  if (tool) return planOneCall(taskId, caller, tool, input);
  throw refusal(`There is no tool "${asked.tool}" with \`direct: true\`.`);
}

/** Records each task's one call. `sql` must be the transaction that adds the tasks. */
export async function recordOneCalls(sql: Sql, planned: { taskId: string; call: NewCall }[]): Promise<void> {
  const usage = { ...NO_USAGE, steps: 1, inputTokens: 0, outputTokens: 0, cachedTokens: 0 };
  const turn = { step: 1, content: null, offered: [], note: null, concluding: false, contextFrom: 1, usage };
  await recordTurns(
    sql,
    planned.map(({ taskId, call }) => ({ ...turn, taskId, calls: [call] })),
  );
}

function failureOf({ status, message = 'The call did not succeed.' }: CallResult): Stop {
  return { code: status as Exclude<typeof status, 'ok' | 'edited'>, message };
}

/** Ends each task with its call's result, and returns those that have ended. One that has been stopped is left to `finish`. */
export function endOneCalls({ database }: Services, taskIds: string[]): Promise<Task[]> {
  return withTasks(database, taskIds, async (all, sql) => {
    const calls = new Map((await soleCalls(sql, taskIds)).map((call) => [call.taskId, call]));
    const ended: Task[] = [];
    const succeeded: Task[] = [];
    for (const locked of all) {
      const { task } = locked;
      const call = calls.get(task.id);
      if (task.state !== 'running') ended.push(task);
      if (!mayAct(task) || !call?.status) continue;
      const result = await wholeResult(sql, call);
      if (result.status === 'ok') succeeded.push({ ...task, output: result.data ?? null });
      else ended.push(await endTask(locked, failureOf(result), []));
    }
    return succeeded.length > 0 ? [...ended, ...(await completeTasks(sql, succeeded))] : ended;
  });
}

/** Undefined while the call has no result, or if the task has been stopped. */
export async function endOneCall(services: Services, taskId: string): Promise<TaskStatus | undefined> {
  const [task] = await endOneCalls(services, [taskId]);
  return task && statusOf(services.database.sql, task);
}
