import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@temporalio/client';
import {
  type CompiledWorkerOptions,
  NativeConnection,
  type WorkerOptions as TemporalOptions,
  Worker as TemporalWorker,
} from '@temporalio/worker';
import { loopActivities, toolActivities } from '../activities/index.js';
import type { LoopServices, Services } from '../activities/services.js';
import { parseDeploymentKeys } from '../auth/deployment-keys.js';
import { createTokenVerifier, type IdentityConfig } from '../auth/identity.js';
import type { Config } from '../config/define.js';
import { type Environment, loadSettings, requireDatabaseUrl, type Settings } from '../config/settings.js';
import { setUp } from '../config/setup.js';
import { temporalTarget, temporalUnreachable, toolQueueName } from '../config/temporal.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';
import { openDatabase } from '../store/database.js';
import { checkSchema } from '../store/schema.js';
import { loadVectors, saveVectors } from '../store/vectors.js';
import { LOOP_QUEUE } from '../tool-registry/catalog.js';
import { createRetriever } from '../tool-registry/retrieval/retriever.js';
import { BUNDLE_PATH } from './bundle.js';
import { createLogger } from './log.js';
import { deliverEvents } from './notifier.js';
import { sweep } from './sweeper.js';

export interface WorkerOptions {
  config: Config;
  /** Takes the place of the process's environment and of `.countersign/`. */
  env?: Environment;
  /** Tool queues to serve, and `'loop'` for the rest: workflows, the model and other tools. Default: all. */
  queues?: string[];
  /** Default: JSON lines on stderr. */
  log?: Logger;
}

export interface Worker {
  /** Serves until `shutdown` is called, then closes its connections. */
  run(): Promise<void>;
  /** Takes no new work and lets running activities end. Resolves when `run` has. */
  shutdown(): Promise<void>;
}

const CHORE_INTERVAL_MS = 1000;

const TUNING = {
  // With the heartbeat timeout, these bound how long a task stays with a dead worker.
  stickyQueueScheduleToStartTimeout: '2s',
  maxHeartbeatThrottleInterval: '1s',
  // A parked task that falls out of the cache costs a short replay, and memory stays flat however many there are.
  maxCachedWorkflows: 200,
  // On a starved machine the SDK's 5 s can pass inside one activation, and Node then aborts the whole process.
  isolateExecutionTimeout: '60s',
} satisfies Partial<CompiledWorkerOptions>;

async function withLoop(services: Services, settings: Settings, issuers: IdentityConfig[]): Promise<LoopServices> {
  const { sql } = services.database;
  const cache = { get: loadVectors.bind(null, sql), put: saveVectors.bind(null, sql) };
  return {
    ...services,
    deploymentKeys: parseDeploymentKeys(settings.deploymentKeys),
    verifyToken: createTokenVerifier(issuers),
    retriever: await createRetriever([...services.catalog.values()], { embedder: services.embedder, cache }),
  };
}

async function repeat(chore: () => Promise<void>, signal: AbortSignal, log: Logger): Promise<void> {
  while (!signal.aborted) {
    await chore().catch((error: unknown) =>
      log.warn({ cause: messageOf(error) }, 'A background check failed, and will run again.'),
    );
    await sleep(CHORE_INTERVAL_MS, undefined, { signal }).catch(() => {});
  }
}

function optionsFor(queue: string, services: Services, loop: LoopServices | undefined): TemporalOptions {
  const { taskQueue, queues, catalog } = services;
  // Long enough for any handler that has begun to end and be recorded.
  const shutdownGraceTime = [...catalog.values()].reduce(
    (most, { timeoutMs }) => Math.max(most, 2 * timeoutMs),
    30_000,
  );
  const shared = { ...TUNING, shutdownGraceTime, shutdownForceTime: shutdownGraceTime + 10_000 };
  if (loop && queue === LOOP_QUEUE)
    return { ...shared, taskQueue, activities: loopActivities(loop), workflowBundle: { codePath: BUNDLE_PATH } };
  if (!queues.has(queue)) {
    throw new CountersignError(
      'invalid_config',
      `No tool names the queue "${queue}". Use: ${[LOOP_QUEUE, ...queues.keys()].join(', ')}.`,
    );
  }
  const activities = toolActivities(services);
  return {
    ...shared,
    taskQueue: toolQueueName(taskQueue, queue),
    activities,
    maxTaskQueueActivitiesPerSecond: queues.get(queue),
  };
}

/** `devIssuer` is for `dev` alone, which accepts the tokens that it mints beside the config's. */
export async function assembleWorker(options: WorkerOptions, devIssuer?: IdentityConfig): Promise<Worker> {
  const settings = loadSettings(options.env);
  const log = options.log ?? createLogger(settings.env.COUNTERSIGN_LOG_LEVEL);
  const setup = await setUp(options.config, log);
  const closers = [setup.close];
  const close = async (): Promise<void> => void (await Promise.allSettled(closers.map((closer) => closer())));
  try {
    const issuers = [setup.identity, devIssuer].filter((issuer) => issuer !== undefined);
    if (issuers.length === 0) {
      throw new CountersignError(
        'invalid_config',
        'The config has no `identity`, so no token could be verified. Add one, or use `countersign dev`.',
      );
    }
    for (const warning of setup.warnings) log.warn({}, warning);
    const database = openDatabase(requireDatabaseUrl(settings));
    closers.push(database.close);
    await checkSchema(database.sql);

    const services = { ...setup, database, log, taskQueue: settings.taskQueue };
    const queues = [...new Set(options.queues ?? [LOOP_QUEUE, ...setup.queues.keys()])];
    const loop = queues.includes(LOOP_QUEUE) ? await withLoop(services, settings, issuers) : undefined;
    const perQueue = queues.map((queue) => optionsFor(queue, services, loop));

    const target = temporalTarget(settings);
    const { namespace } = target;
    const connection = await NativeConnection.connect(target.connectionOptions).catch((error: unknown) => {
      throw temporalUnreachable(target, error);
    });
    closers.push(() => connection.close());
    const workers = await Promise.all(
      perQueue.map((each) => TemporalWorker.create({ ...each, connection, namespace })),
    );
    const temporal = new Client({ connection, namespace });
    const chores = (signal: AbortSignal): (() => Promise<void>)[] =>
      loop
        ? [
            () => temporal.withAbortSignal(signal, () => sweep(services, temporal)),
            () => deliverEvents(services, signal),
          ]
        : [];
    return serving(workers, (signal) => chores(signal).map((chore) => repeat(chore, signal, log)), close);
  } catch (error) {
    await close();
    throw error;
  }
}

function serving(
  workers: TemporalWorker[],
  startChores: (signal: AbortSignal) => Promise<void>[],
  close: () => Promise<void>,
): Worker {
  const stopping = new AbortController();
  let running: Promise<void> | undefined;
  const stop = (): void => {
    stopping.abort();
    for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
  };
  async function serve(): Promise<void> {
    const parts = [...workers.map((worker) => worker.run().finally(stop)), ...startChores(stopping.signal)];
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
  };
}

/** Checks the config, the database and Temporal, and returns a worker that is ready to `run`. */
export function createWorker(options: WorkerOptions): Promise<Worker> {
  return assembleWorker(options);
}
