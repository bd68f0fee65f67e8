import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { WorkflowBundleOption } from '@temporalio/worker';

/** Built with the package, so that a worker starts without webpack. */
export const BUNDLE_PATH = join(dirname(createRequire(import.meta.url).resolve('countersign')), 'workflow-bundle.js');

/** The flag is for `workflows/failure-converter.ts`. It joins the second line, as the first is Temporal's. */
export function workflowBundle(encrypts: boolean): WorkflowBundleOption {
  if (!encrypts) return { codePath: BUNDLE_PATH };
  return { code: readFileSync(BUNDLE_PATH, 'utf8').replace('\n', '\nglobalThis.COUNTERSIGN_ENCRYPTS = true; ') };
}
