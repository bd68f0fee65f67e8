// The words for how a task, a call, an effect and a request can stand. `shapes.ts` is built from them, and `task.ts`
// and `request.ts` from both.

export type TaskState = 'running' | 'waiting' | 'completed' | 'failed' | 'cancelled';

/** An open set. A task of one call fails with its result's status. */
export type TaskErrorCode =
  | 'refused'
  | 'aborted'
  | 'revoked'
  | 'terminated'
  | 'forgotten'
  | 'model_failed'
  | 'unverified'
  | 'internal'
  | Exclude<ResultStatus, 'ok' | 'edited' | 'cancelled'>;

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
  | 'edited'
  | 'cancelled';

export type LedgerState = 'in_flight' | 'unknown' | 'applied' | 'not_applied' | 'released';

/** What the bank has made of an effect that it took. */
export type Settlement = 'pending' | 'settled' | 'returned';

export type DelayStatus = 'rate_limited' | 'pending' | 'recovering' | 'blocked' | 'model_unavailable';

/** A reason not to send yet. A held call is sent when its hold ends. */
export type Hold = 'frozen' | 'not_before' | 'limit' | 'breaker';

export const REQUEST_KINDS = [
  'approval',
  'unknown_outcome',
  'release',
  'question',
  'loop',
  'auth_error',
  'budget',
  'mandate',
] as const;

/** An open set: later releases may add kinds. */
export type RequestKind = (typeof REQUEST_KINDS)[number];

export const VERDICTS = ['approve', 'reject', 'applied', 'not_applied', 'retry', 'abort', 'answer', 'edit'] as const;

export type Verdict = (typeof VERDICTS)[number];
