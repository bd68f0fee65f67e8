// How a user would run a task on each contestant.
import { setTimeout as sleep } from 'node:timers/promises';
import type { TaskStatus } from '../../../dist/index.js';
import type { Arena } from '../arena.js';
import type { Child } from '../child.js';
import { ANSWER, goalOf, type Task } from '../job.js';

/** A peer that runs tasks in the caller's process. */
export interface Library {
  run(task: Task): Promise<string>;
  resume(task: Task): Promise<string>;
}

export interface Driver {
  /** Runs a task to its end, and throws unless that is the model's answer. */
  run(task: Task): Promise<void>;
  start(task: Task): Promise<unknown>;
  /** Follows a started task, across a crash too, until it ends or waits for a person. */
  follow(task: Task): Promise<'ended' | 'asks'>;
}

const TENANT = 'acme';

/** The peers on Temporal use the same, so that a history is found in one way. */
export const workflowIdOf = ({ id }: Task): string => `${TENANT}/${id}`;

function expectAnswer(answer: unknown): 'ended' {
  if (answer !== ANSWER) throw new Error(`A task ended with ${JSON.stringify(answer)}.`);
  return 'ended';
}

export async function driveCountersign({ stack }: Arena, tenant = TENANT): Promise<Driver> {
  const client = stack.client();
  const token = await stack.token({ tenant });
  const start = (task: Task): Promise<TaskStatus<unknown>> =>
    client.start({ agent: task.key, goal: goalOf(task), id: task.id, token });
  const expectEnd = (status: TaskStatus<unknown>): 'ended' => expectAnswer(status.output ?? status);
  return {
    start,
    run: async (task) => void expectEnd(await client.result(await start(task))),
    async follow(task) {
      for (;;) {
        await sleep(3000);
        const status = await client.status(workflowIdOf(task));
        if (status.waitingFor?.some(({ requestId }) => requestId)) return 'asks';
        if (status.status !== 'running' && status.status !== 'waiting') return expectEnd(status);
      }
    },
  };
}

export function driveWorkflow({ temporal }: Arena, taskQueue: string, argsOf: (task: Task) => unknown[]): Driver {
  const start = (task: Task): Promise<unknown> =>
    temporal.workflow.start('job', { taskQueue, workflowId: workflowIdOf(task), args: argsOf(task) });
  const follow = async (task: Task): Promise<'ended'> =>
    expectAnswer(await temporal.workflow.getHandle(workflowIdOf(task)).result());
  return { start, follow, run: async (task) => void (await start(task).then(() => follow(task))) };
}

export function driveLibrary(worker: () => Child<Library>): Driver {
  const started = new Map<Task, Promise<string | undefined>>();
  return {
    run: async (task) => void expectAnswer(await worker().call('run', task)),
    async start(task) {
      const first = worker();
      started.set(
        task,
        first.call('run', task).catch((error: unknown) => (first.killed ? undefined : String(error))),
      );
    },
    follow: async (task) => expectAnswer((await started.get(task)) ?? (await worker().call('resume', task))),
  };
}
