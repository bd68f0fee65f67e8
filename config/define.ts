import type { z } from 'zod';
import type { IdentityConfig } from '../auth/identity.js';
import type { LanguageModel } from '../models/types.js';
import type { Duration } from '../protocol/duration.js';
import type { JsonObject } from '../protocol/json.js';
import type { Effect } from '../protocol/task.js';
import type { McpServer } from '../tool-registry/mcp/source.js';
import type { Embedder } from '../tool-registry/retrieval/retriever.js';
import type { Policy, ToolDefinition } from '../tool-registry/tool.js';
import type { Digest, Notify } from './hooks.js';

export type OptionalSchema = z.ZodType | undefined;
export type ValueOf<Schema> = [Schema] extends [z.ZodType] ? z.output<Schema> : unknown;
export type Verified = string | undefined;

export interface AgentDefinition<
  Name extends string = string,
  Input extends OptionalSchema = OptionalSchema,
  Output extends OptionalSchema = OptionalSchema,
> {
  name: Name;
  instructions: string;
  model: LanguageModel;
  /** Names, or globs with `*`. Default: every tool. */
  tools?: string[];
  /** Offered on every turn. */
  pinned?: string[];
  /** Tools a turn, built-in ones included: 2 to 5. Default 5. */
  maxTools?: number;
  /** When a budget is spent, an operator is asked for as much again. Default: 50 steps, 1,000,000 tokens and `'1h'`. */
  budget?: { steps?: number; tokens?: number; time?: Duration };
  /** How often one call may be made without progress before an operator is asked. Default 2. */
  maxRepeats?: number;
  /** Older turns are compacted beyond about this many tokens. Default 100,000. */
  contextTokens?: number;
  /** The types of PDF and image that the model can read, for a server that would drop the others unsaid. Default: all. */
  fileTypes?: string[];
  maxOutputTokens?: number;
  /** Passed to the AI SDK provider, such as `{ anthropic: { thinking } }`. */
  providerOptions?: Record<string, JsonObject>;
  input?: Input;
  output?: Output;
  /** Judges a task when its model has answered. A message fails it with the code `unverified`. */
  verify?(task: { input: ValueOf<Input>; output: ValueOf<Output>; effects: Effect[] }): Verified | Promise<Verified>;
  /** Undoes the effects of a task that is unverified, is aborted, or whose model fails. */
  onFailure?: 'undo';
}

export interface ApproverEntry {
  /** The `sub` of this person's identity tokens, so that they cannot sign what they asked for. */
  subject: string;
  name?: string;
  /** In SPKI PEM form. Ed25519, unless it is a passkey's. */
  publicKey: string;
  /** For a passkey, as the inbox prints it: the credential's ID, and the origin on which alone it signs. */
  passkey?: { id: string; origin: string };
  roles: string[];
  /** `'*'` stands for every tenant. */
  tenants: string[];
  /** For a deputy: only signatures that are judged from then count. A day stands for its start, in UTC. */
  from?: string;
  /** For a deputy: only signatures that are judged before then count. What the deputy has signed stays signed. */
  until?: string;
}

/** A cap on the money that each tenant moves in a rolling window. */
export interface LimitEntry {
  currency: string;
  max: string;
  per: Duration;
  /** Names or globs. Default: every tool with an `amount`. */
  tools?: string[];
  /** Each payee has the whole limit, and a call with no payee is refused. */
  by?: 'payee';
  /**
   * The limit applies only to these tenants, in place of the general limit with the same `currency`, `per`, `tools` and
   * `by`.
   */
  tenants?: string[];
  /** A call that does not fit is refused, held until it does, or needs these signers too. Default `'refuse'`. */
  whenExceeded?: 'refuse' | 'wait' | Policy | Policy[];
}

export interface Config<Agents extends readonly AgentDefinition[] = readonly AgentDefinition[]> {
  tools?: ToolDefinition[];
  mcp?: McpServer[];
  agents: Agents;
  /** Who issues callers' tokens. Only `dev` runs without an issuer. */
  identity?: IdentityConfig;
  approvers?: ApproverEntry[];
  /** Where the approvers' page is served, such as `https://inbox.example.com`. The door admits no other page. */
  inbox?: { origin: string };
  limits?: LimitEntry[];
  /** With `learn`, each tenant's successful calls improve its later searches. */
  retrieval?: { embedder?: Embedder; learn?: boolean };
  /** Caps a tool queue's calls a second, across all of its workers. */
  queues?: Record<string, { perSecond: number }>;
  /** Who is told of events: a function, `webhook(…)`, `slack(…)`, or a list of them. */
  notify?: Notify | Digest | (Notify | Digest)[];
  /** How long a task with no open request may make no progress before `notify` hears of it. Default `'15m'`. */
  stalledAfter?: Duration;
}

/** Declares an agent. Its name and schemas type `verify`, and the client's `start` and `result`. */
export function defineAgent<
  const Name extends string,
  Input extends OptionalSchema = undefined,
  Output extends OptionalSchema = undefined,
>(agent: AgentDefinition<Name, Input, Output>): AgentDefinition<Name, NoInfer<Input>, NoInfer<Output>> {
  return agent;
}

/** The config is checked when a worker starts, so importing it for its types needs no secrets. */
export function defineConfig<const Agents extends readonly AgentDefinition[] = []>(
  config: Omit<Config, 'agents'> & { agents?: Agents },
): Config<Agents> {
  return { ...config, agents: (config.agents ?? []) as Agents };
}
