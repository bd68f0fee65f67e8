// What workflows, activities and clients say to each other. Running workflows outlive releases, so fields are only added.
import type { OpenRequest, Receipt } from './request.js';
import type {
  DelayStatus,
  Effect,
  Hold,
  ResultStatus,
  Settlement,
  Stop,
  TaskError,
  TaskStatus,
  Usage,
  Wait,
} from './task.js';

export const TASK_WORKFLOW = 'agentTask';
export const SETTLE_WORKFLOW = 'settleEffect';
export const GRANT_WORKFLOW = 'grantSchedule';
export const CHECK_WORKFLOW = 'checkSettlements';

/** Carries one decision, as a compact JWS. */
export const DECISION_SIGNAL = 'decision';
/** Sent before Temporal's own cancellation, because a reset replays signals and not cancellations. */
export const CANCEL_SIGNAL = 'cancel';
/** Says who is about to cancel. Temporal's cancellation brings no name to the workflow. */
export const CANCELLER_SIGNAL = 'canceller';
/** The rows changed behind the workflow's back. It carries nothing, so anyone may send it. */
export const RECHECK_SIGNAL = 'recheck';

export const STATUS_QUERY = 'status';
export const REQUEST_QUERY = 'request';
export const RECEIPT_QUERY = 'receipt';

/** All are keywords of bounded length: an oversized search attribute terminates its workflow. */
export const ATTRIBUTES = {
  tenant: 'CountersignTenant',
  agent: 'CountersignAgent',
  /** A task state, or `needs_signature` while a request is open. */
  state: 'CountersignState',
  batch: 'CountersignBatch',
} as const;

/** A list of keywords. It is set only where the namespace has it, since an unknown attribute stops a workflow. */
export const ATTENTION = 'CountersignAttention';
export type Attention = 'in_doubt' | 'held' | 'not_done';

export const NEEDS_SIGNATURE = 'needs_signature';

/** What a client can read with no worker running. */
export interface Memo {
  /** A hash of the agent, goal and input, which tells a repeated submission from a reused ID. */
  fingerprint?: string;
  /** Whose token the HTTP door started it with. Until admission, no row says so. */
  subject?: string;
  /** The open requests that fit the memo's cap. */
  requests?: OpenRequest[];
  /** The IDs of the others, which take a query. */
  moreRequests?: string[];
  /** What is amiss with open requests, by their ID. */
  notices?: Record<string, string>;
  /** Approvals that could still be rejected when the memo was last written. */
  approved?: OpenRequest[];
  held?: Wait[];
  /** The end of a task that did not complete. A completed task's is the workflow's result. */
  result?: TaskStatus;
}

export interface Parked {
  wait: Wait;
  request?: OpenRequest;
}

/** What a run hands to the next when it continues as new. The rest is in the rows. */
export interface Handover {
  effects: Effect[];
  usage: Usage;
  /** By the key of the call or step that waits. */
  parked: [string, Parked][];
  /** Decisions that are yet to be judged. */
  unread: string[];
  /** By `receiptIdOf` their decision. */
  receipts: [string, Receipt][];
  stop?: Stop;
  mayFlag?: boolean;
}

export interface Position {
  step: number;
  /** Whether the step starts by retrieving tools. */
  retrieve: boolean;
}

/** A schedule's firing has no envelope: its ID names the grant and the time. */
export type TaskInput = { envelope?: string } | { position: Position; handover: Handover };

export interface SettleInput {
  taskId: string;
  call: CallRef;
  /** The release request to wait for. Without it, the effect's outcome is to be settled. */
  release?: string;
  handover?: Handover;
}

export interface CheckInput {
  queue: string;
  watches: { taskId: string; key: string; label: string }[];
}

/** `admitted` is false until the token has been verified. */
export type StatusAnswer = TaskStatus & { admitted: boolean };

export interface CallRef {
  key: string;
  step: number;
  tool: string;
  /** For people: `pay_invoice INV-1042 1,250.00 EUR`. */
  label: string;
  queue?: string;
}

