import { formatDuration } from '../../protocol/duration.js';
import { messageOf } from '../../protocol/errors.js';
import { hashOf } from '../../protocol/hash.js';
import { referenceOf } from '../../protocol/ids.js';
import type { Json } from '../../protocol/json.js';
import type { CallRows } from '../../store/call-rows.js';
import { appliedResult } from '../../store/settlement.js';
import type { Tool } from '../../tool-registry/catalog.js';
import type { HandlerContext } from '../../tool-registry/tool.js';
import type { Services } from '../services.js';

/** One call's rows, on the worker that it was dispatched to. */
export interface Dispatch extends CallRows {
  services: Services;
  /** When the activity began, by the database's clock. */
  dispatchedAt: Date;
}

/** A dispatch, with the call's tool as this worker knows it. */
export interface Job extends Dispatch {
  tool: Tool;
}

/** How long the call's present wait has lasted. */
export const waitedMs = ({ call, now }: CallRows): number => now.getTime() - (call.firstDelayedAt ?? now).getTime();

export type Handler<More = unknown> = (args: unknown, ctx: HandlerContext<unknown> & More) => unknown;

export type Invoked = { elapsedMs: number } & (
  | { value: unknown }
  | {
      error: string;
      /** After a timeout: what the handler comes to in the end. */
      late?: Promise<unknown>;
    }
);

/** Calls one of a tool's functions. Each gets its own copy of the stored values, so none can change what was signed. */
export async function invoke(
  job: Job,
  handler: Handler,
  preview?: Json,
  timeoutMs = job.tool.timeoutMs,
): Promise<Invoked> {
  const { task, call } = job;
  const controller = new AbortController();
  const stored = JSON.stringify({
    args: job.effect?.args ?? call.args,
    identity: { tenant: task.tenant, subject: task.subject, scopes: task.scopes },
    input: task.input ?? undefined,
    preview: preview ?? undefined,
  });
  const { args, ...copy } = JSON.parse(stored);
  const started = performance.now();
  const running = (async () =>
    handler(args, {
      ...copy,
      scheduledAt: task.scheduledAt ? new Date(task.scheduledAt) : undefined,
      taskId: task.id,
      idempotencyKey: call.key,
      reference: referenceOf(call.key),
      signal: controller.signal,
    }))();

  let timer: NodeJS.Timeout | undefined;
  const timedOut = new Promise<{ error: string; late: Promise<unknown> }>((resolve) => {
    timer = setTimeout(() => {
      const error = `It did not answer within ${formatDuration(job.tool.timeoutMs)}.`;
      resolve({ error, late: running.catch(() => undefined) });
      controller.abort(new DOMException(error, 'TimeoutError'));
    }, timeoutMs);
  });
  const ended = running.then(
    (value) => ({ value }),
    (error: unknown) => ({ error: messageOf(error) }),
  );
  const result = await Promise.race([timedOut, ended]);
  clearTimeout(timer);
  return { ...result, elapsedMs: performance.now() - started };
}

/** Calls a function that runs after the effect is applied, and gives it the provider's answer as `result`. */
export async function invokeAfter(job: Job, handler: Handler<{ result: Json }>): Promise<Invoked> {
  const { data: result = null } = await appliedResult(job.services.database.sql, job.call.key);
  return invoke(job, (args, ctx) => handler(args, { ...ctx, result }), job.effect?.preview);
}

/** Whether the tool still reads the call's arguments as it did when they were stored. */
export async function stillParses({ tool, task, call }: Job): Promise<boolean> {
  if (tool.fingerprint === call.definition) return true;
  const parsed = await tool.input.parse(call.proposed, task);
  return parsed.ok && hashOf(parsed.args) === call.argsHash;
}
