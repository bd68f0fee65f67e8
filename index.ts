export { z } from 'zod';
export type { IdentityConfig, Issuer } from './auth/identity.js';
export * from './client/index.js';
export {
  type AgentDefinition,
  type ApproverEntry,
  defineAgent,
  defineConfig,
  type LimitEntry,
  type OptionalSchema,
  type ValueOf,
  type Verified,
} from './config/define.js';
export type { Digest, Notify, Placing } from './config/hooks.js';
export { type OpenAICompatibleOptions, openAICompatible } from './models/openai-compatible.js';
export type { DialectName, LanguageModel } from './models/types.js';
export type { Duration } from './protocol/duration.js';
export type {
  CallFacts,
  EventDetails,
  MandateFacts,
  Overlap,
  RequestFacts,
  RequestOutcome,
  TaskEvent,
} from './protocol/events.js';
export type { Identity } from './protocol/identity.js';
export type { Logger } from './protocol/log.js';
export type { MandateEnding } from './protocol/mandate.js';
export type { Amount } from './protocol/money.js';
export { type DecimalMark, readAmount } from './reconcile/amount.js';
export { type Column, readTable, type Table, type TableRow } from './reconcile/table.js';
export type { InputSchema, JsonSchema } from './tool-registry/input/validator.js';
export type { McpResult } from './tool-registry/mcp/result.js';
export type { HttpHeaders, McpServer, McpToolOptions } from './tool-registry/mcp/server.js';
export {
  type Accepted,
  type Ask,
  type Asked,
  type AuthError,
  type Child,
  type Delegate,
  type Empty,
  type Failed,
  type Marked,
  type MutationOutcome,
  type NotApplied,
  type Ok,
  type Outcome,
  outcome,
  type Pending,
  type RateLimited,
  type Returned,
} from './tool-registry/outcome.js';
export { localEmbedder } from './tool-registry/retrieval/local-embedder.js';
export type { Embedder } from './tool-registry/retrieval/semantic.js';
export {
  type AppliedContext,
  type Approval,
  type ArgsOf,
  type Awaitable,
  defineTool,
  type EffectKind,
  type HandlerContext,
  type Hook,
  type IdentitySource,
  type MutatingTool,
  type Policy,
  type PreviewOf,
  type ReadingTool,
  type ToolBasics,
  type ToolContext,
  type ToolDefinition,
  type ToolRecovery,
  type ToolSettlement,
  type ToolUndo,
} from './tool-registry/tool.js';
export { createWorker } from './workers/create.js';
export { type SlackOptions, slack } from './workers/slack.js';
export { type WebhookOptions, webhook } from './workers/webhook.js';
export type { Health, Worker, WorkerOptions } from './workers/worker.js';
