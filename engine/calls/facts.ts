import { messageOf } from '../../protocol/errors.js';
import { isObject, type Json, whyNotJson } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { type Amount, toMoney } from '../../protocol/money.js';
import { normalAccount, normalKey, normalName, shownName } from '../../protocol/names.js';
import { keyedBy, type Particulars, type Payee } from '../../protocol/particulars.js';
import type { SigningPolicy } from '../../protocol/request.js';
import type { CallResult } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { repeated } from '../../tool-registry/checking.js';
import { signingOf } from '../../tool-registry/policy.js';
import { type Handler, invoke, type Job } from './invoke.js';

/** What a mutating call would do, worked out by the tool's own functions. */
export interface Facts extends Particulars {
  preview: Json;
  signing: SigningPolicy | null;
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

/** Checks a text that the ledger compares, such as a business key or an account. */
function checkText(what: string, text: unknown, maxBytes: number): string {
  if (typeof text !== 'string' || !normalKey(text)) throw new Error(`${what} must be text and not empty`);
  if (Buffer.byteLength(text) > maxBytes) throw new Error(`${what} is over ${maxBytes} bytes`);
  // PostgreSQL would refuse a NUL and alter a lone surrogate, which could make two keys one.
  if (text.includes('\0') || !text.isWellFormed()) throw new Error(`${what} holds a NUL or a lone surrogate`);
  return text;
}

export function checkBusinessKeys(given: unknown): string[] {
  if (!Array.isArray(given)) return [checkText('it', given, limits.businessKeyBytes)];
  if (given.length === 0) throw new Error('its list is empty');
  if (given.length > limits.businessKeys) throw new Error(`its list has over ${limits.businessKeys} keys`);
  const keys = Array.from(given, (key, index) => checkText(`key number ${index + 1}`, key, limits.businessKeyBytes));
  if (Buffer.byteLength(keys.join()) > limits.businessKeyListBytes)
    throw new Error(`its list is over ${limits.businessKeyListBytes} bytes`);
  // An invoice that is listed twice is probably in the amount twice.
  const twice = repeated(keys.map(normalKey));
  if (twice) throw new Error(`its list has ${excerpt(twice)} twice`);
  return keys;
}

function checkName(name: unknown): string {
  if (typeof name !== 'string' || !normalName(name)) throw new Error('its name must be text and not empty');
  return shownName(name);
}

export function checkPayee(given: unknown): Payee {
  if (given === undefined || given === null) return { payee: null };
  if (!isObject(given)) return { payee: checkName(given) };
  const { id = null, name, account } = given;
  return {
    payee: checkName(name),
    ...(id !== null && { payeeId: normalKey(checkText('its id', id, limits.labelBytes)) }),
    account: normalAccount(checkText('its account', account, limits.labelBytes)),
  };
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

/**
 * Calls the tool's function for one field, or gives undefined if it has none. An error starts with the field's name.
 */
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
export async function moneyOf(job: Job, preview: Json): Promise<Pick<Facts, 'amount'> & Payee> {
  return {
    amount: (await derive(job, preview, 'amount', (value) => toMoney(value as Amount))) ?? null,
    ...((await derive(job, preview, 'payee', checkPayee)) ?? { payee: null }),
  };
}

/** Who must sign under the tool's own policy. Null if nobody. */
export async function policyFor(job: Job, preview: Json): Promise<SigningPolicy | null> {
  return (await derive(job, preview, 'approval', (value) => signingOf(job.tool, value))) ?? job.tool.signing ?? null;
}

/** Any doubt about the facts refuses the call before anyone is asked and anything is sent. */
export async function factsOf(job: Job, previewed: unknown): Promise<Facts | { refusal: CallResult }> {
  try {
    const preview = checkPreview(previewed);
    return {
      preview,
      ...keyedBy((await derive(job, preview, 'businessKey', checkBusinessKeys)) ?? []),
      ...(await moneyOf(job, preview)),
      signing: await policyFor(job, preview),
      warnings: (await derive(job, preview, 'warnings', checkWarnings)) ?? [],
      dueAt: await derive(job, preview, 'notBefore', checkDueAt),
    };
  } catch (error) {
    return { refusal: { status: 'failed', message: `Nothing was done, because of the ${messageOf(error)}` } };
  }
}
