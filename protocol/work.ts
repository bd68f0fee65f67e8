import { CountersignError } from './errors.js';
import { checkCount, checkRef, type FileRef } from './files.js';
import { hashOf } from './hash.js';
import { checkLabel } from './ids.js';
import { byteLength, type Json, nestsBeyond, whyNotJson } from './json.js';
import { limits } from './limits.js';
import type { Bounds } from './mandate.js';

/** What a caller asks for. */
export interface Work {
  agent: string;
  goal: string;
  input?: Json;
  /** Absent if there are none. */
  files?: FileRef[];
  batch?: string;
}

const ONE_CALL = /^(call|undo|mandate):(.*)$/s;

/** A task of one call and no model. No real agent's name holds a colon, so `call:<tool>` can stand in that field. */
export function directWork({ tool, args = {}, batch }: { tool: string; args?: unknown; batch?: string }): Work {
  checkLabel('tool', tool);
  return { agent: `call:${tool}`, goal: `Call ${tool}.`, input: args as Json, batch };
}

/** A task whose one step is to ask people for a mandate. */
export const mandateWork = (bounds: Bounds): Work => ({
  agent: `mandate:${bounds.tool}`,
  goal: `Ask for a mandate for ${bounds.tool}.`,
  input: bounds,
});

/** Reads a name such as `call:pay_invoice`. Undefined for the name of a real agent. */
export function oneCallOf(agent: string): { kind: string; tool: string } | undefined {
  const [, kind, tool] = ONE_CALL.exec(agent) ?? [];
  return kind && tool ? { kind, tool } : undefined;
}

/** Tells a repeated submission from a reused ID. */
export function fingerprintOf({ agent, goal, input, files }: Work): string {
  return hashOf([agent, goal, input ?? null, ...(files ?? [])]);
}

function refuse(message: string): never {
  throw new CountersignError('invalid_input', message);
}

export function checkInput(input: unknown): void {
  if (nestsBeyond(input, limits.nesting)) {
    refuse(`The input is nested too deeply: the limit is ${limits.nesting} levels. Flatten it.`);
  }
  const problem = whyNotJson(input, limits.nesting, 'input');
  if (problem) refuse(`The task is not plain JSON: ${problem}.`);
  if (byteLength(JSON.stringify(input)) > limits.inputBytes) {
    refuse(`The input is over the limit of ${limits.inputBytes} bytes. Let a tool read it instead.`);
  }
}

/** The client checks for a quick answer, and admission checks again because it trusts no client. */
export function checkWork(work: { [Field in keyof Work]?: unknown }): asserts work is Work {
  const { agent, goal, input = null, batch } = work;
  checkLabel('agent', agent);
  if (batch !== undefined) checkLabel('batch', batch);
  if (typeof goal !== 'string' || !goal.trim()) refuse('The goal must be text and not empty.');
  if (byteLength(goal) > limits.goalBytes) {
    refuse(`The goal is over the limit of ${limits.goalBytes} bytes. Let a tool read the document instead.`);
  }
  if (!goal.isWellFormed()) refuse('The task is not plain JSON: goal holds a lone surrogate.');
  checkInput(input);
  if (work.files !== undefined) checkCount(work.files as FileRef[]).forEach(checkRef);
  if (byteLength(JSON.stringify([goal, input])) > limits.workJsonBytes) {
    refuse(
      `The goal and input are over the limit of ${limits.workJsonBytes} bytes as JSON. Remove the goal's control characters.`,
    );
  }
}

type Asked = { id?: string; batch?: string; files?: FileRef[] } & (
  | { agent: string; goal: string; input?: unknown }
  | { tool: string; args?: unknown }
);

/** Refuses what no worker would admit, whatever its config. */
export function workOf(asked: Asked): Work {
  const { id, batch } = asked;
  const work =
    'tool' in asked ? directWork(asked) : { agent: asked.agent, goal: asked.goal, input: asked.input, batch };
  checkWork(work);
  if (id !== undefined) checkLabel('task ID', id);
  // The test is on the agent's name, since a caller can also start a direct call as the agent `call:<tool>`.
  else if (oneCallOf(work.agent)?.kind === 'call')
    refuse('A direct call needs an "id", so that a retry cannot make it twice.');
  const files = checkCount(asked.files ?? []).map(checkRef);
  if (files.length > 0 && oneCallOf(work.agent)) refuse("Only an agent's task takes files.");
  return files.length > 0 ? { ...work, files } : work;
}

export function reusedId(taskId: string): CountersignError {
  return new CountersignError(
    'conflict',
    `The task ${taskId} exists with another agent, goal, input or files. Use a new ID.`,
  );
}
