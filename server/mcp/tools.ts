// The tools at `/mcp`: the config's direct ones, and two for following a task.
import { type CallToolResult, ProtocolError, ProtocolErrorCode, type Tool } from '@modelcontextprotocol/server';
import { CountersignError, type ErrorCode } from '../../protocol/errors.js';
import { isObject, type Json } from '../../protocol/json.js';
import { objectOf } from '../../protocol/schema.js';
import { hasEnded, type TaskStatus } from '../../protocol/task.js';
import { invalid } from '../../service/operation.js';
import type { Input, Name, Output } from '../../service/table.js';
import { type Occasion, resultOf } from './results.js';

/** One request of one caller. */
export interface Exchange {
  tenant: string;
  waitMs: number;
  /** The URL of the approvers' page, if the config has one. */
  inbox?: string;
  ask<Of extends Name>(name: Of, input: Input<Of>): Promise<Output<Of>>;
}

const ABOUT_TASK: Tool['inputSchema'] = {
  type: 'object',
  properties: { taskId: { type: 'string', description: 'The taskId in the result of an earlier call.' } },
  required: ['taskId'],
};

const TASK_STATUS: Tool = {
  name: 'task_status',
  description: 'Say whether an earlier call has been paid or done, and what it still waits for.',
  inputSchema: ABOUT_TASK,
  annotations: { readOnlyHint: true },
};

const TASK_CANCEL: Tool = {
  name: 'task_cancel',
  description: 'Withdraw an earlier call that has not been sent yet. What has been sent is not taken back.',
  inputSchema: ABOUT_TASK,
  annotations: { readOnlyHint: false, destructiveHint: true, idempotentHint: true },
};

/** Clients refuse the whole list over a root with no `type`, as a union has, or over a property that is only `true` or `false`. */
function inputSchemaOf(input: Json): Tool['inputSchema'] {
  const schema = objectOf(input);
  const properties = Object.entries(objectOf(schema.properties ?? {})).map(([name, property]) => [
    name,
    isObject(property) ? property : property ? {} : { not: {} },
  ]);
  return { ...schema, type: 'object', properties: Object.fromEntries(properties) };
}

export async function listTools({ ask }: Exchange): Promise<Tool[]> {
  const own = [TASK_STATUS, TASK_CANCEL];
  const direct = (await ask('listTools', {})).tools
    .filter(({ name, repeatable }) => !repeatable && !own.some((tool) => tool.name === name))
    .map(({ name, description, effect, input }) => ({
      name,
      description,
      inputSchema: inputSchemaOf(input),
      annotations: { readOnlyHint: effect === 'read', destructiveHint: effect === 'destructive', idempotentHint: true },
    }));
  return [...direct, ...own];
}

/** For `.catch`: swallows the errors of one code, and throws any other. */
const unless =
  (code: ErrorCode) =>
  (error: unknown): undefined => {
    if (!(error instanceof CountersignError && error.code === code)) throw error;
  };

/** The service names a task without its tenant. */
function idOf({ tenant }: Exchange, taskId: unknown): { id: string } {
  if (typeof taskId !== 'string') throw invalid('Give "taskId", from the result of an earlier call.');
  const prefix = `${encodeURIComponent(tenant)}/`;
  return { id: taskId.startsWith(prefix) ? taskId.slice(prefix.length) : taskId };
}

/** Waits until the task ends or it is `deadline`, and says how it stands. */
async function report(
  exchange: Exchange,
  known: TaskStatus,
  occasion: Occasion,
  deadline = 0,
): Promise<CallToolResult> {
  const { ask } = exchange;
  const leftMs = Math.round(deadline - performance.now());
  // A caller with too many waits open still hears of the task that it has started.
  const waited =
    leftMs > 0 && !hasEnded(known)
      ? await ask('getTask', { ...idOf(exchange, known.taskId), wait: `${leftMs}ms` }).catch(unless('rate_limited'))
      : undefined;
  const status = waited ?? known;
  const requests = await Promise.all(
    (status.waitingFor ?? []).map(({ requestId: id }) =>
      id ? ask('getRequest', { id }).catch(unless('not_found')) : undefined,
    ),
  );
  return resultOf(
    status,
    requests.filter((request) => request !== undefined),
    occasion,
    exchange.inbox,
  );
}

export async function callTool(
  exchange: Exchange,
  name: string,
  args: Record<string, unknown>,
): Promise<CallToolResult> {
  const { ask, waitMs } = exchange;
  const deadline = performance.now() + waitMs;
  if (name === TASK_STATUS.name) return report(exchange, await ask('getTask', idOf(exchange, args.taskId)), 'status');
  if (name === TASK_CANCEL.name) {
    const cancelled = await ask('cancelTask', idOf(exchange, args.taskId));
    // Whoever may cancel a task and not read it cannot wait for it either.
    return report(exchange, cancelled, 'cancel', cancelled.incomplete ? 0 : deadline);
  }
  const called = await ask('callTool', { tool: name, args }).catch(unless('not_found'));
  if (!called) throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool "${name}".`);
  const { joined, ...status } = called;
  return report(exchange, status, joined ? 'repeat' : 'call', deadline);
}
