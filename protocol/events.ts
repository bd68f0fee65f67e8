import type { z } from 'zod';
import type { MandateEnding } from './mandate.js';
import type { Money } from './money.js';
import type { Keyed } from './particulars.js';
import type { OpenRequest, Verdict } from './request.js';
import type * as shapes from './shapes.js';
import type { Hold, ResultStatus, TaskError } from './task.js';

export type RequestFacts = Pick<
  OpenRequest,
  'id' | 'kind' | 'detail' | 'tool' | 'amount' | 'payee' | 'account' | 'policy' | 'deadline' | 'batch' | 'warnings'
>;

export interface CallFacts extends Keyed {
  key: string;
  tool: string;
  amount: Money | null;
  payee: string | null;
}

/** For a conflict that involves a list: all of the call's business keys, by whether another effect has paid them. */
export interface Overlap {
  unpaidKeys: string[];
  paidKeys: string[];
}

export interface MandateFacts {
  id: string;
  tool: string;
  until: string;
}

export type BatchTally = z.infer<typeof shapes.batchTally>;

export type EventDetails =
  /** With `batched`, a `batch.ready` will follow, so whoever tells people can wait for that. */
  | { type: 'request.opened' | 'request.expiring'; request: RequestFacts; batched?: true }
  | ({ type: 'batch.ready' | 'batch.finished' } & BatchTally)
  | { type: 'request.closed'; request: RequestFacts; outcome: RequestOutcome }
  | { type: 'request.unanswerable'; request: RequestFacts; reason: string }
  | { type: 'task.completed' }
  | { type: 'task.lost' }
  | { type: 'task.failed'; error: TaskError }
  | { type: 'task.stalled'; since: string }
  | { type: 'schedule.refused'; schedule: string; scheduledAt: string; reason: string }
  /** `madeLater` is set on a call that was refused on sight: whether a later call of its tool succeeded in the task. */
  | ({
      type: 'effect.not_done';
      status: ResultStatus;
      reason: string;
      approved: boolean;
      madeLater?: boolean;
    } & Partial<Overlap> &
      CallFacts)
  | ({ type: 'effect.held'; hold: Hold; reason: string; until?: string } & CallFacts)
  /** `taskId` is the mandate's ID too. */
  | { type: 'mandate.expiring'; mandate: MandateFacts }
  | ({ type: 'mandate.ended'; mandate: MandateFacts } & MandateEnding)
  | { type: 'freeze.set' | 'freeze.lifted'; freeze: { id: string; tool: string | null; reason: string }; by: string }
  | ({ type: 'effect.settled' } & CallFacts)
  | ({ type: 'effect.returned' | 'effect.overdue'; reason: string } & CallFacts)
  | ({ type: 'effect.undone'; undoTaskId: string } & CallFacts)
  /** `left` has the task's effects that are still applied, and all that its children have paid or may have paid. */
  | { type: 'undo.completed'; left: CallFacts[] }
  | { type: 'undo.stopped'; left: CallFacts[]; reason: string }
  /** `effect.conflicting`: it waits behind a signed call for the same business key, and differs from that call. */
  | ({ type: 'effect.contradicted' | 'effect.conflicting'; reason: string } & CallFacts);

/** `void`: the facts changed, or the question went away. */
export type RequestOutcome = Verdict | 'expired' | 'void';

/**
 * What the `notify` hook gets, at least once. `type` is an open set, and `id` is the same on every delivery.
 * An event about a batch, a freeze or a schedule has an empty `taskId`. A freeze of all tenants has the tenant `*`.
 */
export type TaskEvent = {
  id: string;
  at: string;
  taskId: string;
  tenant: string;
  batch: string | null;
  /** Null unless the event is about a payment: its call, a request for it, or the task of a direct call. */
  amount: Money | null;
  payee: string | null;
} & EventDetails;

/** Whether an event of each type can need a person. */
const ALARMS: Record<TaskEvent['type'], boolean> = {
  'request.opened': true,
  'request.expiring': true,
  'request.closed': false,
  'request.unanswerable': true,
  // Each request of the batch has an event of its own.
  'batch.ready': false,
  'batch.finished': true,
  'task.completed': false,
  'task.failed': true,
  'task.stalled': true,
  'task.lost': true,
  'schedule.refused': true,
  'effect.not_done': true,
  'effect.conflicting': true,
  'effect.held': true,
  'effect.settled': false,
  'effect.returned': true,
  'effect.overdue': true,
  'effect.undone': false,
  'effect.contradicted': true,
  'undo.completed': false,
  'undo.stopped': true,
  'mandate.expiring': true,
  'mandate.ended': true,
  'freeze.set': true,
  'freeze.lifted': false,
};

export const EVENT_TYPES = Object.keys(ALARMS) as TaskEvent['type'][];

export function needsPerson(event: TaskEvent): boolean {
  if (event.type === 'batch.finished') return event.counts.refused > 0;
  return event.type === 'effect.held' ? event.hold !== 'not_before' : ALARMS[event.type];
}
