// Countersign's own worker class and copy of the SDK, so that the floor has the same tuning.
import { TemporalWorker } from '../../../dist/workers/temporal-worker.js';
import { NativeConnection } from '../../../node_modules/@temporalio/worker/lib/index.js';
import { serve } from '../child.js';
import { setup } from '../worker-setup.js';
import { workerOptions } from './temporal-options.js';

const worker = await TemporalWorker.create({
  ...workerOptions('floor'),
  connection: await NativeConnection.connect({ address: setup.temporalAddress }),
  activities: { nothing: async (): Promise<void> => {} },
});
void worker.run();
serve({});
