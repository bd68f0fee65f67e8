import type { z } from 'zod';
import type { Config } from '../config/define.js';
import { type Environment, loadSettings } from '../config/settings.js';
import type { BatchTally } from '../protocol/events.js';
import type { FileRef } from '../protocol/files.js';
import type { Json } from '../protocol/json.js';
import type { OpenRequest, Receipt } from '../protocol/request.js';
import type { RunReport } from '../protocol/run.js';
import type { TaskStatus } from '../protocol/task.js';
import {
  askForMandate,
  cancelTask,
  type DirectCall,
  fetchFile,
  type MandateOrder,
  openService,
  pendingRequests,
  type RequestFilter,
  type Submission,
  showRequest,
  startTask,
  taskResult,
  taskStatus,
} from './calls.js';
import type { TokenSource } from './http.js';
import { type RunOrder, startRun, unlessAllRefused } from './run.js';
import { type Decided, decide, decideAll, type ListSigning, type Signing } from './signing.js';

export type AgentOf<Of extends Config> = Of['agents'][number];
export type AgentNamed<Of extends Config, Name> = string extends AgentOf<Of>['name']
  ? AgentOf<Of>
  : Extract<AgentOf<Of>, { name: Name }>;

export type InputOf<Schema> = [Schema] extends [never]
  ? { input?: unknown }
  : undefined extends z.input<Schema>
    ? { input?: z.input<Schema> }
    : { input: z.input<Schema> };

export type OutputOf<Agent> = Agent extends { output?: infer Schema }
  ? [Exclude<Schema, undefined>] extends [never]
    ? string
    : z.output<Exclude<Schema, undefined>>
  : string;

/** A task's ID, or what `start` returned, which also carries the type of its output. */
export type TaskRef<Output> = string | Pick<TaskStatus<Output>, 'taskId' | 'output'>;

export interface Client<Of extends Config = Config> {
  /** Resolves once the task is admitted, or says that it waits for a worker. A refused task throws. */
  start<Name extends AgentOf<Of>['name']>(
    submission: Omit<Submission, 'agent' | 'input'> & { agent: Name } & InputOf<
        NonNullable<AgentNamed<Of, Name>['input']>
      >,
  ): Promise<TaskStatus<OutputOf<AgentNamed<Of, Name>>>>;
  /** Starts a task of one call, with no model. It completes with the result's data, or fails with its status as `code`. */
  call<Output = Json>(call: DirectCall): Promise<TaskStatus<Output>>;
  /**
   * Starts many direct calls under one workflow, and resolves once each is admitted or refused. A bad call is refused by
   * its number, and the rest go on. It throws if all are refused.
   */
  run(order: RunOrder): Promise<RunReport>;
  /** The counts and totals of a run, or of any batch. */
  batch(id: string, options?: { tenant?: string }): Promise<BatchTally>;
  /** Starts a task that asks people for a mandate. It completes once they have granted it, and its ID is the mandate's. */
  mandate(order: MandateOrder): Promise<TaskStatus<{ mandate: string; until: string }>>;
  /** What the task has done so far, and what it waits for. */
  status<Output = OutputOf<AgentOf<Of>>>(task: TaskRef<Output>): Promise<TaskStatus<Output>>;
  /** Waits for the end. A failed or cancelled task is a result too. */
  result<Output = OutputOf<AgentOf<Of>>>(task: TaskRef<Output>): Promise<TaskStatus<Output>>;
  /** Starts nothing new, and lets a begun send end. With no door to verify a token, `by` goes on record. */
  cancel<Output = OutputOf<AgentOf<Of>>>(task: TaskRef<Output>, options?: { by?: string }): Promise<TaskStatus<Output>>;
  /** The same, in a form that `tasks.map(client.cancel)` accepts. */
  cancel<Output = OutputOf<AgentOf<Of>>>(task: TaskRef<Output>): Promise<TaskStatus<Output>>;
  /** The requests that wait for a signature, oldest first. */
  pending(filter?: RequestFilter): Promise<OpenRequest[]>;
  /** An open request, or an approved one that can still be rejected. */
  show(requestId: string): Promise<OpenRequest>;
  /** The bytes of one of the files of a task or of its request, checked against their hash. */
  file(of: string | { taskId: string }, file: FileRef): Promise<Uint8Array>;
  /** Signs a verdict on a request, and says whether it counted. */
  decide(signing: Signing): Promise<Receipt>;
  /** Gives many requests one verdict with one signature, and says of each whether it counted. */
  decideAll(signing: ListSigning): Promise<Decided[]>;
  /** Closes the connections, so that the process can end. Tasks go on. */
  close(): Promise<void>;
}

export interface ClientOptions {
  /** Takes the place of the process's environment and of `.countersign/`. */
  env?: Environment;
  /** With `COUNTERSIGN_URL`: whom it acts as, except on the tasks that it started. Default: `COUNTERSIGN_TOKEN`. */
  token?: TokenSource;
}

/** Connects on first use. */
export function createClient<Of extends Config = Config>(options: ClientOptions = {}): Client<Of> {
  const service = openService(loadSettings(options.env), options.token);
  const idOf = (task: string | { taskId: string }): string => (typeof task === 'string' ? task : task.taskId);
  const client = {
    start: (submission: Submission) => startTask(service, submission),
    call: (call: DirectCall) => startTask(service, call),
    async run(order: RunOrder): Promise<RunReport> {
      const { served, ...report } = unlessAllRefused(await startRun(service, order));
      return report;
    },
    batch: (id: string, options?: { tenant?: string }): Promise<BatchTally> =>
      service.call('getBatch', { id, tenant: options?.tenant }),
    mandate: (order: MandateOrder) => askForMandate(service, order),
    status: (task: TaskRef<unknown>) => taskStatus(service, idOf(task)),
    result: (task: TaskRef<unknown>) => taskResult(service, idOf(task)),
    cancel: (task: TaskRef<unknown>, options?: { by?: string }) => cancelTask(service, idOf(task), options?.by),
    pending: (filter?: RequestFilter) => pendingRequests(service, filter),
    show: (requestId: string) => showRequest(service, requestId),
    file: (of: TaskRef<unknown>, file: FileRef) => fetchFile(service, idOf(of), file),
    decide: (signing: Signing) => decide(service, signing),
    decideAll: (signing: ListSigning) => decideAll(service, signing),
    close: () => service.close(),
  };
  // The worker validates inputs and outputs against the schemas that these types come from.
  return client as Client<Of>;
}
