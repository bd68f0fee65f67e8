import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Worker as Thread } from 'node:worker_threads';
import type { WorkflowBundleOption } from '@temporalio/worker';

const BUILT = dirname(createRequire(import.meta.url).resolve('countersign'));

/** Built with the package, so that a worker starts without webpack. */
export const BUNDLE_PATH = join(BUILT, 'workflow-bundle.js');

/** Runs a built file of this folder. The process's loaders are not passed on, and what it allocates dies young. */
export const startThread = (name: string, workerData?: unknown): Thread =>
  new Thread(join(BUILT, 'workers', `${name}.js`), {
    workerData,
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 6 },
  });

/** The flag is for `workflows/failure-converter.ts`. It joins the second line, as the first is Temporal's. */
export function workflowBundle(encrypts: boolean): WorkflowBundleOption {
  if (!encrypts) return { codePath: BUNDLE_PATH };
  return { code: readFileSync(BUNDLE_PATH, 'utf8').replace('\n', '\nglobalThis.COUNTERSIGN_ENCRYPTS = true; ') };
}
