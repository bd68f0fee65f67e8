import { messageOf } from '../../protocol/errors.js';
import { type Json, whyNotJson } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { type Amount, type Money, toMoney } from '../../protocol/money.js';
import type { CallResult } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { type Gate, gateOf } from '../../tool-registry/policy.js';
import { type Handler, invoke, type Job } from './invoke.js';

/** What a mutating call would do, worked out by the tool's own functions. */
export interface Facts {
  preview: Json;
  businessKey: string | null;
  amount: Money | null;
  payee: string | null;
  gate: Gate | null;
}

function checkPreview(preview: unknown): Json {
  const problem = whyNotJson(preview, limits.nesting, 'preview');
  if (problem) throw new Error(`it must be plain JSON, but ${problem}`);
  const text = JSON.stringify(preview);
  if (Buffer.byteLength(text) > limits.previewBytes) throw new Error(`it is over ${limits.previewBytes} bytes`);
  return JSON.parse(text);
}

function checkBusinessKey(key: unknown): string {
  if (typeof key !== 'string' || !key.trim()) throw new Error('it must be text and not empty');
  if (Buffer.byteLength(key) > limits.businessKeyBytes) throw new Error(`it is over ${limits.businessKeyBytes} bytes`);
  // Postgres would refuse the first and alter the second, which could make two keys one.
  if (key.includes('\0') || !key.isWellFormed()) throw new Error('it holds a NUL or a lone surrogate');
  return key;
}

/** Any doubt about the facts refuses the call before anyone is asked and anything is sent. */
export async function factsOf(job: Job, previewed: unknown): Promise<Facts | { refusal: CallResult }> {
  const { tool } = job;
  const { businessKey, amount, payee, approval } = tool.handlers;
  let field = 'preview';
  try {
    const preview = checkPreview(previewed);
    const derive = async <Value>(name: string, handler: Handler, check: (value: unknown) => Value): Promise<Value> => {
      field = name;
      const invoked = await invoke(job, handler, preview);
      if ('error' in invoked) throw new Error(invoked.error);
      return check(invoked.value);
    };
    return {
      preview,
      businessKey: businessKey ? await derive('businessKey', businessKey, checkBusinessKey) : null,
      amount: amount ? await derive('amount', amount, (value) => toMoney(value as Amount)) : null,
      payee: payee ? await derive('payee', payee, (value) => excerpt(String(value), 200)) : null,
      gate:
        typeof approval === 'function'
          ? await derive('approval', approval, (value) => gateOf(tool, value))
          : (tool.gate ?? null),
    };
  } catch (error) {
    return { refusal: { status: 'failed', message: `Nothing was done, because of the ${field}: ${messageOf(error)}` } };
  }
}
