// One Temporal, one PostgreSQL, one model and one bank, for a whole run.
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { type Stack, startStack, type TestApprover, testApprover } from '../../dist/testing/index.js';
import { type Child, startChild } from './child.js';
import type { Key, Task } from './job.js';
import type { StandIns } from './stand-ins.js';

export interface Arena {
  stack: Stack;
  temporal: Client;
  standIns: Child<StandIns>;
  approver: TestApprover;
  /** From `--tasks`, for the sections that take it. */
  tasks: number | undefined;
  /** From `--profile`. */
  profile: boolean;
  /** Picks a size: the real one, or a tiny one that only shows that the benchmark works. */
  size<Size>(full: Size, smoke: Size): Size;
  stop(): Promise<void>;
}

export interface ArenaOptions {
  smoke: boolean;
  profile: boolean;
  tasks?: number;
}

export async function openArena({ smoke, tasks, profile }: ArenaOptions): Promise<Arena> {
  const stack = await startStack({ onProgress: console.error });
  const standIns = await startChild<StandIns>(new URL('./stand-ins.js', import.meta.url));
  const connection = await Connection.connect({ address: stack.env.TEMPORAL_ADDRESS });
  return {
    stack,
    temporal: new Client({ connection }),
    standIns,
    approver: testApprover(),
    tasks,
    profile,
    size: (full, tiny) => (smoke ? tiny : full),
    async stop() {
      await Promise.all([standIns.kill(), connection.close()]);
      await stack.stop();
    },
  };
}

let invoices = 0;

export const newTask = (key: Key = 'step'): Task => ({ id: `INV-${++invoices}`, key });

export async function until(what: string, holds: () => Promise<boolean>, minutes = 3): Promise<void> {
  const deadline = Date.now() + minutes * 60_000;
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
    await sleep(250);
  }
}
