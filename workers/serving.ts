import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { NativeConnection, Worker as TemporalWorker } from '@temporalio/worker';
import type { Services } from '../engine/services.js';
import { within } from '../protocol/bounded.js';
import { messageOf } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';
import type { Database } from '../store/database.js';
import { serverFacts } from '../store/schema.js';
import type { Health, Worker } from './worker.js';

/** Work beside the tasks, repeated for as long as the worker runs. */
export interface Chore {
  everyMs: number;
  run(stopping: AbortSignal): Promise<void>;
}

const HEALTH_DEADLINE_MS = 2000;

async function repeat({ everyMs, run }: Chore, signal: AbortSignal, log: Logger): Promise<void> {
  while (!signal.aborted) {
    await run(signal).catch((error: unknown) =>
      log.warn({ cause: messageOf(error) }, 'A background check failed, and will run again.'),
    );
    await sleep(everyMs, undefined, { signal }).catch(() => {});
  }
}

function reach<State>(ask: () => Promise<State>): Promise<State | 'unreachable'> {
  return within(HEALTH_DEADLINE_MS, ask).catch(() => 'unreachable' as const);
}

/** After a failover a new connection answers at once, while older ones hang, and it may lead to a standby. */
export async function stateOf(database: Database): Promise<Health['database']> {
  if ((await serverFacts(database.sql)).readOnly) return 'read_only';
  return database.stalled ? 'stalled' : 'ok';
}

async function healthOf(workers: TemporalWorker[], ledger: Database, connection: NativeConnection): Promise<Health> {
  const [database, temporal] = await Promise.all([
    reach(() => stateOf(ledger)),
    reach(async () => {
      // Without a deadline of its own, the call would go on retrying after each probe.
      await connection.withDeadline(Date.now() + HEALTH_DEADLINE_MS, () =>
        connection.workflowService.getSystemInfo({}),
      );
      return 'ok' as const;
    }),
  ]);
  const halted = workers.map((worker) => worker.getState()).find((state) => state !== 'RUNNING');
  const ok = !halted && database === 'ok' && temporal === 'ok';
  return { ok, worker: halted?.toLowerCase() ?? 'running', database, temporal };
}

/** Runs the parts as one: when any of them ends, all do. */
export function serving(
  { database, log }: Services,
  connection: NativeConnection,
  workers: TemporalWorker[],
  chores: Chore[],
  close: () => Promise<void>,
): Worker {
  const stopping = new AbortController();
  // Each delivery in a batch listens.
  setMaxListeners(0, stopping.signal);
  let running: Promise<void> | undefined;
  const stop = (): void => {
    stopping.abort();
    for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
  };
  async function serve(): Promise<void> {
    const parts = [
      ...workers.map((worker) => worker.run().finally(stop)),
      ...chores.map((chore) => repeat(chore, stopping.signal, log)),
    ];
    await Promise.allSettled(parts);
    await close();
    await Promise.all(parts);
  }
  const run = (): Promise<void> => {
    running ??= serve();
    return running;
  };
  return {
    run,
    shutdown() {
      // Temporal's worker frees its connection only by running.
      const ended = run();
      stop();
      return ended;
    },
    health: () => healthOf(workers, database, connection),
  };
}