/** A workflow of release 1 may read any report, so a newer reason to wait travels as `blocked` with a further field. */
export interface Pause {
  status: DelayStatus;
  detail?: string;
  hold?: Hold;
  until?: string;
  /** No worker that has the call's agent, tool or queue has been found yet. */
  worker?: true;
  /** The task of a signed, unsent call for the same business key. */
  behind?: string;
  /** The bank has taken it, and the model is to read how that ends. */
  settlement?: true;
}

export interface Delay extends Pause {
  retryAfterMs: number;
  /** The call is to be dispatched again at once, on this task queue. */
  queue?: string;
}

export interface Question {
  status: 'awaiting_approval' | 'unknown' | 'auth_error' | 'looping' | 'budget_exhausted';
  request: OpenRequest;
  /** What today's approvers make of it, if anything is amiss. */
  notice?: string;
  /** When to look again even if nobody has signed, such as at the request's deadline. */
  recheckAfterMs?: number;
}

/** The task must start nothing new. */
interface Stopped {
  status: 'stopped';
}

interface Ended {
  status: 'ended';
  result: TaskStatus;
}

interface Finished {
  status: ResultStatus;
  /** The start of the result, for the Temporal UI. */
  excerpt?: string;
  /** The call that an edit has put in its place. */
  next?: CallRef;
  /** The end of a task that is this one call. */
  ended?: TaskStatus;
}

export type CallReport = (Finished | Delay | Question | Stopped) & {
  label?: string;
  effect?: Effect;
  /** Its approval, for as long as that can be rejected. */
  approved?: OpenRequest;
};

/** Set beside any report once the worker has seen that the namespace has the `ATTENTION` attribute. */
export interface MayFlag {
  mayFlag?: true;
}

export interface Turn {
  status: 'proposed';
  calls: CallRef[];
  /** Mutating calls that were refused on sight. */
  refused?: Effect[];
  /** The model asked for other tools. */
  retrieve?: true;
  usage: Usage;
}

/** Calls whose rows have no result, whatever the workflow was told. */
interface Unsettled {
  status: 'unsettled';
  calls: CallRef[];
}

export type TurnReport = Turn | Unsettled | Ended | Delay | Question | Stopped;

export interface Refused {
  status: 'refused';
  error: TaskError;
}

export interface Admitted {
  status: 'admitted';
  /** That of a task of one call. */
  call?: CallRef;
  /** There is nothing to choose, so the first step needs no retrieval. */
  allToolsFit?: true;
}

export type Admission = Admitted | Refused | Ended;

/** A schedule's standing grant is stored. */
export interface Granted {
  status: 'granted';
  id: string;
  tenant: string;
  paused: boolean;
  /** Absent from the answer of an earlier release's worker. */
  grantId?: string;
}

export interface Judgement {
  /** One for each decision, in order. */
  receipts: Receipt[];
  /** The requests that took a signature: still open with it, or now closed. */
  changed: { id: string; signatures: OpenRequest['signatures']; closed: boolean; approved?: true }[];
  /** Edits that only a worker of their tool's queue can judge. Their receipts hold if none does. */
  elsewhere?: { index: number; queue: string }[];
}

export const TROUBLE = 'Trouble';

export interface Activities {
  admit(input: { taskId: string; envelope?: string; startedAt: number }): Promise<Admission>;
  grantSchedule(input: { taskId: string; envelope: string }): Promise<Granted | Refused>;
  retrieve(input: { taskId: string; step: number }): Promise<{ query: string; tools: string[]; degraded?: string }>;
  callModel(input: { taskId: string; step: number }): Promise<TurnReport>;
  /** With `failOnTrouble`, a report of trouble is the detail of a failure, which the Temporal UI shows in red. */
  runTool(input: { taskId: string; step: number; key: string; failOnTrouble?: true }): Promise<CallReport>;
  judgeDecisions(input: { taskId: string; decisions: string[] }): Promise<Judgement>;
  awaitRelease(input: { taskId: string; requestId: string }): Promise<CallReport>;
  checkSettlement(input: { taskId: string; key: string }): Promise<{ status: Settlement | 'failed' | 'skipped' }>;
  finish(input: { taskId: string; stop: Stop }): Promise<Ended | Unsettled>;
}
