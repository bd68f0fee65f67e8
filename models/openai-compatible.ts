import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import type { JSONObject, LanguageModelV3CallOptions, LanguageModelV3GenerateResult } from '@ai-sdk/provider';
import { parse, stringify } from 'lossless-json';
import { bounded } from '../protocol/bounded.js';
import { CountersignError, redact } from '../protocol/errors.js';
import type { Json, JsonObject } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { listOf, objectOf } from '../protocol/schema.js';
import { DIALECT_NAMES } from './dialects.js';
import { ECHO } from './transcript.js';
import type { DialectName, LanguageModel } from './types.js';

export interface OpenAICompatibleOptions {
  /** Such as `http://127.0.0.1:8080/v1`. */
  baseURL: string;
  model: string;
  apiKey?: string;
  /** The form in which the server takes tool schemas. Default `'openai'`. */
  dialect?: DialectName;
  headers?: Record<string, string>;
}

/** A shorter value is a placeholder, and blanking it would garble every message. */
const MIN_SECRET_CHARS = 6;

/** Where servers put thinking and its signatures. Each server wants its own field back, and some refuse any other. */
const ECHOED = ['reasoning', 'reasoning_content', 'reasoning_details', 'thinking_blocks', 'extra_content'];

/** A model on any server that speaks OpenAI's Chat Completions API. */
export function openAICompatible(options: OpenAICompatibleOptions): LanguageModel {
  const { baseURL, model, headers, dialect = 'openai' } = options;
  const apiKey = options.apiKey?.trim();
  const problem = problemWith({ ...options, apiKey, dialect });
  if (problem) throw new CountersignError('invalid_config', `openAICompatible: ${problem}`);

  const chat = createOpenAICompatible({
    name: 'openaiCompatible',
    baseURL,
    apiKey,
    headers,
    fetch: fetchWithTextArguments,
  }).chatModel(model);
  const secrets = [apiKey ?? '', ...Object.values(headers ?? {})].filter(({ length }) => length >= MIN_SECRET_CHARS);
  return {
    specificationVersion: chat.specificationVersion,
    provider: chat.provider,
    modelId: model,
    dialect,
    async doGenerate(call: LanguageModelV3CallOptions): Promise<unknown> {
      try {
        return withEcho(withOwnEnding(withOwnCounts(await chat.doGenerate(call))));
      } catch (error) {
        throw withoutSecrets(error, secrets);
      }
    },
  };
}

function problemWith({ baseURL, model, apiKey, dialect }: OpenAICompatibleOptions): string | undefined {
  if (!URL.canParse(baseURL) || !/^https?:/i.test(baseURL)) {
    return 'baseURL must be a URL such as http://127.0.0.1:8080/v1.';
  }
  if (/\/chat\/completions\/?$/.test(baseURL)) return 'baseURL must end before /chat/completions.';
  if (typeof model !== 'string' || !model) return "model must be the model's name on that server.";
  if (apiKey && /[^ -~]/.test(apiKey)) return 'apiKey holds a character that no key has. Copy it again.';
  if (!DIALECT_NAMES.includes(String(dialect))) return `dialect must be one of ${DIALECT_NAMES.join(', ')}.`;
  return undefined;
}

const choiceIn = (body: unknown): JsonObject => objectOf(listOf(objectOf(body as Json).choices)[0]);
const messageIn = (body: unknown): JsonObject => objectOf(choiceIn(body).message);

/** The package refuses a whole reply whose arguments are an object. Numbers keep every digit on their way to text. */
async function fetchWithTextArguments(...request: Parameters<typeof fetch>): Promise<Response> {
  const response = bounded(await fetch(...request), limits.replyBytes);
  if (!response.ok) return response;
  try {
    const body = parse(await response.clone().text());
    const calls = listOf(messageIn(body).tool_calls).map((call) => objectOf(objectOf(call).function));
    const odd = calls.filter((call) => typeof call.arguments !== 'string');
    if (odd.length === 0) return response;
    for (const call of odd) call.arguments = stringify(call.arguments ?? {}) ?? '';
    return new Response(stringify(body), response);
  } catch {
    // The package meets the same fault, and reports it with the status and the body.
    return response;
  }
}

/** A gateway may say `stop`, and put the provider's own reason or its error beside that. */
function withOwnEnding(result: LanguageModelV3GenerateResult): LanguageModelV3GenerateResult {
  const { error, native_finish_reason: native } = choiceIn(result.response?.body);
  if (error) return { ...result, finishReason: { unified: 'error', raw: 'error' } };
  const { unified, raw } = result.finishReason;
  if (typeof native !== 'string' || (unified === 'other' && raw)) return result;
  return { ...result, finishReason: { unified, raw: native } };
}

/** Some servers count thinking only in the total, and some have a name of their own for cached tokens. */
function withOwnCounts(result: LanguageModelV3GenerateResult): LanguageModelV3GenerateResult {
  const { inputTokens: input, outputTokens: output } = result.usage;
  const stated = objectOf(objectOf(result.response?.body as Json).usage);
  const cacheRead = input.cacheRead || Number(stated.prompt_cache_hit_tokens ?? stated.cached_tokens ?? 0);
  const beyondInput = input.total ? Number(stated.total_tokens) - input.total : 0;
  const total = Math.max(output.total ?? 0, beyondInput || 0);
  return { ...result, usage: { inputTokens: { ...input, cacheRead }, outputTokens: { ...output, total } } };
}

/** The package would drop most of these fields, and send any thinking back as `reasoning_content`. */
function withEcho(result: LanguageModelV3GenerateResult): LanguageModelV3GenerateResult {
  const fields = Object.entries(messageIn(result.response?.body));
  const echo: JSONObject = Object.fromEntries(
    fields.filter(([name, value]) => ECHOED.includes(name) && value !== null),
  );
  if (Object.keys(echo).length === 0) return result;
  const content = result.content.filter(({ type }) => type !== 'reasoning');
  return { ...result, content, providerMetadata: { ...result.providerMetadata, [ECHO]: echo } };
}

function withoutSecrets(error: unknown, secrets: string[]): unknown {
  if (!(error instanceof Error) || error instanceof DOMException) return error;
  if ('responseBody' in error && typeof error.responseBody === 'string') {
    error.responseBody = redact(error.responseBody, secrets);
  }
  return Object.assign(error, { message: redact(error.message, secrets) });
}
