import { messageOf } from '../protocol/errors.js';
import { excerpt } from '../protocol/text.js';
import type { Fault } from './types.js';

/** The fields of the AI SDK's errors. They are read by shape, because a provider may bring its own copy of the SDK. */
interface ProviderError {
  name?: string;
  code?: unknown;
  statusCode?: number;
  isRetryable?: boolean;
  responseBody?: string;
  responseHeaders?: Record<string, string>;
  cause?: unknown;
}

const EMPTY_QUOTA = /insufficient_quota|credit balance is too low|reached your specified .{0,20}usage limits/i;
const BAD_KEY = /invalid_api_key|API_KEY_INVALID|API key not valid|valid API key/i;
const OVERFLOW =
  /context_length_exceeded|exceed_context_size|maximum context length|exceeds? (the )?(available )?context|prompt is too long|input token count.{0,40}exceeds|request too large/i;
const PASSING = /^(AbortError|TimeoutError|AI_(InvalidResponseData|EmptyResponseBody|JSONParse)Error)$/;
const CONNECTION = /^(ECONN|ETIMEDOUT|EPIPE|EAI_AGAIN|ENOTFOUND|E(HOST|NET)UNREACH|UND_ERR_)/;
const SECRET =
  /\bBearer\s+\S+|\b(?:sk|pk|gsk|xai|hf)[-_][\w*.-]{4,}|(?<=\/\/)[^\s/@]+(?=@)|(?<=[?&][\w-]{1,30}=)[^\s&]+|\b(?=[\w-]*\d)(?=[\w-]*[a-z0-9]{16})[\w-]{24,}/gi;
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

  // The provider's own words are left out of these two, because they often quote the key.
  if (status === 402 || EMPTY_QUOTA.test(text)) return fault('auth', 'the quota is used up. Add credit, then retry.');
  if (status === 401 || error.name === 'AI_LoadAPIKeyError' || (status === 400 && BAD_KEY.test(text))) {
    return fault('auth', 'the API key is missing or was refused. Give the workers a valid key, then retry.');
  }
  const cause = (status && status < 300 ? unreadable(said, text) : said).replace(SECRET, '[redacted]');
  if (status === 403) return fault('auth', cause);
  if (status === 413 || OVERFLOW.test(text)) return fault('context_overflow', cause);
  if (!signal.aborted && !isTransient(error)) return fault('permanent', cause);
  const retryAfterMs = retryAfter(error.responseHeaders ?? {});
  return { ...fault('transient', cause), ...(retryAfterMs === undefined ? {} : { retryAfterMs }) };
}

/** Gateways report errors with a 200, and so does a web page at a mistyped address. */
function unreadable(said: string, body: string): string {
  return /"message"\s*:\s*"([^"]+)/.exec(body)?.[1] ?? `${said}. If this lasts, check the model's address and API.`;
}

function isTransient({ statusCode, isRetryable, name, code, cause }: ProviderError): boolean {
  // A failure with a 2xx status is a body that broke off or could not be read.
  if (statusCode) return statusCode < 300 || statusCode >= 500 || [408, 409, 425, 429].includes(statusCode);
  const { code: causeCode }: ProviderError = Object(cause);
  return Boolean(isRetryable) || PASSING.test(name ?? '') || CONNECTION.test(String(code ?? causeCode));
}

function retryAfter(headers: Record<string, string>): number | undefined {
  const header = headers['retry-after'] ?? '';
  const readings = [
    Number.parseFloat(headers['retry-after-ms'] ?? ''),
    /^[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now(),
  ];
  // A wait of zero would ask an overloaded server again and again without a pause.
  const wait = readings.find((reading) => reading > 0);
  return wait === undefined ? undefined : Math.min(Math.ceil(wait), MAX_RETRY_AFTER_MS);
}
