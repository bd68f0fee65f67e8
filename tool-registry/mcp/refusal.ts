// Many servers pass on a refusal as an ordinary result. These guesses only ever put a payment in doubt.
import { isObject, type Json } from '../../protocol/json.js';
import { jsonIn, type McpResult } from './result.js';

const FAILING =
  'errors?|errored|exception|fail|failed|failure|fatal|declined|denied|rejected|refused|cancell?ed|invalid|forbidden|unauthori[sz]ed';
const OPENINGS = [
  // "Error: …", "Payment failed", "An unexpected error occurred", but not "No errors" or "Error-free".
  String.raw`(?:(?!(?:no|zero|without|paid|sent)\b)\p{L}+:? ){0,3}(?:${FAILING})(?![\p{L}-])(?!: (?:0|none)\b)`,
  String.raw`[\w.]+(?:error|exception)\b`,
  String.raw`(?:unable|could ?n[o']t|can ?not|can't|insufficient|not (?:found|allowed|authori[sz]ed)|traceback|sorry)\b`,
  String.raw`(?:HTTP\S*|status(?: code)?):? [45]\d\d\b`,
  String.raw`[45]\d\d:? (?:bad|not|payment required|conflict|unprocessable|too many|internal|service|gateway|${FAILING})\b`,
];
const OPENS_WITH_ERROR = new RegExp(String.raw`^[^\p{L}\p{N}]*(?:${OPENINGS.join('|')})`, 'iu');
const FAILING_STATUS = new RegExp(`(?:^|[ _.-])(?:${FAILING})$|^(?:${FAILING})[ _.:-]`, 'i');

const ERROR_FIELD = /^(errors?|error(message|code|description)|fault|iserror|haserrors?)$/;
const SUCCESS_FIELD = /^(ok|success|successful|succeeded)$/;
const STATUS_FIELD = /^(status|state|outcome|code|(status|result|http|response)code|httpstatus|paymentstatus)$/;

/** Servers wrap a provider's body, as in `{ result: { data: … } }`. */
const WRAPPER_FIELD = /^(result|response|data|body|content|message|payment|refund|transfer|payout)$/;
const WRAPPERS = 4;

function isSet(value: Json): boolean {
  if (typeof value === 'object' && value !== null) return Object.keys(value).length > 0;
  return Boolean(value) && value !== '0';
}

function isFailing(status: Json): boolean {
  if (typeof status === 'object') return false;
  return status === false || /^[45]\d\d$/.test(String(status)) || FAILING_STATUS.test(String(status));
}

function refuses(value: unknown, depth: number): boolean {
  if (depth > WRAPPERS) return false;
  if (typeof value === 'string') {
    const body = jsonIn(value);
    return body === undefined ? OPENS_WITH_ERROR.test(value.slice(0, 200)) : refuses(body, depth + 1);
  }
  if (Array.isArray(value)) return value.some((item) => refuses(item, depth + 1));
  if (!isObject(value)) return false;
  return Object.entries(value).some(([key, child]) => {
    const field = key.toLowerCase().replaceAll('_', '');
    if (ERROR_FIELD.test(field)) return isSet(child);
    if (SUCCESS_FIELD.test(field)) return child === false || child === 'false';
    if (STATUS_FIELD.test(field)) return isFailing(child);
    return WRAPPER_FIELD.test(field) && refuses(child, depth + 1);
  });
}

export function readsAsRefusal({ text, json }: McpResult): boolean {
  return refuses(text, 0) || refuses(json, 0);
}
