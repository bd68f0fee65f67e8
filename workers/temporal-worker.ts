import { type CompiledWorkerOptions, Worker } from '@temporalio/worker';

/**
 * Temporal's worker, without its watchdog for workflow code that never yields. Only our own loop runs in the sandbox,
 * the watchdog starts a thread for every call into it, and on a starved machine it aborts the whole process.
 */
export class TemporalWorker extends Worker {
  protected static override createWorkflowCreator(
    ...[bundle, options, logger]: Parameters<typeof Worker.createWorkflowCreator>
  ): ReturnType<typeof Worker.createWorkflowCreator> {
    const unwatched = { ...options, isolateExecutionTimeoutMs: undefined } as unknown as CompiledWorkerOptions;
    return Worker.createWorkflowCreator(bundle, unwatched, logger);
  }
}
