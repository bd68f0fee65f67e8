import { createDatabase } from '../../../dist/store/schema.js';
import { type Arena, newTask } from '../arena.js';
import { type Child, startChild } from '../child.js';
import { type Shape, shapeOf } from '../history.js';
import type { WorkerSetup } from '../worker-setup.js';
import type { DbosRuns } from './dbos-run-worker.js';
import { type Driver, driveCountersign, driveLibrary, driveWorkflow, type Library, workflowIdOf } from './drivers.js';

export const LABELS = {
  countersign: 'Countersign',
  floor: 'Floor',
  temporalAi: 'Temporal AI SDK',
  langgraph: 'LangGraph',
  dbos: 'DBOS',
};
export type Name = keyof typeof LABELS;

/** All but the floor, which has no model and no tools. */
export const AGENTS = ['countersign', 'temporalAi', 'langgraph', 'dbos'] as const;

export interface Contestant extends Driver {
  name: Name;
  worker(): Child;
  /** Kills the worker, and starts another on the same state. */
  crash(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

type Options = Pick<WorkerSetup, 'toolset' | 'careful' | 'approval'> & { shape?: Shape };

let databases = 0;

/** A peer that keeps its state in PostgreSQL gets a database of its own. */
async function setupFor(arena: Arena, name: Name, options: Omit<Options, 'shape'>): Promise<Record<string, string>> {
  const { env, identity, databaseUrl } = arena.stack;
  const library = name === 'langgraph' || name === 'dbos';
  const setup: WorkerSetup = {
    ...options,
    identity,
    approver: arena.approver.entry,
    standIns: await arena.standIns.call('url'),
    databaseUrl: library ? await createDatabase(databaseUrl, `${name}_${++databases}`) : databaseUrl,
    temporalAddress: env.TEMPORAL_ADDRESS ?? '',
    taskQueue: name,
  };
  return { ...env, BENCH_SETUP: JSON.stringify(setup) };
}

export async function startDbosRuns(arena: Arena): Promise<Child<DbosRuns>> {
  return startChild(new URL('dbos-run-worker.js', import.meta.url), await setupFor(arena, 'dbos', { toolset: 'job' }));
}

/** Starts a contestant's worker. Hold it with `await using`. */
export async function enter(arena: Arena, name: Name, { shape, ...options }: Options): Promise<Contestant> {
  const env = await setupFor(arena, name, options);
  const module = new URL(`${name === 'temporalAi' ? 'temporal-ai' : name}-worker.js`, import.meta.url);
  const launch = (): Promise<Child<Library>> => startChild(module, env);

  let current = await launch();
  const profiled = arena.profile && name === 'countersign';
  if (profiled) await current.call('startProfile');
  const worker = (): Child<Library> => current;
  const drivers: Record<Name, () => Driver | Promise<Driver>> = {
    countersign: () => driveCountersign(arena),
    floor: () => driveWorkflow(arena, name, () => [shape]),
    temporalAi: () => driveWorkflow(arena, name, (task) => [task, options.toolset]),
    langgraph: () => driveLibrary(worker),
    dbos: () => driveLibrary(worker),
  };
  return {
    ...(await drivers[name]()),
    name,
    worker,
    async crash() {
      await current.kill();
      current = await launch();
      if (profiled) await current.call('startProfile');
    },
    async [Symbol.asyncDispose]() {
      if (profiled) console.error(`The worker's profile is in ${await current.call('saveProfile')}`);
      await current.kill();
    },
  };
}

/** The activities that Countersign schedules for the job, read from a history. The floor copies them. */
export async function shapeOfJob(arena: Arena): Promise<Shape> {
  await using ours = await enter(arena, 'countersign', { toolset: 'job' });
  const task = newTask();
  await ours.run(task);
  return await shapeOf(arena.temporal, workflowIdOf(task));
}
