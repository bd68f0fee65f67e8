import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import type { LanguageModelV3CallOptions } from '@ai-sdk/provider';
import { CountersignError } from '../protocol/errors.js';
import { DIALECT_NAMES } from './dialects.js';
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

/** A model on any server that speaks OpenAI's Chat Completions API. */
export function openAICompatible(options: OpenAICompatibleOptions): LanguageModel {
  const { baseURL, model, headers, dialect = 'openai' } = options;
  const apiKey = options.apiKey?.trim();
  const problem = problemWith({ ...options, apiKey, dialect });
  if (problem) throw new CountersignError('invalid_config', `openAICompatible: ${problem}`);

  const chat = createOpenAICompatible({ name: 'openaiCompatible', baseURL, apiKey, headers }).chatModel(model);
  const secrets = [apiKey ?? '', ...Object.values(headers ?? {})].filter(({ length }) => length >= MIN_SECRET_CHARS);
  return {
    specificationVersion: chat.specificationVersion,
    provider: chat.provider,
    modelId: model,
    dialect,
    async doGenerate(call: LanguageModelV3CallOptions): Promise<unknown> {
      try {
        return await chat.doGenerate(call);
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

function withoutSecrets(error: unknown, secrets: string[]): unknown {
  for (const secret of secrets) {
    if (error instanceof Error && error.message.includes(secret)) {
      error.message = error.message.replaceAll(secret, '[redacted]');
    }
  }
  return error;
}
