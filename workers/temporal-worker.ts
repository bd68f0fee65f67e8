import { type CompiledWorkerOptions, Worker } from '@temporalio/worker';
import { ThreadedVMWorkflowCreator, WorkerThreadClient } from '@temporalio/worker/lib/workflow/threaded-vm';
import { startThread } from './bundle.js';

/**
 * Temporal's worker, with a lighter thread for its workflows. The SDK has no option for that, so this overrides a
 * protected method and `workflow-thread.ts` reaches into the SDK. Check both when upgrading it.
 */
export class TemporalWorker extends Worker {
  protected static override async createWorkflowCreator(
    ...[workflowBundle, { activities }, logger]: Parameters<typeof Worker.createWorkflowCreator>
  ): ReturnType<typeof Worker.createWorkflowCreator> {
    const client = new WorkerThreadClient(startThread('workflow-thread'), logger);
    await client.send({
      type: 'init',
      workflowBundle,
      // No watchdog for workflow code that never yields. Only our own loop runs in the sandbox, the watchdog starts a
      // thread for every call into it, and on a starved machine it aborts the whole process.
      isolateExecutionTimeoutMs: undefined as unknown as CompiledWorkerOptions['isolateExecutionTimeoutMs'],
      reuseV8Context: true,
      registeredActivityNames: new Set(activities.keys()),
      hasPatchActivationCallback: false,
    });
    return new ThreadedVMWorkflowCreator([client]);
  }
}
