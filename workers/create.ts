import type { Worker, WorkerOptions } from './worker.js';

/** Checks the config, the database and Temporal, and returns a worker that is ready to `run`. */
export async function createWorker(options: WorkerOptions): Promise<Worker> {
  // The worker's modules are loaded only here, so that a program that only starts tasks does without Temporal's native
  // core and bundler.
  const { assembleWorker } = await import('./assemble.js');
  return assembleWorker(options);
}
