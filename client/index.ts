// `countersign/client`: for a program that starts tasks and signs, and runs no worker.

export type { Config } from '../config/define.js';
export type { Environment } from '../config/settings.js';
export type { Choice } from '../protocol/decision.js';
export { CountersignError, type ErrorCode } from '../protocol/errors.js';
export type { BatchTally } from '../protocol/events.js';
export type { FileRef, NewFile } from '../protocol/files.js';
export type { Json, JsonObject } from '../protocol/json.js';
export type { Bounds } from '../protocol/mandate.js';
export type { Money } from '../protocol/money.js';
export type { Keyed, Particulars, Payee } from '../protocol/particulars.js';
export {
  type OpenRequest,
  REQUEST_KINDS,
  type Receipt,
  type RequestBody,
  type RequestKind,
  type Rule,
  type Signature,
  VERDICTS,
  type Verdict,
} from '../protocol/request.js';
export type { RunReport } from '../protocol/run.js';
export type {
  ChildCounts,
  DelayStatus,
  Effect,
  Hold,
  LedgerState,
  ResultStatus,
  Settlement,
  TaskError,
  TaskErrorCode,
  TaskState,
  TaskStatus,
  Usage,
  Wait,
} from '../protocol/task.js';
export type { DirectCall, MandateOrder, RequestFilter, Submission } from './calls.js';
export {
  type AgentNamed,
  type AgentOf,
  type Client,
  type ClientOptions,
  createClient,
  type InputOf,
  type OutputOf,
  type TaskRef,
} from './client.js';
export type { TokenSource } from './http.js';
export type { RunOrder } from './run.js';
export type { Decided, ListSigning, Signing } from './signing.js';
