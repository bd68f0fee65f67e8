// The parts of an audit file that are checked or summarised. The file holds more, for people to read.

import type { Approver } from '../auth/quorum.js';
import type { RequestOutcome } from '../protocol/events.js';
import type { FileRef } from '../protocol/files.js';
import type { Json } from '../protocol/json.js';
import type { Proof } from '../protocol/merkle.js';
import type { Money } from '../protocol/money.js';
import type { RequestBody, Signature } from '../protocol/request.js';
import type { LedgerState, Settlement, Stop, TaskState } from '../protocol/task.js';

export interface AuditedDecision extends Signature {
  countedAt: string;
  publicKey: string;
  jws: string;
  /** From version 3 on. Set if the signature is over a list, to show that the list holds the request. */
  proof?: Proof | null;
}

export interface AuditedRequest {
  /** The key of the call that the request is about. */
  topic: string;
  body: RequestBody;
  outcome: RequestOutcome | null;
  reason: string | null;
  decisions: AuditedDecision[];
  /** For an answered question, what its call gave the model, unless that has been pruned. */
  result?: Json;
}

/** A call that an edit made of the call `edits`, with the arguments of both before the tool's schema parsed them. */
interface AuditedEdit {
  key: string;
  edits: string;
  proposedBefore: Json;
  proposed: Json;
}

export interface AuditedFreeze {
  id: string;
  tenant: string | null;
  tool: string | null;
  reason: string;
  setBy: string;
  setAt: string;
  liftedAt: string | null;
  lifting: Omit<AuditedDecision, 'verdict' | 'countedAt'> | null;
}

export interface AuditedMandate {
  id: string;
  request: AuditedRequest;
  endedAt: string | null;
  /** What went under the mandate within its longest window up to this task's payments, those included. */
  payments: { key: string; amount: Money; lastSentAt: string }[];
}

/** What an approval covers of the effect that it releases. */
export const APPROVED_FIELDS = ['tool', 'args', 'preview', 'businessKey', 'businessKeys', 'amount', 'payee'] as const;
/** The fields that an approval also covers, where its request has them. */
export const APPROVED_IF_NAMED = ['payeeId', 'account'] as const;

export interface AuditedEffect extends Pick<RequestBody, (typeof APPROVED_FIELDS | typeof APPROVED_IF_NAMED)[number]> {
  key: string;
  step: number;
  tool: string;
  approvalId: string | null;
  state: LedgerState;
  contradicted: boolean;
  /**
   * `stub`, `undoes`, `sentAt` and `settlement` are there from version 2 on. A stub is an effect that `recover`
   * entered.
   */
  stub?: boolean;
  undoes?: string | null;
  sentAt?: string | null;
  settlement?: Settlement | null;
  /** From version 3 on. */
  mandateId?: string | null;
  attempts: { fence: number; source: string; event: string; detail: Json; recordedAt?: string }[];
}

export interface AuditRecord {
  signedBy: string;
  signature: string;
  task: Pick<RequestBody, 'id' | 'deployment' | 'tenant' | 'requester'> & {
    state: TaskState;
    /** From version 2 on. */
    stop?: Stop | null;
    /** From version 3 on. Each child has an audit file of its own. */
    parent?: string | null;
    children?: string[];
    refusedDecisions: number;
    prunedAt: string | null;
    exportedAt: string;
  };
  requests: AuditedRequest[];
  effects: AuditedEffect[];
  /** `undos`, `edits` and `freezes` are there from version 2 on. */
  undos?: { askedBy: string | null; reason: string; problem: string | null }[];
  edits?: AuditedEdit[];
  freezes?: AuditedFreeze[];
  /** From version 3 on: the mandates under which the task's effects were sent. */
  mandates?: AuditedMandate[];
  /** From version 3 on: the task's files that are still stored, and whether they were exported beside this one. */
  files?: FileRef[];
  withFiles?: boolean;
}

export const MANIFEST_FILE = 'manifest.json';
export const TASK_FILE_ENDING = '.audit.json';

/** Every task of a period, so that one cannot be left out unseen. */
export interface Manifest {
  signedBy: string;
  signature: string;
  deployment: string;
  /** Null for all. */
  tenant: string | null;
  since: string | null;
  until: string;
  exportedAt: string;
  tasks: { id: string; file: string; signature: string }[];
}

/** An approver whom the auditor vouches for, from one time up to another, in milliseconds. */
export interface PinnedApprover extends Approver {
  from: number;
  until: number;
}
