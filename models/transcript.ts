import { createHash } from 'node:crypto';
import type {
  LanguageModelV3FunctionTool,
  LanguageModelV3Message,
  LanguageModelV3Prompt,
  LanguageModelV3ToolResultPart,
} from '@ai-sdk/provider';
import type { JsonObject } from '../protocol/json.js';
import { dialectNameOf } from './dialects.js';
import { fileParts, withoutBytes } from './files.js';
import { OWN_ID, PORTABLE_ID, uniqueCallIds, wireName } from './names.js';
import type { LanguageModel, ModelRequest, PastTurn } from './types.js';

type Metadata = Record<string, JsonObject>;

/** `metadata` and `input` are JSON text, so that their keys keep their order in any store. */
export type StoredPart = { metadata?: string } & (
  | { type: 'text' | 'reasoning'; text: string }
  | { type: 'call'; id: string; tool: string; input: string }
);

/** What `Reply.content` holds. Tasks outlive releases, so a change must still read the old form. */
export type StoredReply = {
  author: string;
  /** The fingerprint of everything that preceded the reply, for a model that binds its thinking to that. */
  prefix?: string;
  parts: StoredPart[];
  /** Fields of a Chat Completions message that its server must get back as they were, as JSON text. */
  echo?: string;
};

/** Where `openAICompatible` puts a reply's `echo` among its provider metadata. */
export const ECHO = 'countersignEcho';

type AssistantPart = Extract<LanguageModelV3Message, { role: 'assistant' }>['content'][number];

export const authorOf = (model: LanguageModel): string => `${model.provider} ${model.modelId}`;

const storedReply = (turn: PastTurn): StoredReply => turn.content as StoredReply;

/** Providers refuse blank text and lone surrogates. */
const sendable = (text: string, ifBlank: string): string => (text.trim() ? text.toWellFormed() : ifBlank);

const userMessage = (text: string, files: ReturnType<typeof fileParts> = []): LanguageModelV3Message => ({
  role: 'user',
  content: [{ type: 'text', text: sendable(text, 'Continue.') }, ...files],
});

export function toolsCalledIn(turns: PastTurn[]): string[] {
  return turns.flatMap((turn) => storedReply(turn).parts.flatMap((part) => (part.type === 'call' ? [part.tool] : [])));
}

/** The same request always gives the same bytes, and a further turn only appends, so prompt caches stay warm. */
export function buildPrompt(
  model: LanguageModel,
  request: ModelRequest,
  tools: LanguageModelV3FunctionTool[],
): { prompt: LanguageModelV3Prompt; prefix: string | undefined } {
  const bindsThinking = dialectNameOf(model) === 'anthropic' || model.modelId.includes('claude');
  const hash = bindsThinking ? createHash('sha256').update(JSON.stringify(tools)) : undefined;
  const fingerprint = (): string | undefined => hash?.copy().digest('base64url');
  const prompt: LanguageModelV3Prompt = [];
  const append = (message: LanguageModelV3Message): void => {
    prompt.push(message);
    hash?.update(JSON.stringify(message, message.role === 'user' ? withoutBytes : undefined));
  };
  const callId = uniqueCallIds();
  // Anthropic checks the form of an ID, whatever a gateway before it has made up.
  const ownId = dialectNameOf(model) === 'anthropic' ? PORTABLE_ID : OWN_ID;

  if (request.instructions.trim()) append({ role: 'system', content: request.instructions.toWellFormed() });
  append(userMessage(request.opening, fileParts(model, request, request.files)));
  for (const turn of request.turns) {
    const { author, prefix, parts, echo } = storedReply(turn);
    const isOwn = author === authorOf(model);
    const keepsThinking = isOwn && prefix === fingerprint();
    const content = parts
      .filter((part) => part.type !== 'reasoning' || keepsThinking)
      .map((part) =>
        assistantPart(part, isOwn ? part.metadata : undefined, (id) => callId(id, isOwn ? ownId : PORTABLE_ID)),
      );
    const isSilent = content.every((part) => part.type === 'reasoning');
    const echoed = echo && keepsThinking && { providerOptions: { openaiCompatible: JSON.parse(echo) } };
    append({ role: 'assistant', content: isSilent ? [{ type: 'text', text: '(no reply)' }] : content, ...echoed });
    const results = resultsOf(turn, content);
    if (results.length > 0) append({ role: 'tool', content: results });
    // Files go in a message of their own and not inside the results, where Chat Completions takes only text.
    if (turn.files?.length) append({ role: 'user', content: fileParts(model, request, turn.files) });
    // A prompt that ended with the model's own words would ask it to extend them.
    if (turn.note || results.length === 0) append(userMessage(turn.note ?? ''));
  }
  return { prompt, prefix: fingerprint() };
}

function assistantPart(part: StoredPart, metadata: string | undefined, callId: (id: string) => string): AssistantPart {
  const options = metadata ? { providerOptions: returnable(JSON.parse(metadata)) } : {};
  if (part.type !== 'call') return { type: part.type, text: part.text, ...options };
  const input: unknown = JSON.parse(part.input);
  return { type: 'tool-call', toolCallId: callId(part.id), toolName: wireName(part.tool), input, ...options };
}

/** The OpenAI-compatible package files Gemini's signature under its own name, yet reads it only under `google`. */
function returnable(metadata: Metadata): Metadata {
  const { openaiCompatible, ...others } = metadata;
  const thoughtSignature = Object.values(metadata).find((entry) => entry.thoughtSignature)?.thoughtSignature;
  return thoughtSignature ? { google: { thoughtSignature }, ...others } : metadata;
}

function resultsOf(turn: PastTurn, content: AssistantPart[]): LanguageModelV3ToolResultPart[] {
  const calls = content.filter((part) => part.type === 'tool-call');
  return calls.map(({ toolCallId, toolName }, index) => {
    const result = turn.results[index];
    if (!result) throw new Error(`An earlier call of ${toolName} has no result.`);
    const value = sendable(result.text, '(empty)');
    return {
      type: 'tool-result',
      toolCallId,
      toolName,
      output: { type: result.isError ? 'error-text' : 'text', value },
    };
  });
}
