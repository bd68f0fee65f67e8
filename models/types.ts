import type { FileRef } from '../protocol/files.js';
import type { Json, JsonObject } from '../protocol/json.js';

/** The form in which a provider takes tool schemas. `'plain'` sends them as they are. */
export type DialectName = 'openai' | 'anthropic' | 'vllm' | 'llama.cpp' | 'plain';

/** Any AI SDK language model. The type is structural, so it fits whichever copy of the SDK made the model. */
export interface LanguageModel {
  readonly specificationVersion: 'v3' | 'v4';
  readonly provider: string;
  readonly modelId: string;
  /** By default the dialect follows from `provider`. */
  readonly dialect?: DialectName;
  /** The AI SDK's own method. Its options are left open, so that a provider of either version fits. */
  doGenerate(options: never): PromiseLike<unknown>;
}

export interface ToolSpec {
  /** The catalog's name, which a provider may not accept as it is. */
  name: string;
  description: string;
  /** Plain JSON Schema, with identity fields already hidden. Pass the same object each time: it is a cache key. */
  schema: Record<string, unknown>;
}

export interface ModelFile extends FileRef {
  /** An estimate. */
  tokens: number;
}

export interface PastTurn {
  /** A `Reply.content`, verbatim. */
  content: Json;
  /** One for each of the reply's calls, in the same order. */
  results: { text: string; isError: boolean }[];
  /** The files that the turn's calls returned. */
  files?: ModelFile[];
  /** A user message after the results. */
  note?: string;
}

export interface ModelRequest {
  instructions: string;
  /** The first user message. The message changes when old turns are compacted. */
  opening: string;
  /** The files that the task began with. */
  files?: ModelFile[];
  turns: PastTurn[];
  /** The bytes of each file of the opening and the turns, by its hash. */
  contents?: Map<string, Uint8Array>;
  tools: ToolSpec[];
  /** The final constrained step: one tool, forced where the provider allows. */
  force?: boolean;
  maxOutputTokens?: number;
  providerOptions?: Record<string, JsonObject>;
  signal: AbortSignal;
}

export type ProposedCall = {
  /** The catalog's name, or the model's own text if it maps to none. */
  tool: string;
  rawArguments: string;
} & ({ args: Json } | { problem: string });

export interface Tokens {
  inputTokens: number;
  outputTokens: number;
  /** The part of the input that the provider read from its cache. */
  cachedTokens: number;
}

export interface Reply {
  kind: 'reply';
  /** Opaque to the caller, who hands it back as `PastTurn.content`. */
  content: Json;
  /** Without the model's thinking. */
  text: string;
  /** The text holds a call that the server did not pass on as one. */
  strayCall: boolean;
  calls: ProposedCall[];
  ending: 'done' | 'cut_off' | 'refused';
  usage: Tokens;
  /** For the log. */
  warning?: string;
}

export interface Fault {
  kind: 'fault';
  /** `'auth'` is a bad key or an empty quota. `'permanent'` is any other refusal, which waiting will not mend. */
  fault: 'transient' | 'auth' | 'context_overflow' | 'permanent';
  /** One line, with no secret. */
  message: string;
  retryAfterMs?: number;
  /** What the request cost, if the provider worked on it. */
  usage?: Tokens;
}
