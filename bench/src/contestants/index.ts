import { createDatabase } from '../../../dist/store/schema.js';
import { type Arena, newTask } from '../arena.js';
import { type Child, startChild } from '../child.js';
import { type Shape, shapeOf } from '../history.js';
import type { WorkerSetup } from '../worker-setup.js';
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
  crash(meanwhile?: () => Promise<unknown>): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

type Options = Pick<WorkerSetup, 'toolset' | 'careful' | 'approval'> & { shape?: Shape };

let databases = 0;

/** Starts a contestant's worker. Hold it with `await using`. */
export async function enter(arena: Arena, name: Name, { shape, ...options }: Options): Promise<Contestant> {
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
  const module = new URL(`${name === 'temporalAi' ? 'temporal-ai' : name}-worker.js`, import.meta.url);
  const launch = (): Promise<Child<Library>> => startChild(module, { ...env, BENCH_SETUP: JSON.stringify(setup) });

  let current = await launch();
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
    async crash(meanwhile) {
      await current.kill();
      await meanwhile?.();
      current = await launch();
    },
    [Symbol.asyncDispose]: () => current.kill(),
  };
}

/** The activities that Countersign schedules for the job, read from a history. The floor copies them. */
export async function shapeOfJob(arena: Arena): Promise<Shape> {
  await using ours = await enter(arena, 'countersign', { toolset: 'job' });
  const task = newTask();
  await ours.run(task);
  return await shapeOf(arena.temporal, workflowIdOf(task));
}
