import type { LanguageModelV3GenerateResult, LanguageModelV3Prompt } from '@ai-sdk/provider';
import { withoutBytes } from './files.js';
import type { Tokens } from './types.js';

const CHARS_PER_TOKEN = 4;

/** Without an estimate, a server that reports no usage would never exhaust a budget. */
function count(reported: number | undefined, content: unknown, fileTokens = 0): number {
  const isSound = reported !== undefined && reported > 0 && reported < 2 ** 31;
  return Math.ceil(isSound ? reported : JSON.stringify(content, withoutBytes).length / CHARS_PER_TOKEN + fileTokens);
}

export function tokensOf({ usage, content }: LanguageModelV3GenerateResult, sent: unknown, fileTokens = 0): Tokens {
  const inputTokens = count(usage?.inputTokens?.total, sent, fileTokens);
  const cachedTokens = Math.min(Math.max(Math.ceil(usage?.inputTokens?.cacheRead || 0), 0), inputTokens);
  return { inputTokens, outputTokens: count(usage?.outputTokens?.total, content), cachedTokens };
}

/** A body that could not be read as a reply may still say what it cost. */
export function tokensLost(body: string, sent: unknown, fileTokens = 0): Tokens {
  const stated = (names: string): number => Number(new RegExp(`"(?:${names})_tokens":\\s*(\\d+)`).exec(body)?.[1]);
  const inputTokens = count(stated('prompt|input'), sent, fileTokens);
  const outputTokens = count(stated('completion|output'), body);
  return { inputTokens, outputTokens, cachedTokens: 0 };
}

/** No server has a context so small that a prompt with fewer words would be cut. */
const FEWEST_WORDS_CUT = 1000;
const TOKENS_PER_WORD_AT_LEAST = 0.9;

/** Ollama drops what does not fit its context and answers as usual. The only trace is its count of input tokens. */
export function truncationWarning(
  { usage }: LanguageModelV3GenerateResult,
  prompt: LanguageModelV3Prompt,
): string | undefined {
  const read = usage?.inputTokens?.total;
  if (!read) return undefined;
  // Templates differ in how they show tools, and whether they show earlier thinking, so neither is counted.
  const texts = prompt.flatMap((message) => {
    if (message.role === 'system') return message.content;
    if (message.role === 'assistant') return [];
    return message.content.map((part) =>
      'text' in part ? part.text : 'output' in part && 'value' in part.output ? part.output.value : '',
    );
  });
  const words = texts.join(' ').match(/[\p{L}\p{M}]+|\d{1,3}/gu)?.length ?? 0;
  if (words < FEWEST_WORDS_CUT || read >= words * TOKENS_PER_WORD_AT_LEAST) return undefined;
  return `The model's server read ${read} tokens of a prompt of ${words} words, so it has probably cut the prompt. Raise its context length, or lower the agent's contextTokens.`;
}
