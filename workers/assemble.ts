import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { NativeConnection, type WorkerOptions as TemporalOptions } from '@temporalio/worker';
import { temporalHost } from '../activities/host.js';
import { loopActivities, toolActivities } from '../activities/index.js';
import { parseDeploymentKeys } from '../auth/deployment-keys.js';
import { createTokenVerifier, type IdentityConfig } from '../auth/identity.js';
import { issuersOf } from '../config/people.js';
import { loadSettings, requireDatabase, type Settings } from '../config/settings.js';
import { setUp } from '../config/setup.js';
import { noSuchNamespace, temporalTarget, temporalUnreachable, toolQueueName } from '../config/temporal.js';
import { publishSetup, rememberDefinitions } from '../engine/deployment.js';
import type { LoopServices, Services } from '../engine/services.js';
import { Learner } from '../engine/turns/learning.js';
import { within } from '../protocol/bounded.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { forgetWorker, noteWorker } from '../store/configs.js';
import { openDatabase, type Sql } from '../store/database.js';
import {
  bindNamespace,
  bindWitness,
  checkNamespace,
  publishedPublicKey,
  publishPublicKey,
} from '../store/deployment.js';
import { loadVectors, saveVectors } from '../store/retrieval.js';
import { checkSchema } from '../store/schema.js';
import { openWitness, type Witness } from '../temporal/witness.js';
import { LOOP_QUEUE } from '../tool-registry/catalog.js';
import { createRetriever } from '../tool-registry/retrieval/retriever.js';
import { workflowBundle } from './bundle.js';
import { choresOf } from './chores.js';
import { createLogger } from './log.js';
import { keepHeapsSmall, roomForRuns } from './memory.js';
import { serving } from './serving.js';
import { TemporalWorker } from './temporal-worker.js';
import { startWatchdog } from './watchdog.js';
import type { Worker, WorkerOptions } from './worker.js';

const TUNING = {
  // With the heartbeat timeout, these bound how long a task stays with a dead worker.
  stickyQueueScheduleToStartTimeout: '2s',
  maxHeartbeatThrottleInterval: '1s',
  // A parked task that falls out of the cache costs a short replay, and the live heap stays flat however many there are.
  maxCachedWorkflows: 200,
  // Tenants take turns only in the shared queue, so one poll in twenty goes there and a backlog stays in it.
  maxConcurrentWorkflowTaskPolls: 20,
  nonStickyToStickyPollRatio: 0.05,
} satisfies Partial<TemporalOptions>;

async function withLoop(services: Services, settings: Settings, issuers: IdentityConfig[]): Promise<LoopServices> {
  const { sql } = services.database;
  const cache = { get: loadVectors.bind(null, sql), put: saveVectors.bind(null, sql) };
  const retriever = await createRetriever([...services.catalog.values()], { embedder: services.embedder, cache });
  return {
    ...services,
    deploymentKeys: parseDeploymentKeys(settings.deploymentKeys),
    verifyToken: createTokenVerifier(issuers),
    retriever,
    learner: services.learn ? new Learner(sql, retriever, services.embedder) : undefined,
  };
}

/** A worker that serves only tools' queues has no deployment secret, and seals to the key that the others publish. */
async function witnessFor(temporal: Client, sql: Sql, settings: Settings, runsLoop: boolean): Promise<Witness> {
  const own = runsLoop ? parseDeploymentKeys(settings.deploymentKeys)[0].publicKey : undefined;
  await checkNamespace(sql, temporal.options.namespace);
  if (own) await publishPublicKey(sql, own);
  return openWitness(temporal, await bindWitness(sql, settings.taskQueue), async () => own ?? publishedPublicKey(sql));
}

function optionsFor(
  queue: string,
  services: Services,
  loop: LoopServices | undefined,
  encrypts: boolean,
): TemporalOptions {
  const { taskQueue, queues, catalog } = services;
  // Long enough for any handler that has begun to end and be recorded.
  const shutdownGraceTime = [...catalog.values()].reduce(
    (most, { timeoutMs }) => Math.max(most, 2 * timeoutMs),
    30_000,
  );
  const shared = { ...TUNING, shutdownGraceTime, shutdownForceTime: shutdownGraceTime + 10_000 };
  if (loop && queue === LOOP_QUEUE) {
    return { ...shared, taskQueue, activities: loopActivities(loop), workflowBundle: workflowBundle(encrypts) };
  }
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
  const close = async (): Promise<void> => {
    await Promise.allSettled(closers.map((closer) => closer()));
  };
  try {
    const issuers = issuersOf(setup.identity, devIssuer);
    for (const warning of setup.warnings) log.warn({}, warning);
    const database = openDatabase(requireDatabase(settings));
    closers.push(database.close);
    await checkSchema(database.sql);

    const target = temporalTarget(settings);
    const { namespace, dataConverter } = target;
    const connection = await NativeConnection.connect(target.connectionOptions).catch((error: unknown) => {
      throw temporalUnreachable(target, error);
    });
    closers.push(() => connection.close());
    // The namespace is looked up first, so that the ledger is never bound to a misspelt one.
    await connection.workflowService.describeNamespace({ namespace }).catch((error: unknown) => {
      throw /namespace.*not.?found/i.test(messageOf(error))
        ? noSuchNamespace(namespace)
        : temporalUnreachable(target, error);
    });
    const temporal = new Client({ connection, namespace, dataConverter });
    const queues = [...new Set(options.queues ?? [LOOP_QUEUE, ...setup.queues.keys()])];
    const services = {
      ...setup,
      database,
      log,
      taskQueue: settings.taskQueue,
      excerpts: settings.excerpts,
      host: temporalHost(await witnessFor(temporal, database.sql, settings, queues.includes(LOOP_QUEUE))),
    };
    await rememberDefinitions(services);
    const loop = queues.includes(LOOP_QUEUE) ? await withLoop(services, settings, issuers) : undefined;
    const perQueue = queues.map((queue) => optionsFor(queue, services, loop, settings.payloadKeys !== undefined));

    await bindNamespace(database.sql, namespace);
    await keepHeapsSmall();
    const watchdog = startWatchdog(target, log);
    closers.push(watchdog.stop);
    const interceptors = { activity: [watchdog.interceptor, roomForRuns] };
    const workers = await Promise.all(
      perQueue.map((each) => TemporalWorker.create({ ...each, connection, namespace, dataConverter, interceptors })),
    );
    const id = randomUUID();
    const served = perQueue.map(({ taskQueue }) => taskQueue);
    const presence = { everyMs: 2000, run: () => noteWorker(database.sql, id, served) };
    // The worker announces itself before it is ready, so that no client finds it missing.
    await Promise.all([presence.run(), loop && publishSetup(services)]);
    const leave = (): Promise<void> => within(2000, () => forgetWorker(database.sql, id)).then(close, close);
    return serving(services, connection, workers, [presence, ...(loop ? choresOf(services, temporal) : [])], leave);
  } catch (error) {
    await close();
    throw error;
  }
}
