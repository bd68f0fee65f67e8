import type { Json } from './json.js';
import type { Money } from './money.js';
import type { RequestKind } from './request.js';

/** What the model can be told about a call. Every call gets exactly one. */
export type ResultStatus =
  | 'ok'
  | 'empty'
  | 'failed'
  | 'invalid_args'
  | 'not_offered'
  | 'forbidden'
  | 'conflict'
  | 'rejected'
  | 'expired'
  | 'limit_exceeded'
  | 'loop_detected'
  | 'cancelled';

export interface CallResult {
  status: ResultStatus;
  data?: Json;
  message?: string;
  /** The result is that of an earlier call with the same business key. Nothing ran. */
  replayed?: true;
}

export type LedgerState = 'in_flight' | 'unknown' | 'applied' | 'not_applied' | 'released';

/** A mutating call, as the ledger has it. Only `applied` means that this call changed something. */
export interface Effect {
  key: string;
  tool: string;
  businessKey: string | null;
  amount: Money | null;
  /** An open set: a ledger state, or why the call never reached the ledger. */
  status: LedgerState | 'proposed' | 'replayed' | Exclude<ResultStatus, 'ok' | 'empty'>;
}

export type DelayStatus = 'rate_limited' | 'pending' | 'recovering' | 'blocked' | 'model_unavailable';

export interface Wait {
  /** An open set: a request's kind, the reason for a timer, a missing `worker`, or an activity's `retry`. */
  what: RequestKind | DelayStatus | 'worker' | 'retry';
  /** The call or step that waits. */
  label: string;
  since: string;
  requestId?: string;
  nextAttempt?: string;
  lastError?: string;
}

export interface Usage {
  steps: number;
  tokens: number;
  /** These three are absent until the model has answered, and leave out the turns that release 1 took. */
  inputTokens?: number;
  outputTokens?: number;
  /** The part of `inputTokens` that the provider read from its cache. */
  cachedTokens?: number;
  /** Time in the model and in tools. Waiting for people and polling do not count. */
  workingMs: number;
}

export const NO_USAGE: Usage = { steps: 0, tokens: 0, workingMs: 0 };

export interface TaskError {
  /** An open set. */
  code: 'refused' | 'conflict' | 'aborted' | 'revoked' | 'terminated' | 'model_failed' | 'internal';
  message: string;
}

export type TaskState = 'running' | 'waiting' | 'completed' | 'failed' | 'cancelled';

export interface TaskStatus<Output = Json> {
  taskId: string;
  /** An open set. `completed` does not mean paid: `effects` says what happened. */
  status: TaskState;
  effects: Effect[];
  usage: Usage;
  output?: Output;
  error?: TaskError;
  waitingFor?: Wait[];
}

/** Why a task must start nothing new. */
export type Stop = TaskError | { code: 'cancelled'; message: string };

export const CANCELLED: Stop = { code: 'cancelled', message: 'The task was cancelled.' };
export const TERMINATED: TaskError = { code: 'terminated', message: 'Its workflow was ended from outside.' };

export function hasEnded({ status }: { status: TaskState }): boolean {
  return status !== 'running' && status !== 'waiting';
}
