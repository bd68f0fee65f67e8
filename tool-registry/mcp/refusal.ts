// Many servers pass on a refusal as an ordinary result. These guesses only ever put a payment in doubt.
import { isObject, type Json } from '../../protocol/json.js';
import { jsonIn, type McpResult } from './result.js';

const FAILING =
  'errors?|errored|exception|fail|failed|failure|fatal|declined|denied|rejected|refused|cancell?ed|invalid|forbidden|unauthori[sz]ed';
const OPENINGS = [
  // "Error: …", "Payment failed", "An unexpected error occurred", but not "No errors" or "Error-free".
  String.raw`(?:(?!(?:no|zero|without|paid|sent)\b)\p{L}+:? ){0,3}(?:${FAILING})(?![\p{L}-])(?!: (?:0|none)\b)`,
  String.raw`(?:\p{L}+ ){1,3}(?:could ?n[o']t|can ?not) be\b`,
  String.raw`[\w.]+(?:error|exception)\b`,
  String.raw`(?:unable|could ?n[o']t|can ?not|can't|insufficient|not (?:found|allowed|authori[sz]ed)|traceback|sorry)\b`,
  String.raw`(?:HTTP\S*|status(?: code)?):? [45]\d\d\b`,
  String.raw`[45]\d\d:? (?:bad|not|payment required|conflict|unprocessable|too many|internal|service|gateway|${FAILING})\b`,
];
const OPENS_WITH_ERROR = new RegExp(String.raw`^[^\p{L}\p{N}]*(?:${OPENINGS.join('|')})`, 'iu');
const FAILING_STATUS = new RegExp(`(?:^|[ _.-])(?:${FAILING})$|^(?:${FAILING})[ _.:-]`, 'i');

/** A field in text that is no JSON, such as Python's `{'status': 'failed'}` or a line `Error: locked`. */
const FAILING_FIELD = new RegExp(
  String.raw`(?:^|[{,]) ?[-*' ]{0,8}(?:(?:status|state)[*']*: ?[*' ]{0,4}(?:${FAILING})\b|(?:success|ok)[*']*: ?false\b|error: (?!(?:0|no|none|null|false)\b)\w)`,
  'im',
);

const ERROR_FIELD = /^((user)?errors?|err|err(or)?(message|msg|code|description)|fault|iserror|haserrors?)$/;
const SUCCESS_FIELD = /^(ok|success|successful|succeeded)$/;
const STATUS_FIELD =
  /^(state|outcome|code|(status|result|http|response)code|(http|payment|refund|transfer|transaction|payout)?status)$/;

/** Servers wrap a provider's body, as in `{ result: { data: … } }`. An object's only field counts as a wrapper too. */
const WRAPPER_FIELD = /^(result|response|data|body|content|message|payment|refund|transfer|transaction|payout)$/;
const WRAPPERS = 4;
const BODIES = 1000;

function isSet(value: Json): boolean {
  if (typeof value === 'object' && value !== null) return Object.keys(value).length > 0;
  return Boolean(value) && value !== '0';
}

function isFailing(status: Json): boolean {
  return status === false || /^[45]\d\d$/.test(String(status)) || FAILING_STATUS.test(String(status));
}

/** JSON that stands in a code fence or after a heading, or one body on each line. */
function bodiesIn(text: string): unknown[] {
  const body = jsonIn(text.slice(text.indexOf('{'), text.lastIndexOf('}') + 1));
  return body === undefined ? (text.match(/^\{.*\}$/gm) ?? []).slice(0, BODIES).map(jsonIn) : [body];
}

function textRefuses(text: string, depth: number): boolean {
  const body = jsonIn(text);
  if (body !== undefined) return refuses(body, depth + 1);
  if (OPENS_WITH_ERROR.test(text.slice(0, 200)) || FAILING_FIELD.test(text)) return true;
  return bodiesIn(text).some((each) => refuses(each, depth + 1));
}

function refuses(value: unknown, depth: number): boolean {
  if (depth > WRAPPERS) return false;
  if (typeof value === 'string') return textRefuses(value, depth);
  if (Array.isArray(value)) return value.some((item) => refuses(item, depth + 1));
  if (!isObject(value)) return false;
  return Object.entries(value).some(([key, child], _, { length }) => {
    const field = key.toLowerCase().replaceAll('_', '');
    if (ERROR_FIELD.test(field)) return isSet(child);
    if (SUCCESS_FIELD.test(field)) return child === false || child === 'false';
    if (field === 'type') return child === 'error';
    if (STATUS_FIELD.test(field)) return typeof child === 'object' ? refuses(child, depth + 1) : isFailing(child);
    return (WRAPPER_FIELD.test(field) || (length === 1 && isObject(child))) && refuses(child, depth + 1);
  });
}

export function readsAsRefusal({ text, json, data }: McpResult): boolean {
  const embedded = Array.isArray(data) ? data.map((block) => block?.resource?.text ?? block?.data) : [];
  return refuses(text, 0) || refuses(json, 0) || refuses(embedded, 0);
}
