// CPU time by process, so that other work on the machine is not counted.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import type { Arena } from './arena.js';
import type { Child } from './child.js';

export const PROCESSES = {
  worker: 'Worker',
  postgres: 'PostgreSQL',
  temporal: 'Temporal',
  cli: 'CLI',
  client: 'Client',
  standIns: 'Model and bank',
  all: 'All',
};

export type CpuMs = Record<keyof typeof PROCESSES, number>;

export const eachProcess = (value: (name: keyof CpuMs) => number): CpuMs =>
  Object.fromEntries(Object.keys(PROCESSES).map((name) => [name, value(name as keyof CpuMs)])) as CpuMs;

const MS_PER_TICK = 10;

interface Stat {
  pid: number;
  parent: number;
  name: string;
  ownMs: number;
  /** Of its children that have ended. */
  reapedMs: number;
}

/** Empty if the process has ended meanwhile. */
function statOf(pid: number): Stat[] {
  try {
    const [, name = '', rest = ''] = /\((.*)\) (.*)/s.exec(readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? [];
    const [, parent = 0, ...fields] = rest.split(' ').map(Number);
    const [user = 0, system = 0, reapedUser = 0, reapedSystem = 0] = fields.slice(9);
    const reapedMs = (reapedUser + reapedSystem) * MS_PER_TICK;
    return [{ pid, parent, name, ownMs: (user + system) * MS_PER_TICK, reapedMs }];
  } catch {
    return [];
  }
}

/** The servers and the commands are descendants of this process. Only Linux says what they have used. */
function ofDescendants(): Pick<CpuMs, 'postgres' | 'temporal' | 'cli'> {
  if (!existsSync('/proc/self/stat')) return { postgres: Number.NaN, temporal: Number.NaN, cli: Number.NaN };
  const stats = readdirSync('/proc').map(Number).filter(Number.isInteger).flatMap(statOf);
  const children = Map.groupBy(stats, ({ parent }) => parent);
  const under = (pid: number): Stat[] => (children.get(pid) ?? []).flatMap((child) => [child, ...under(child.pid)]);
  const usedBy = (program: string): number =>
    under(process.pid)
      .filter(({ name }) => name === program)
      .reduce((sum, { ownMs, reapedMs }) => sum + ownMs + reapedMs, 0);
  return { postgres: usedBy('postgres'), temporal: usedBy('temporal'), cli: statOf(process.pid)[0]?.reapedMs ?? 0 };
}

async function cpuSoFar({ standIns }: Arena, worker: Child): Promise<CpuMs> {
  const { user, system } = process.cpuUsage();
  const parts = {
    ...ofDescendants(),
    worker: (await worker.call('usage')).cpuMs,
    client: (user + system) / 1000,
    standIns: (await standIns.call('usage')).cpuMs,
  };
  return { ...parts, all: Object.values(parts).reduce((sum, ms) => sum + ms) };
}

/** Starts a meter. What it returns gives the CPU since then, for each of `count` things. */
export async function meterCpu(arena: Arena, worker: Child): Promise<(count: number) => Promise<CpuMs>> {
  const before = await cpuSoFar(arena, worker);
  return async (count) => {
    const after = await cpuSoFar(arena, worker);
    return eachProcess((name) => (after[name] - before[name]) / count);
  };
}
