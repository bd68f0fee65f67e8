import { stringify } from 'safe-stable-stringify';
import { READ_RESULT } from '../protocol/built-ins.js';
import { messageOf } from '../protocol/errors.js';
import type { Json } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import type { CallResult } from '../protocol/task.js';
import type { Sql } from './database.js';

const serialize = stringify.configure({ deterministic: false, maximumDepth: 4 * limits.nesting });

function jsonForm(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return value.toString();
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return value instanceof Error ? messageOf(value) : value;
}

/** Whatever a handler returned, as JSON. Never throws, since a completed payment must not fail on its receipt. */
export function storable(data: unknown): { data: Json } | { problem: string } {
  try {
    const text = serialize(data, jsonForm) ?? 'null';
    if (Buffer.byteLength(text) <= limits.resultBytes) return { data: JSON.parse(text) };
    return { problem: `The result is over the limit of ${limits.resultBytes} bytes, and was not kept.` };
  } catch (error) {
    return { problem: `The result could not be turned into JSON, and was not kept: ${messageOf(error)}` };
  }
}

/** A result as the model reads it, and the whole of it if that is only its first page. */
export interface Shown {
  status: CallResult['status'];
  replayed: boolean;
  shown: string;
  whole?: string;
}

const HANDLE_LENGTH = 12;

function page(whole: string, handle: string, offset: number): object {
  const end = offset + limits.resultPageChars;
  const more = end < whole.length && { tool: READ_RESULT, args: { id: handle, offset: end } };
  return { excerpt: whole.slice(offset, end), totalChars: whole.length, ...(more && { more }) };
}

export function show(key: string, result: CallResult): Shown {
  const { status, replayed } = result;
  const whole = JSON.stringify(result);
  if (whole.length <= limits.resultPageChars) return { status, replayed: Boolean(replayed), shown: whole };
  const shown = JSON.stringify({ status, replayed, ...page(whole, key.slice(0, HANDLE_LENGTH), 0) });
  return { status, replayed: Boolean(replayed), shown, whole };
}

/** A further page of one of the task's own long results. */
export async function showPage(sql: Sql, taskId: string, handle: string, offset: number): Promise<Shown | undefined> {
  const [row] = await sql<{ body: string }>`
    select body from long_results join calls using (key)
    where task_id = ${taskId} and left(key, ${HANDLE_LENGTH}) = ${handle}`;
  if (!row) return undefined;
  return { status: 'ok', replayed: false, shown: JSON.stringify({ status: 'ok', ...page(row.body, handle, offset) }) };
}

/** A finished call's result in full. Data too large to be a task's output is replaced by its first page. */
export async function wholeResult(
  sql: Sql,
  { key, shown }: { key: string; shown: string | null },
): Promise<CallResult> {
  const result: CallResult & { excerpt?: string } = JSON.parse(shown ?? '{}');
  if (result.excerpt === undefined) return result;
  const [row] = await sql<{ body: string }>`
    select body from long_results where key = ${key} and octet_length(body) <= ${limits.outputBytes}`;
  return row ? JSON.parse(row.body) : { status: result.status, data: { truncated: true, excerpt: result.excerpt } };
}
