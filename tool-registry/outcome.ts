import type { Duration } from '../protocol/duration.js';
import type { FileRef, NewFile } from '../protocol/files.js';
import type { InputSchema } from './input/validator.js';

// A registered symbol, so that a provider's JSON can never pass for an outcome, and a second copy of the library's can.
const OUTCOME: unique symbol = Symbol.for('countersign.outcome');

export type Marked<Shape> = Shape & { readonly [OUTCOME]: true };

export type Ok<Data> = Marked<{ status: 'ok'; data: Data; files?: NewFile[] }>;
export type Accepted = Marked<{ status: 'accepted'; data: unknown }>;
export type Returned = Marked<{ status: 'returned'; message: string }>;
export type Failed = Marked<{ status: 'failed'; message: string }>;
export type RateLimited = Marked<{ status: 'rate_limited'; retryAfter?: Duration }>;
export type AuthError = Marked<{ status: 'auth_error'; message: string }>;
export type Empty = Marked<{ status: 'empty' }>;
export type Pending = Marked<{ status: 'pending'; retryAfter?: Duration }>;
export type NotApplied = Marked<{ status: 'not_applied' }>;
export type Ask = Marked<{ status: 'ask' } & Asked>;
export type Delegate = Marked<{ status: 'delegate'; children: Child[] }>;

/** An agent's task, or a call of a tool that has `direct: true`. The `id` is unique among the task's children. */
export type Child =
  | { id: string; agent: string; goal: string; input?: unknown; files?: (NewFile | FileRef)[] }
  | { id: string; tool: string; args?: unknown };

export interface Asked {
  question: string;
  /** What the answer must fit, as JSON Schema can say it. */
  answer: InputSchema;
  /** Who may answer. Default `'operator'`. */
  role?: string;
  /** Default `'3d'`. */
  expiresIn?: Duration;
}

/** What a mutating tool returns. All but `ok` and `accepted` assert that this attempt changed nothing. */
export type MutationOutcome = Ok<unknown> | Accepted | Failed | RateLimited | AuthError;
export type Outcome = MutationOutcome | Empty | Pending | Ask | Delegate | NotApplied | Returned;

const mark = <const Shape>(shape: Shape): Marked<Shape> => ({ ...shape, [OUTCOME]: true });

export const outcome = {
  /** The model reads `files` after the data, and the task's later requests list them. */
  ok: <Data = null>(data?: Data, options?: { files?: NewFile[] }): Ok<Data> =>
    mark({ status: 'ok', data: (data ?? null) as Data, ...(options?.files && { files: options.files }) }),
  /** The provider has taken the call, and settles it later. The tool's `settlement` follows it from there. */
  accepted: (data?: unknown): Accepted => mark({ status: 'accepted', data: data ?? null }),
  /** For `settlement.check`: the money has come back, or never left. A return frees the business key. */
  returned: (reason: string): Returned => mark({ status: 'returned', message: reason }),
  /** A definite refusal. The model reads the message. */
  failed: (message: string): Failed => mark({ status: 'failed', message }),
  /** The same call runs again on a durable timer. */
  rateLimited: (options?: { retryAfter?: Duration }): RateLimited =>
    mark({ status: 'rate_limited', retryAfter: options?.retryAfter }),
  /** The tool's own credentials were refused. An operator is asked. */
  authError: (message: string): AuthError => mark({ status: 'auth_error', message }),
  /** For reads: nothing was found, so other tools are offered. */
  empty: (): Empty => mark({ status: 'empty' }),
  /** For reads and `settlement.check`: the answer is not ready, so it is asked for again without the model. */
  pending: (options?: { retryAfter?: Duration }): Pending =>
    mark({ status: 'pending', retryAfter: options?.retryAfter }),
  /** For reads: a person is asked, and their signed answer is the call's result. */
  ask: (asked: Asked): Ask => mark({ ...asked, status: 'ask' }),
  /** For reads: each child becomes a task under this one's grant, and how they ended is the call's result. */
  delegate: (children: Child[]): Delegate => mark({ status: 'delegate', children }),
  /** For `recovery.lookup`: the provider has no trace of the effect. */
  notApplied: (): NotApplied => mark({ status: 'not_applied' }),
};

export function isOutcome(value: unknown): value is Outcome {
  return typeof value === 'object' && value !== null && OUTCOME in value;
}

/** The provider has the effect, settled or not. */
export function isSuccess(value: unknown): value is Ok<unknown> | Accepted {
  return isOutcome(value) && (value.status === 'ok' || value.status === 'accepted');
}
