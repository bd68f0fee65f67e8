// The parts of an audit file that are checked or summarised. It holds more, for people to read.
import type { RequestOutcome } from '../protocol/events.js';
import type { Json } from '../protocol/json.js';
import type { RequestBody, Signature } from '../protocol/request.js';
import type { LedgerState, TaskState } from '../protocol/task.js';

export interface AuditedDecision extends Signature {
  publicKey: string;
  jws: string;
}

export interface AuditedRequest {
  /** The key of the call that it is about. */
  topic: string;
  body: RequestBody;
  outcome: RequestOutcome | null;
  reason: string | null;
  decisions: AuditedDecision[];
}

/** What an approval covers of the effect that it releases. */
export const APPROVED_FIELDS = ['tool', 'args', 'preview', 'businessKey', 'amount', 'payee'] as const;

export interface AuditedEffect extends Pick<RequestBody, (typeof APPROVED_FIELDS)[number]> {
  key: string;
  step: number;
  tool: string;
  approvalId: string | null;
  state: LedgerState;
  attempts: { fence: number; source: string; event: string; detail: Json }[];
}

export interface AuditRecord {
  signedBy: string;
  task: Pick<RequestBody, 'id' | 'deployment' | 'tenant' | 'requester'> & {
    state: TaskState;
    refusedDecisions: number;
    prunedAt: string | null;
    exportedAt: string;
  };
  requests: AuditedRequest[];
  effects: AuditedEffect[];
}
