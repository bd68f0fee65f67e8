import { fileURLToPath } from 'node:url';
import { setup } from '../worker-setup.js';

interface SharedOptions {
  taskQueue: string;
  workflowBundle: { codePath: string };
  maxCachedWorkflows: number;
  stickyQueueScheduleToStartTimeout: '2s';
}

/** A prebuilt bundle, so that webpack is in nobody's memory. */
export const workerOptions = (name: string): SharedOptions => ({
  taskQueue: setup.taskQueue,
  workflowBundle: { codePath: fileURLToPath(new URL(`${name}.bundle.js`, import.meta.url)) },
  // Countersign's values for the two settings that decide memory and the time to recover.
  maxCachedWorkflows: 200,
  stickyQueueScheduleToStartTimeout: '2s',
});
