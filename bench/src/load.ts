import { cpus } from 'node:os';
import { type Arena, newTask } from './arena.js';
import type { Contestant } from './contestants/index.js';
import { median } from './report.js';

/** The servers' share is whatever the machine did besides the other three. */
export type CpuMs = Record<'worker' | 'client' | 'standIns' | 'servers' | 'machine', number>;

export interface Burst {
  latenciesMs: number[];
  perSecond: number;
  /** For each task. */
  cpuMs: CpuMs;
}

const eachShare = (value: (share: keyof CpuMs) => number): CpuMs => ({
  worker: value('worker'),
  client: value('client'),
  standIns: value('standIns'),
  servers: value('servers'),
  machine: value('machine'),
});

export const medianCpuMs = (rounds: Burst[]): CpuMs =>
  eachShare((share) => median(rounds.map(({ cpuMs }) => cpuMs[share])));

async function cpuSoFar(arena: Arena, who: Contestant): Promise<CpuMs> {
  const worker = (await who.worker().call('usage')).cpuMs;
  const standIns = (await arena.standIns.call('usage')).cpuMs;
  const { user, system } = process.cpuUsage();
  const client = (user + system) / 1000;
  const machine = cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);
  return { worker, client, standIns, servers: machine - worker - client - standIns, machine };
}

/** For each of so many things. */
export interface Cost {
  ms: number;
  cpuMs: CpuMs;
}

export async function costOf(arena: Arena, who: Contestant, count: number, work: () => unknown): Promise<Cost> {
  const before = await cpuSoFar(arena, who);
  const ms = await timed(work);
  const after = await cpuSoFar(arena, who);
  return { ms: ms / count, cpuMs: eachShare((share) => (after[share] - before[share]) / count) };
}

/** A closed loop that starts tasks for `seconds`. The clock runs until the last has ended, so all work is counted. */
export async function burst(arena: Arena, who: Contestant, concurrency: number, seconds: number): Promise<Burst> {
  const paidBefore = await paymentsMade(arena);
  const before = await cpuSoFar(arena, who);
  const started = performance.now();
  const latenciesMs: number[] = [];
  const loop = async (): Promise<void> => {
    do latenciesMs.push(await timed(() => who.run(newTask())));
    while (performance.now() - started < seconds * 1000);
  };
  await Promise.all(Array.from({ length: concurrency }, loop));

  const tasks = latenciesMs.length;
  const perSecond = (tasks * 1000) / (performance.now() - started);
  const after = await cpuSoFar(arena, who);
  // A task that was refused its payment would still answer, and sooner.
  const paid = (await paymentsMade(arena)) - paidBefore;
  if (who.name !== 'floor' && paid !== tasks) throw new Error(`${who.name} made ${paid} payments in ${tasks} tasks.`);
  return { latenciesMs, perSecond, cpuMs: eachShare((share) => (after[share] - before[share]) / tasks) };
}

export async function paymentsMade({ standIns }: Arena): Promise<number> {
  return Object.values((await standIns.call('tally')).payments).reduce((sum, count) => sum + count, 0);
}

export async function timed(work: () => unknown): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}
