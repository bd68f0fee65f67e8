import { fileURLToPath } from 'node:url';
import { NativeConnection, Worker, type WorkerOptions } from '@temporalio/worker';
import { serve } from '../child.js';
import { setup } from '../worker-setup.js';

/** Serves a prebuilt bundle, so that webpack is in nobody's memory. */
export async function serveTemporal(name: string, options: Partial<WorkerOptions>): Promise<void> {
  const worker = await Worker.create({
    connection: await NativeConnection.connect({ address: setup.temporalAddress }),
    taskQueue: setup.taskQueue,
    workflowBundle: { codePath: fileURLToPath(new URL(`${name}.bundle.js`, import.meta.url)) },
    // Countersign's values for the two settings that decide memory and the time to recover.
    maxCachedWorkflows: 200,
    stickyQueueScheduleToStartTimeout: '2s',
    ...options,
  });
  void worker.run();
  serve({});
}
