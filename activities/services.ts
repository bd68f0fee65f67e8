import type { DeploymentKey } from '../auth/deployment-keys.js';
import type { VerifyToken } from '../auth/identity.js';
import type { Setup } from '../config/setup.js';
import { toolQueueName } from '../config/temporal.js';
import type { Logger } from '../protocol/log.js';
import type { CallRef } from '../protocol/messages.js';
import type { Database } from '../store/database.js';
import type { Retriever } from '../tool-registry/retrieval/retriever.js';

/** What every worker has. */
export interface Services extends Setup {
  database: Database;
  taskQueue: string;
  log: Logger;
}

/** What only a worker that runs the loop has. */
export interface LoopServices extends Services {
  deploymentKeys: DeploymentKey[];
  /** The key that encrypts payloads, if any does. */
  payloadKeyId: string | undefined;
  verifyToken: VerifyToken;
  retriever: Retriever;
}

export function refTo({ catalog, taskQueue }: Services, { key, step, tool, label }: CallRef): CallRef {
  const queue = catalog.get(tool)?.queue;
  return { key, step, tool, label, ...(queue && { queue: toolQueueName(taskQueue, queue) }) };
}
