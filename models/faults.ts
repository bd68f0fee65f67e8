import { messageOf, redact } from '../protocol/errors.js';
import { excerpt } from '../protocol/text.js';
import type { Fault } from './types.js';

/**
 * The fields of the AI SDK's errors. Errors are read by shape, because a provider may bring its own copy of the SDK.
 */
interface ProviderError {
  name?: string;
  code?: unknown;
  statusCode?: number;
  isRetryable?: boolean;
  /** The body, if the package could read it as an error. */
  data?: unknown;
  responseBody?: string;
  responseHeaders?: Record<string, string>;
  cause?: unknown;
}

const EMPTY_QUOTA = /insufficient_quota|credit balance is too low|reached your specified .{0,20}usage limits/i;
const BAD_KEY = /invalid_api_key|API_KEY_INVALID|API key not valid|valid API key/i;
const OVERFLOW =
  /context_length_exceeded|exceed_context_size|maximum context length|exceeds? (the )?(available )?context|prompt is too long|input token count.{0,40}exceeds|request too large/i;
const UNREADABLE = /^AI_(InvalidResponseData|EmptyResponseBody|JSONParse|TypeValidation)Error$/;
const PASSING = /^(AbortError|TimeoutError)$/;
const CONNECTION = /^(ECONN|ETIMEDOUT|EPIPE|EAI_AGAIN|ENOTFOUND|E(HOST|NET)UNREACH|UND_ERR_)/;
/** A provider's package keeps its key to itself, so whatever in a message could be a key is taken for one. */
const COULD_BE_KEY = /(?<=\bBearer )\S+|\b[sp]k-[\w*.-]{4,}|\b(?=[\w-]*\d)(?=[\w-]*[a-z0-9]{16})[\w-]{24,}/gi;
const MAX_RETRY_AFTER_MS = 24 * 60 * 60 * 1000;

export function faultOf(thrown: unknown, signal: AbortSignal): Fault {
  const error: ProviderError = Object(thrown);
  const said = messageOf(thrown).slice(0, 2000);
  const text = `${said} ${error.responseBody?.slice(0, 2000) ?? ''}`;
  const status = error.statusCode;
  const fault = (kind: Fault['fault'], cause: string): Fault => ({
    kind: 'fault',
    fault: kind,
    message: excerpt(`${status ? `The model's provider answered ${status}` : 'The model call failed'}: ${cause}`, 500),
  });

  // The provider's own words are left out of the next two messages, because they often quote the key.
  if (status === 402 || EMPTY_QUOTA.test(text)) return fault('auth', 'the quota is used up. Add credit, then retry.');
  if (status === 401 || error.name === 'AI_LoadAPIKeyError' || (status === 400 && BAD_KEY.test(text))) {
    return fault('auth', 'the API key is missing or was refused. Give the workers a valid key, then retry.');
  }
  const words = wordsOf(error, said);
  const cause = redact(words, words.match(COULD_BE_KEY) ?? []);
  if (status === 403) return fault('auth', cause);
  if (status === 413 || OVERFLOW.test(text)) return fault('context_overflow', cause);
  if (!signal.aborted && !isTransient(error)) return fault('permanent', cause);
  const retryAfterMs = retryAfter(error);
  return { ...fault('transient', cause), ...(retryAfterMs === undefined ? {} : { retryAfterMs }) };
}

/** What came of a request that the provider worked on and will bill. Undefined for one that it turned away. */
export function lostBody(thrown: unknown): string | undefined {
  const { statusCode, name, cause, data, responseBody }: ProviderError = Object(thrown);
  const timedOut = name === 'TimeoutError' || Object(cause).code === 'UND_ERR_HEADERS_TIMEOUT';
  // A failure with a 2xx status is a body that broke off or could not be read.
  const isLost = statusCode ? statusCode < 300 : timedOut || UNREADABLE.test(name ?? '');
  return isLost ? (responseBody ?? JSON.stringify(data) ?? '') : undefined;
}

/** A package knows one shape of error. Gemini's comes in a list, gateways report theirs with a 200, and so on. */
function wordsOf({ statusCode, data, responseBody, cause }: ProviderError, said: string): string {
  if (!statusCode || data !== undefined) return said;
  if (responseBody === undefined) return cause ? `${said}: ${messageOf(cause)}` : said;
  const start = responseBody.slice(0, 4000);
  const stated = /"(?:message|detail|error)"\s*:\s*"((?:[^"\\]|\\.)+)/.exec(start)?.[1];
  if (stated) return stated;
  return statusCode < 300 ? `${said}. If this lasts, check the model's address and API.` : start.trim() || said;
}

function isTransient(error: ProviderError): boolean {
  const { statusCode, isRetryable, name, code, cause } = error;
  if (lostBody(error) !== undefined) return true;
  if (statusCode) return statusCode >= 500 || [408, 409, 425, 429].includes(statusCode);
  const { code: causeCode }: ProviderError = Object(cause);
  return Boolean(isRetryable) || PASSING.test(name ?? '') || CONNECTION.test(String(code ?? causeCode));
}

function retryAfter({ responseHeaders: headers = {}, responseBody = '' }: ProviderError): number | undefined {
  const header = headers['retry-after'] ?? '';
  const readings = [
    Number.parseFloat(headers['retry-after-ms'] ?? ''),
    /^[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now(),
    // Gemini sends no header, and its wait stands in the body.
    Number(/"retryDelay\\?"\s*:\s*\\?"([\d.]+)s/.exec(responseBody)?.[1]) * 1000,
  ];
  // A wait of zero would ask an overloaded server again and again without a pause.
  const wait = readings.find((reading) => reading > 0);
  return wait === undefined ? undefined : Math.min(Math.ceil(wait), MAX_RETRY_AFTER_MS);
}
