import { type Arena, newTask } from './arena.js';
import type { Contestant } from './contestants/index.js';
import { type CpuMs, meterCpu } from './cpu.js';

export interface Burst {
  latenciesMs: number[];
  perSecond: number;
  /** For each task. */
  cpuMs: CpuMs;
}

/** A closed loop that starts tasks for `seconds`. The clock runs until the last has ended, so all work is counted. */
export async function burst(arena: Arena, who: Contestant, concurrency: number, seconds: number): Promise<Burst> {
  const paidBefore = await paymentsMade(arena);
  const cpuForEach = await meterCpu(arena, who.worker());
  const started = performance.now();
  const latenciesMs: number[] = [];
  const loop = async (): Promise<void> => {
    do latenciesMs.push(await timed(() => who.run(newTask())));
    while (performance.now() - started < seconds * 1000);
  };
  await Promise.all(Array.from({ length: concurrency }, loop));

  const tasks = latenciesMs.length;
  const perSecond = (tasks * 1000) / (performance.now() - started);
  const cpuMs = await cpuForEach(tasks);
  // A task that was refused its payment would still answer, and sooner.
  const paid = (await paymentsMade(arena)) - paidBefore;
  if (who.name !== 'floor' && paid !== tasks) throw new Error(`${who.name} made ${paid} payments in ${tasks} tasks.`);
  return { latenciesMs, perSecond, cpuMs };
}

export async function paymentsMade({ standIns }: Arena): Promise<number> {
  return Object.values((await standIns.call('tally')).payments).reduce((sum, count) => sum + count, 0);
}

export async function timed(work: () => unknown): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}
