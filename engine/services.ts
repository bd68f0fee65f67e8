import type { DeploymentKey } from '../auth/deployment-keys.js';
import type { VerifyToken } from '../auth/identity.js';
import type { Agent } from '../config/agents.js';
import type { Setup } from '../config/setup.js';
import { toolQueueName } from '../config/temporal.js';
import type { Fault, Reply } from '../models/types.js';
import type { Logger } from '../protocol/log.js';
import type { CallRef } from '../protocol/messages.js';
import type { Mark, Reach, WitnessRecord } from '../protocol/witness.js';
import { oneCallOf } from '../protocol/work.js';
import type { Database } from '../store/database.js';
import type { Tool } from '../tool-registry/catalog.js';
import type { Retriever } from '../tool-registry/retrieval/retriever.js';
import type { Learner } from './turns/learning.js';

/** What the engine needs of whatever runs it. */
export interface Host {
  /** Aborts when this attempt has been given up, and another may have replaced it. */
  signal(): AbortSignal;
  /** The task queue that this attempt came from. */
  queue(): string;
  /** Whether any worker takes work from a task queue. */
  isServed(queue: string): Promise<boolean>;
  /** What has been done to a workflow in Temporal, which the rows may not know yet. */
  newsOf(workflowId: string): Promise<'cancelled' | 'closed' | 'none'>;
  /** The marks that any worker has left with the witness. */
  witnessed(reach: Reach): Promise<Mark[]>;
  /** Resolves once a send or a stop is on record outside the database. */
  witness(record: WitnessRecord): Promise<void>;
  observeModel<Answer extends Reply | Fault>(taskId: string, agent: Agent, ask: () => Promise<Answer>): Promise<Answer>;
  countCall(status: string): void;
}

/** What every worker has. */
export interface Services extends Setup {
  database: Database;
  taskQueue: string;
  /** Whether Temporal gets excerpts of content. */
  excerpts: boolean;
  log: Logger;
  host: Host;
}

/** What only a worker that runs the loop has. */
export interface LoopServices extends Services {
  deploymentKeys: DeploymentKey[];
  verifyToken: VerifyToken;
  retriever: Retriever;
  /** Only under `retrieval.learn`. */
  learner?: Learner | undefined;
}

/** A tool, if today's config lets this agent call it. */
export function toolOf({ agents, catalog }: Services, agent: string, name: string): Tool | undefined {
  const oneCall = oneCallOf(agent);
  if (!oneCall) return agents.get(agent)?.tools.get(name);
  const tool = catalog.get(name);
  return oneCall.kind === 'undo' || tool?.direct ? tool : undefined;
}

export function refTo({ catalog, taskQueue }: Services, { key, step, tool, label }: CallRef): CallRef {
  const queue = catalog.get(tool)?.queue;
  return { key, step, tool, label, ...(queue && { queue: toolQueueName(taskQueue, queue) }) };
}
