import type { OpenRequest, Verdict } from './request.js';
import type { TaskError } from './task.js';

export type RequestFacts = Pick<
  OpenRequest,
  'id' | 'kind' | 'detail' | 'tool' | 'amount' | 'payee' | 'policy' | 'deadline' | 'batch'
>;

export type EventDetails =
  | { type: 'request.opened' | 'request.expiring'; request: RequestFacts }
  | { type: 'request.closed'; request: RequestFacts; outcome: RequestOutcome }
  | { type: 'task.failed'; error: TaskError }
  | { type: 'task.stalled'; since: string }
  | { type: 'effect.contradicted'; key: string; tool: string; businessKey: string | null };

/** `void`: the facts changed, or the question went away. */
export type RequestOutcome = Verdict | 'expired' | 'void';

/** What the `notify` hook gets, at least once. `type` is an open set, and `id` is the same on every delivery. */
export type TaskEvent = { id: string; at: string; taskId: string; tenant: string } & EventDetails;
