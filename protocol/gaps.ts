// What a batch has left undone, for whoever is about to sign it or to call it finished.

import type { OpenRequest } from './request.js';
import { type Effect, hasEnded, isInDoubt, notDone, type TaskState, type TaskStatus } from './task.js';
import { excerpt } from './text.js';

/** A status, or a row of a list. */
export type Task = Omit<TaskStatus, 'usage'>;

/** `completed` does not mean paid, and a task that asks for nothing is easily missed. */
export interface Gaps {
  /** The open tasks that ask for no approval. */
  notReady: Task[];
  /** The calls that were proposed and are not known to be done. */
  notDone: (Effect & { taskId: string })[];
  /** The tasks whose calls do not tell the whole of it. */
  tasksNotDone: { taskId: string; status: TaskState; reason: string }[];
}

function undoneCalls(task: Task): Effect[] {
  const stuck = ({ status }: Effect): boolean =>
    hasEnded(task) ? isInDoubt(status) || status === 'proposed' : status === 'unknown';
  return [...notDone(task.effects), ...task.effects.filter(stuck)];
}

function whyListed(task: Task, isPaymentRun: boolean): string | undefined {
  const { status, error, effects } = task;
  if (status === 'failed' || status === 'cancelled') return error ? `${status}: ${excerpt(error.message)}` : status;
  // A parent's children are in its batch, and speak for themselves.
  if (status !== 'completed' || task.children || undoneCalls(task).length > 0) return undefined;
  if (effects.length === 0) return 'completed, and changed nothing';
  if (!isPaymentRun || effects.some(({ amount }) => amount)) return undefined;
  return `completed, and moved no money (${[...new Set(effects.map(({ tool }) => tool))].join(', ')})`;
}

/** `tasks` come with their effects, and `approvals` are all that the batch has open. */
export function gapsIn(tasks: Task[], approvals: OpenRequest[] = []): Gaps {
  const isPaymentRun = [...approvals, ...tasks.flatMap(({ effects }) => effects)].some(({ amount }) => amount);
  const asking = new Set(approvals.map(({ taskId }) => taskId));
  return {
    notReady: tasks.filter((task) => !hasEnded(task) && !asking.has(task.taskId)),
    notDone: tasks.flatMap((task) => undoneCalls(task).map((effect) => ({ taskId: task.taskId, ...effect }))),
    tasksNotDone: tasks.flatMap((task) => {
      const reason = whyListed(task, isPaymentRun);
      return reason ? { taskId: task.taskId, status: task.status, reason } : [];
    }),
  };
}
