import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, isGrpcCancelledError, isGrpcDeadlineError } from '@temporalio/client';
import { lastPolls } from '../../activities/inspect.js';

export const NO_WORKER = Symbol('no worker');

const QUERY_DEADLINE_MS = 8000;
const CHECK_POLLERS_AFTER_MS = 1000;

export async function hasPollers(temporal: Client, name: string): Promise<boolean> {
  return (await lastPolls(temporal, name, 'workflow')).length > 0;
}

/** A query hangs while no worker runs, so it gets a deadline, and less than that if no worker has been seen at all. */
export async function query<Answer>(
  temporal: Client,
  { workflowId, taskQueue }: { workflowId: string; taskQueue: string },
  name: string,
  ...args: string[]
): Promise<Answer | typeof NO_WORKER> {
  const over = new AbortController();
  const { signal } = over;
  const patience = async (): Promise<typeof NO_WORKER> => {
    await sleep(CHECK_POLLERS_AFTER_MS, undefined, { signal });
    if (await hasPollers(temporal, taskQueue))
      await sleep(QUERY_DEADLINE_MS - CHECK_POLLERS_AFTER_MS, undefined, { signal });
    return NO_WORKER;
  };
  const asking = temporal.withAbortSignal(signal, () =>
    temporal.workflow.getHandle(workflowId).query<Answer, string[]>(name, ...args),
  );
  try {
    return await Promise.race([asking, patience()]);
  } catch (error) {
    if (isGrpcDeadlineError(error) || isGrpcCancelledError(error) || /no poller/i.test(String((error as Error).cause)))
      return NO_WORKER;
    throw error;
  } finally {
    over.abort();
  }
}

// Servers differ in how they unescape a visibility query, so nothing that would need escaping goes into one.
// A condition can therefore match too much, and callers compare the exact text themselves.

export function startingWith(attribute: string, text: string): string {
  const [plain] = /^[\p{L}\p{N} .:/@|+-]*/u.exec(text) ?? [];
  return plain ? `${attribute} STARTS_WITH '${plain}'` : `${attribute} IS NOT NULL`;
}

/** The conditions whose value is given, as one visibility query. */
export function matching(conditions: Record<string, string | undefined>): string {
  const condition = (attribute: string, value: string): string =>
    /^[\p{L}\p{N} .:/@|+_-]+$/u.test(value) ? `${attribute} = '${value}'` : startingWith(attribute, value);
  return Object.entries(conditions)
    .flatMap(([attribute, value]) => (value === undefined ? [] : condition(attribute, value)))
    .join(' AND ');
}
