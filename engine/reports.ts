// How the rows stand after a step of the engine. `activities/references.ts` decides how much of it Temporal gets.

import type { CallRef } from '../protocol/messages.js';
import type { RequestBody } from '../protocol/request.js';
import type { Kind } from '../protocol/request-kinds.js';
import type { Effect, Pause, ResultStatus, TaskStatus } from '../protocol/task.js';

export type Delay = Pause & {
  retryAfterMs: number;
  /** The call is to be dispatched again at once, on this task queue. */
  queue?: string;
};

/** A request is open. */
export interface Asked {
  status: Kind['status'];
  request: RequestBody;
  /** What is amiss with the request under today's approvers, if anything is. */
  notice?: string;
  /** When to look again even if nobody has signed, such as at the request's deadline. */
  recheckAfterMs?: number;
}

/** The task must start nothing new. */
interface Stopped {
  status: 'stopped';
}

export interface Ended {
  status: 'ended';
  result: TaskStatus;
}

interface Finished {
  status: ResultStatus;
  /** The start of the result. */
  excerpt?: string;
  /** The call that an edit has put in its place. */
  next?: CallRef;
  /** The end of a task that is this one call. */
  ended?: TaskStatus;
}

export type CallReport = (Finished | Delay | Asked | Stopped) & {
  label?: string;
  effect?: Effect;
  /** The call's approval, for as long as that can be rejected. */
  approved?: RequestBody;
  /** With a wait, after a restore: the task's other calls that have no result. */
  others?: CallRef[] | undefined;
};

export interface Turn {
  status: 'proposed';
  calls: CallRef[];
  /** Mutating calls that were refused on sight. */
  refused?: Effect[];
  /** The model asked for other tools. */
  retrieve?: true;
}

/** Calls whose rows have no result, whatever the workflow was told. */
export interface Unfinished {
  status: 'unfinished';
  calls: CallRef[];
}

export type TurnReport = Turn | Unfinished | Ended | Delay | Asked | Stopped;

/** Where a workflow begins, be it the task's first or one that goes on from the rows. */
export interface Admitted {
  status: 'admitted';
  step: number;
  retrieve: boolean;
  /** The call of a task that has no model. */
  calls: CallRef[];
  effects: Effect[];
}

export type EngineReport = CallReport | TurnReport | Admitted;
