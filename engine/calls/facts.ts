import { messageOf } from '../../protocol/errors.js';
import { type Json, whyNotJson } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { type Amount, type Money, toMoney } from '../../protocol/money.js';
import type { Gate } from '../../protocol/request.js';
import type { CallResult } from '../../protocol/task.js';
import { excerpt, foldName } from '../../protocol/text.js';
import { gateOf } from '../../tool-registry/policy.js';
import { type Handler, invoke, type Job } from './invoke.js';

/** What a mutating call would do, worked out by the tool's own functions. */
export interface Facts {
  preview: Json;
  businessKey: string | null;
  amount: Money | null;
  payee: string | null;
  gate: Gate | null;
  warnings: string[];
  dueAt: Date | undefined;
}

function checkPreview(preview: unknown): Json {
  const problem = whyNotJson(preview, limits.nesting, 'preview');
  if (problem) throw new Error(`preview: it must be plain JSON, but ${problem}`);
  const text = JSON.stringify(preview);
  if (Buffer.byteLength(text) > limits.previewBytes)
    throw new Error(`preview: it is over ${limits.previewBytes} bytes`);
  return JSON.parse(text);
}

function checkBusinessKey(key: unknown): string {
  if (typeof key !== 'string' || !foldName(key)) throw new Error('it must be text and not empty');
  if (Buffer.byteLength(key) > limits.businessKeyBytes) throw new Error(`it is over ${limits.businessKeyBytes} bytes`);
  // Postgres would refuse the first and alter the second, which could make two keys one.
  if (key.includes('\0') || !key.isWellFormed()) throw new Error('it holds a NUL or a lone surrogate');
  return key;
}

function checkWarnings(warnings: unknown): string[] {
  if (!Array.isArray(warnings) || warnings.some((warning) => typeof warning !== 'string' || !warning.trim()))
    throw new Error('it must be a list of texts, none of them empty');
  if (warnings.length > limits.warningsPerCall) throw new Error(`it is over ${limits.warningsPerCall} warnings`);
  return warnings.map((warning) => excerpt(warning, 500));
}

function checkDueAt(date: unknown): Date | undefined {
  if (date === undefined || (date instanceof Date && date.getUTCFullYear() < 10_000)) return date;
  throw new Error('it must be a valid Date, or undefined');
}

type Field = 'businessKey' | 'amount' | 'payee' | 'approval' | 'warnings' | 'notBefore';

/** Undefined if the tool has no such function. It throws with the field's name. */
async function derive<Value>(
  job: Job,
  preview: Json,
  field: Field,
  check: (value: unknown) => Value,
): Promise<Value | undefined> {
  const handler = job.tool.handlers[field];
  if (typeof handler !== 'function') return undefined;
  const invoked = await invoke(job, handler as Handler, preview);
  try {
    if ('error' in invoked) throw new Error(invoked.error);
    return check(invoked.value);
  } catch (error) {
    throw new Error(`${field}: ${messageOf(error)}`);
  }
}

/** How much goes to whom. */
export async function moneyOf(job: Job, preview: Json): Promise<Pick<Facts, 'amount' | 'payee'>> {
  return {
    amount: (await derive(job, preview, 'amount', (value) => toMoney(value as Amount))) ?? null,
    payee:
      (await derive(job, preview, 'payee', (value) => (value == null ? null : excerpt(String(value), 200) || null))) ??
      null,
  };
}

/** Any doubt about the facts refuses the call before anyone is asked and anything is sent. */
export async function factsOf(job: Job, previewed: unknown): Promise<Facts | { refusal: CallResult }> {
  const { tool } = job;
  try {
    const preview = checkPreview(previewed);
    return {
      preview,
      businessKey: (await derive(job, preview, 'businessKey', checkBusinessKey)) ?? null,
      ...(await moneyOf(job, preview)),
      gate: (await derive(job, preview, 'approval', (value) => gateOf(tool, value))) ?? tool.gate ?? null,
      warnings: (await derive(job, preview, 'warnings', checkWarnings)) ?? [],
      dueAt: await derive(job, preview, 'notBefore', checkDueAt),
    };
  } catch (error) {
    return { refusal: { status: 'failed', message: `Nothing was done, because of the ${messageOf(error)}` } };
  }
}
