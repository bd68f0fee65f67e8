// What the witness keeps: every send, and whatever stops money.

import type { Json, JsonObject } from './json.js';
import type { MandateEnding } from './mandate.js';
import type { AsRow, Particulars } from './particulars.js';
import type { Stop } from './task.js';

/** Names one commit of the ledger: a claim, or the taking of a stop from the outbox. No part is a secret. */
export interface Mark {
  key: string;
  fence: number;
  isStop?: true;
}

/** Enough to keep a forgotten task's ID taken. */
export interface TaskFacts {
  taskId: string;
  tenant: string;
  subject: string;
  agent: string;
  fingerprint: string;
  undoes: string | null;
  parent?: string | null;
}

/** Enough to give a forgotten call its business keys and its share of the limits again. */
export interface WitnessedCall extends AsRow<Particulars> {
  key: string;
  step: number;
  tool: string;
  label: string;
  argsHash: string;
}

/** A tool's `settlement` options, as each send keeps them. */
export interface SettlementTerms {
  expectWithinMs: number;
  watchForMs: number;
  wait: boolean;
}

/** All that a tool's `settlement.check` is given, but for the provider's answer to the send. */
export interface Watched {
  settlement: SettlementTerms;
  definition: string | null;
  proposed: Json;
  args: JsonObject;
  preview: Json;
  input: Json;
  scopes: string[];
  scheduledAt: string | null;
}

export interface Send extends Mark, TaskFacts, WitnessedCall {
  sentAt: string;
  quietAt: string;
  mandateId?: string | null;
  /** Set only if the send's tool has `settlement`. */
  watched?: Watched | null;
}

export interface Rejected {
  kind: 'rejection';
  of: 'approval' | 'release' | 'mandate';
  task: TaskFacts;
  call: WitnessedCall;
  requestId: string;
  name: string;
  reason: string | null;
  at: string;
}

export type QueuedFacts = Pick<TaskFacts, 'taskId' | 'tenant' | 'agent' | 'fingerprint'>;

export type StopDetails =
  | { kind: 'freeze'; id: string; tenant: string | null; tool: string | null; reason: string; setBy: string }
  /** The freeze for a loss. `recover` sets its own freeze, so this record serves only to reveal a second loss. */
  | { kind: 'loss' }
  /**
   * A decision that may be a rejection. The record makes sure that the decision's loss is noticed, and a noticed loss
   * voids every earlier signature.
   */
  | { kind: 'unjudged' }
  | { kind: 'revocation'; tenant: string; subject: string; by: string | null; at: string }
  | { kind: 'task'; task: TaskFacts; stop: Stop }
  /** A task that was still queued, so that nobody had verified whose it is. */
  | { kind: 'submission'; task: QueuedFacts; stop: Stop }
  | { kind: 'schedule'; id: string; grantId: string; deleted: boolean }
  | { kind: 'mandate'; id: string; ending: MandateEnding }
  | Rejected;

export interface WitnessedStop extends Mark {
  isStop: true;
  details: StopDetails;
}

export type WitnessRecord = Send | WitnessedStop;

/** How much of the witness is read: its last few signals before each claim, and many after a possible loss. */
export type Reach = 'latest' | 'far';
