import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Worker as Thread } from 'node:worker_threads';
import type { WorkflowBundleOption } from '@temporalio/worker';

const BUILT = dirname(createRequire(import.meta.url).resolve('countersign'));

/** The bundle is built with the package, so that a worker starts without webpack. */
export const BUNDLE_PATH = join(BUILT, 'workflow-bundle.js');

/**
 * Runs a built file of this folder in a thread. The process's loaders are not passed on, and the thread's short-lived
 * objects need little room.
 */
export const startThread = (name: string, workerData?: unknown): Thread =>
  new Thread(join(BUILT, 'workers', `${name}.js`), {
    workerData,
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 6 },
  });

/**
 * `workflows/failure-converter.ts` reads the flag. The flag goes on the bundle's second line, since Temporal needs the
 * first.
 */
export function workflowBundle(encrypts: boolean): WorkflowBundleOption {
  if (!encrypts) return { codePath: BUNDLE_PATH };
  return { code: readFileSync(BUNDLE_PATH, 'utf8').replace('\n', '\nglobalThis.COUNTERSIGN_ENCRYPTS = true; ') };
}
