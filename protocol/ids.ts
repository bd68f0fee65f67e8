import { CountersignError } from './errors.js';
import { hashOf } from './hash.js';
import { byteLength } from './json.js';
import { limits } from './limits.js';
import { excerpt, visible } from './text.js';

/** The nodes that are not tools. No tool's name holds an `@`. */
export const RETRIEVE_NODE = '@retrieve';
export const MODEL_NODE = '@model';
export const MANDATE_NODE = '@mandate';

/** Names one piece of a task's work. The run ID is no part of it, because a reset changes that. */
export function stepKey(taskId: string, node: string, step: number, argsHash = ''): string {
  return hashOf([taskId, node, step, argsHash]);
}

/**
 * Names the call that an edit makes. The new key follows from the old one, so an edit that restores the old arguments
 * is a new call too.
 */
export function editKey(oldKey: string, argsHash: string): string {
  return hashOf([oldKey, argsHash]);
}

/** What a bank knows an effect by. Banks take 35 characters. */
export const referenceOf = (key: string): string => key.slice(0, 32);

/** Enough of an effect's key to name it. */
export const KEY_START = /^[\da-fA-F]{12,64}$/;

/** Refuses a name that people could not read back exactly, or that Temporal could not index. */
export function checkLabel(what: string, text: unknown): asserts text is string {
  const refuse = (problem: string): never => {
    throw new CountersignError('invalid_input', `The ${what} ${problem}.`);
  };
  if (typeof text !== 'string' || !text.trim()) return refuse('must be text and not empty');
  if (byteLength(text) > limits.labelBytes) refuse(`is longer than ${limits.labelBytes} bytes`);
  if (visible(text) !== text) refuse(`"${excerpt(text)}" holds a control or invisible character`);
}

export function taskIdOf(tenant: string, id: string): string {
  checkLabel('tenant', tenant);
  checkLabel('task ID', id);
  const taskId = `${encodeURIComponent(tenant)}/${id}`;
  if (byteLength(taskId) <= limits.taskIdBytes) return taskId;
  throw new CountersignError('invalid_input', `The task ID with its tenant is over ${limits.taskIdBytes} bytes.`);
}

/** What the IDs of a task's children start with, unless they would be too long. */
export const childPrefixOf = (parentId: string): string => `${parentId}/child:`;

/** A child's task ID follows from its parent's ID and its own name alone, so delegating again finds the same child. */
export function childIdOf(parent: { id: string; tenant: string }, id: string): string {
  const readable = childPrefixOf(parent.id) + id;
  if (byteLength(readable) <= limits.taskIdBytes) return readable;
  return taskIdOf(parent.tenant, `child:${hashOf([parent.id, id]).slice(0, 32)}`);
}

/** Every other workflow that the system starts has a colon before any slash, which a tenant's encoding rules out. */
const MADE_BY_SYSTEM = {
  firing: /^[^/]+\/\w[\w.-]*-\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/,
  trigger: /^[^/]+\/\w[\w.-]*-triggered-\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/,
  undo: /^[^/]+\/undo-[\da-f]{12}-[\da-f-]+$/,
  recovery: /^[^/]+\/recovered-[\da-f]{12}$/,
  child: /\/child:/,
};

/**
 * The error for a caller's new task whose ID the system may need, since whoever has an ID first keeps it.
 * `triggered` is a schedule's work, started by hand.
 */
export function reservedId(taskId: string, triggered = false): CountersignError | undefined {
  const [kind] = Object.entries(MADE_BY_SYSTEM).find(([, form]) => form.test(taskId)) ?? [];
  if (!kind || (triggered && kind === 'trigger')) return undefined;
  const how = kind === 'child' ? 'leaving out "child:"' : 'adding "-task" to its end';
  return new CountersignError(
    'conflict',
    `The ID ${excerpt(taskId)} has the form that Countersign keeps for each ${kind} of its own. Give it another form, such as by ${how}.`,
  );
}

export function belongsTo(taskId: string, tenant: string): boolean {
  return taskId.startsWith(`${encodeURIComponent(tenant)}/`);
}

/** The tenant of a task ID, for logs. Anyone can start a workflow with any ID, so a malformed one must not throw. */
export function tenantOf(taskId: string): string {
  return new URLSearchParams(`tenant=${taskId.replace(/^run:/, '').split('/')[0]}`).get('tenant') ?? '';
}

export function requestIdOf(taskId: string, number: number): string {
  return `${taskId}#${number}`;
}

export function taskOfRequest(requestId: string): string {
  const taskId = /^(.+\/.+)#\d+$/.exec(requestId)?.[1];
  if (taskId) return taskId;
  throw new CountersignError(
    'invalid_input',
    `"${excerpt(requestId)}" is not a request ID such as acme/inv-1042#1. \`countersign pending\` lists them.`,
  );
}

/** No task ID starts with `settle:`, because a tenant's colon is percent-encoded. */
export function effectWorkflowId(taskId: string, key: string): string {
  return `settle:${taskId}:${key.slice(0, 16)}`;
}

/** Each start of a run has a workflow of its own, so that none inherits the cancellation or the end of another. */
export const runWorkflowId = (tenant: string, batch: string, nonce: string): string =>
  `run:${taskIdOf(tenant, batch)}:${nonce}`;

export const runOfChildren = (parentId: string, nonce: string): string => `run:${parentId}:${nonce}`;

/** What the IDs of a run's tasks start with. */
export const tenantPrefixOf = (runId: string): string => runId.slice('run:'.length, runId.indexOf('/') + 1);
