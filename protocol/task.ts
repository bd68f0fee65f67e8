import type { Json } from './json.js';
import type { Money } from './money.js';
import { type Keyed, keysOf } from './particulars.js';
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
  | 'edited'
  | 'cancelled';

export interface CallResult {
  status: ResultStatus;
  data?: Json;
  message?: string;
  /** The result is that of an earlier call with the same business key. Nothing ran. */
  replayed?: true;
  /** An approver changed the arguments, and this is the result of the call with these. */
  edited?: { args: Json };
  /** For a tool with `settlement`, as it stood when the call finished. */
  settlement?: Settlement;
}

/** What the bank has made of an effect that it took. */
export type Settlement = 'pending' | 'settled' | 'returned';

export type LedgerState = 'in_flight' | 'unknown' | 'applied' | 'not_applied' | 'released';

/** A mutating call, as the ledger has it. Only `applied` means that this call changed something. */
export interface Effect extends Keyed {
  key: string;
  tool: string;
  amount: Money | null;
  /** An open set: a ledger state, or why the call never reached the ledger. */
  status: LedgerState | 'proposed' | 'replayed' | Exclude<ResultStatus, 'ok' | 'empty'>;
  /** Null for a tool with no `settlement`, and until it is applied. Absent from what release 1 reported. */
  settlement?: Settlement | null;
}

export type DelayStatus = 'rate_limited' | 'pending' | 'recovering' | 'blocked' | 'model_unavailable';

/** A reason not to send yet. A held call is sent when its hold ends. */
export type Hold = 'frozen' | 'not_before' | 'limit' | 'breaker';

export interface Wait {
  /** An open set: a request's kind, the reason for a timer, a hold, a missing `worker` or workflow, or an activity's `retry`. */
  what: RequestKind | DelayStatus | 'held' | 'settlement' | 'worker' | 'lost' | 'retry';
  /** The call or step that waits. */
  label: string;
  since: string;
  requestId?: string;
  nextAttempt?: string;
  lastError?: string;
  hold?: Hold;
  /** Why it is held and what ends that, or what is amiss with its request. */
  detail?: string;
  /** When a hold ends, if that is known. */
  until?: string;
  /** The approval that it waits under. Until the call is first sent, that can still be rejected. */
  approvedAs?: string;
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
  /** An open set. A task of one call fails with its result's status. */
  code:
    | 'refused'
    | 'aborted'
    | 'revoked'
    | 'terminated'
    | 'forgotten'
    | 'model_failed'
    | 'unverified'
    | 'internal'
    | Exclude<ResultStatus, 'ok' | 'edited' | 'cancelled'>;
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
  /** Why `effects` may be behind or leave some out. An empty list then does not mean that there are none. */
  incomplete?: string;
}

/** Why a task must start nothing new. */
export type Stop = (TaskError | { code: 'cancelled'; message: string }) & {
  /** Who cancelled or revoked, in their own words. */
  by?: string;
};

export const CANCELLED: Stop = { code: 'cancelled', message: 'The task was cancelled.' };
export const TERMINATED: TaskError = { code: 'terminated', message: 'Its workflow was ended from outside.' };

export const FORGOTTEN: TaskError = {
  code: 'forgotten',
  message: 'The database went back in time, and lost the record of what this task did after that.',
};

export function hasEnded({ status }: { status: TaskState }): boolean {
  return status !== 'running' && status !== 'waiting';
}

const isDone = ({ status }: Effect): boolean => status === 'applied' || status === 'replayed';

export const isInDoubt = (status: string | null | undefined): boolean => status === 'in_flight' || status === 'unknown';

/** The calls that have finished unapplied, and whose business keys other calls of the task have not all made good. */
export function notDone(effects: Effect[]): Effect[] {
  const doneKeys = new Set(effects.filter(isDone).flatMap(keysOf));
  return effects.filter((effect) => {
    const { status, businessKey } = effect;
    if (isDone(effect) || isInDoubt(status) || status === 'proposed' || status === 'edited') return false;
    return businessKey === null || keysOf(effect).some((key) => !doneKeys.has(key));
  });
}
