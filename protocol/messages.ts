// What workflows and activities say to each other. Temporal keeps all of it, so it holds references and no content.
// The fields that are marked as excerpts are there only under a payload key, or under `dev`.
import type { BatchTally } from './events.js';
import type { Effect, Hold, ResultStatus, Stop, TaskErrorCode, TaskState, Wait } from './task.js';

export const TASK_WORKFLOW = 'agentTask';
export const RUN_WORKFLOW = 'paymentRun';
export const EFFECT_WORKFLOW = 'settleEffect';
export const GRANT_WORKFLOW = 'grantSchedule';
export const CHECK_WORKFLOW = 'checkSettlements';

/** The argument of a task's workflow. Older releases cannot read it, so a worker of one leaves the task to the others. */
export const FORMAT = 3;

/** Tells a workflow that a signed decision is in the rows. The signal carries the request's ID. */
export const DECISION_SIGNAL = 'decision';
/** The rows changed behind the workflow's back. The signal carries nothing, so anyone may send it. */
export const RECHECK_SIGNAL = 'recheck';

/** The search attributes are keywords of bounded length: an oversized search attribute terminates its workflow. */
export const ATTRIBUTES = {
  tenant: 'CountersignTenant',
  agent: 'CountersignAgent',
  /** A task state, or `needs_signature` while a request is open. */
  state: 'CountersignState',
  batch: 'CountersignBatch',
} as const;

/** A search attribute that holds a list of `Attention` values. */
export const ATTENTION = 'CountersignAttention';
export type Attention = 'in_doubt' | 'held' | 'not_done';

/** The type of a failure whose detail is a report. The Temporal UI shows a failed activity in red. */
export const TROUBLE = 'Trouble';

export interface CallRef {
  key: string;
  step: number;
  tool: string;
  /**
   * For people: `pay_invoice pay:INV-1042 1,250.00 EUR`. Where excerpts are allowed, the label has the arguments in
   * place of the key.
   */
  label: string;
  queue?: string;
}

export interface EffectInput {
  taskId: string;
  call: CallRef;
  /** The release request to wait for. Without it, the effect's doubt is to be resolved. */
  release?: string;
}

export interface CheckInput {
  queue: string;
  watches: { taskId: string; key: string; label: string }[];
}

export interface Waiting {
  what: Wait['what'];
  /** When to look again even if nothing has woken it. */
  afterMs?: number;
  requestId?: string;
  /** For each verdict of the request, who must sign. */
  needs?: Record<string, string>;
  approvedAs?: string;
  hold?: Hold;
  /** The end of the hold, or the request's deadline. */
  until?: string;
  /** An excerpt, so absent unless Temporal may have content. */
  detail?: string;
}

export interface Ending {
  status: Exclude<TaskState, 'running' | 'waiting'>;
  /** The error's message is an excerpt. */
  error?: { code: TaskErrorCode; message: string };
  /** An excerpt, so absent unless Temporal may have content. */
  output?: string;
}

/** How the rows stand after an activity. Someone can complete one by hand with anything, so each field may be absent. */
export interface Report {
  status?: ResultStatus | Wait['what'] | string;
  label?: string;
  /** An excerpt of a call's result. */
  excerpt?: string;
  effects?: Effect[];
  wait?: Waiting;
  /** The calls to see through, or the one that an edit has put in this call's place. */
  calls?: CallRef[];
  /** Calls that are open beside this one, though the workflow may have seen them finish before a restore. */
  others?: CallRef[];
  /** The task queue on which the call is to be dispatched again at once. */
  queue?: string;
  /** The step at which to go on. */
  step?: number;
  /** Whether the next step starts by retrieving tools. */
  retrieve?: boolean;
  ended?: Ending;
}

export interface Refused {
  status: 'refused';
  error: { code: TaskErrorCode; message: string };
}

/** A schedule's standing grant is stored. */
export interface Granted {
  status: 'granted';
  id: string;
  tenant: string;
  paused: boolean;
  grantId: string;
}

export interface Judging {
  taskId: string;
  /** The requests that signals have named. */
  requestIds: string[];
  /** No worker took the task's next decision on the queue that it needs, so it is refused. */
  unserved?: true;
}

export interface Judgement {
  /** Of the requests that were named or judged, those that are no longer open. */
  closed: string[];
  /** The next decision is an edit, which only a worker of this queue can judge. */
  queue?: string;
}

/** Lines of a run that call one tool, for one activity. */
export interface Stretch {
  /** The activity's ID. */
  id: string;
  tool: string;
  numbers: number[];
  queue?: string;
}

export interface RunPlan {
  /** The part whose lines are to be admitted next. */
  part?: number;
  stretches?: Stretch[];
  /** With nothing to do: when to look again even if nothing has woken the run. */
  afterMs?: number;
  tally?: BatchTally;
  ended?: Ending;
}

export interface Activities {
  planRun(input: { run: string; cancelled: boolean }): Promise<RunPlan>;
  admitLines(input: { run: string; part: number }): Promise<{ admitted: number }>;
  advanceLines(input: { run: string; tool: string; numbers: number[] }): Promise<{ lines: number; sends: number }>;
  admit(input: { taskId: string }): Promise<Report>;
  grantSchedule(input: { taskId: string; envelope: string }): Promise<Granted | Refused>;
  /** The result's `query` is an excerpt. */
  retrieve(input: { taskId: string; step: number }): Promise<{ query?: string; tools: string[]; degraded?: string }>;
  callModel(input: { taskId: string; step: number }): Promise<Report>;
  runTool(input: { taskId: string; step: number; key: string }): Promise<Report>;
  judgeDecisions(input: Judging): Promise<Judgement>;
  awaitRelease(input: { taskId: string; requestId: string }): Promise<Report>;
  checkSettlement(input: { taskId: string; key: string }): Promise<{ status: string }>;
  finish(input: { taskId: string; stop: Stop }): Promise<Report>;
}
