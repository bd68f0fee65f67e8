import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

/** Built with the package, so that a worker starts without webpack. */
export const BUNDLE_PATH = join(dirname(createRequire(import.meta.url).resolve('countersign')), 'workflow-bundle.js');
