import type { Config } from '../config/define.js';
import type { Environment } from '../config/settings.js';
import type { Logger } from '../protocol/log.js';
import type { Worker } from './serving.js';

export interface WorkerOptions {
  config: Config;
  /** Takes the place of the process's environment and of `.countersign/`. */
  env?: Environment;
  /** Tool queues to serve, and `'loop'` for the rest: workflows, the model and other tools. Default: all. */
  queues?: string[];
  /** Default: JSON lines on stderr. */
  log?: Logger;
}

export type { Worker };

/** Checks the config, the database and Temporal, and returns a worker that is ready to `run`. */
export async function createWorker(options: WorkerOptions): Promise<Worker> {
  // Loaded here, so that a program that only starts tasks does without Temporal's native core and bundler.
  const { assembleWorker } = await import('./assemble.js');
  return assembleWorker(options);
}
