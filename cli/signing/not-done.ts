// What a batch has left undone. `completed` does not mean paid, and a task that asks for nothing is easily missed.
import { formatMoney } from '../../protocol/money.js';
import { type Effect, hasEnded, isInDoubt, notDone, type TaskState, type TaskStatus } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { keysText } from '../format.js';

/** A status, or a row of a list. */
export type Task = Omit<TaskStatus, 'usage'>;

interface Gaps {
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
  if (status !== 'completed' || undoneCalls(task).length > 0) return undefined;
  if (effects.length === 0) return 'completed, and changed nothing';
  if (!isPaymentRun || effects.some(({ amount }) => amount)) return undefined;
  return `completed, and moved no money (${[...new Set(effects.map(({ tool }) => tool))].join(', ')})`;
}

export function gapsIn(tasks: Task[]): Gaps {
  const isPaymentRun = tasks.some(({ effects }) => effects.some(({ amount }) => amount));
  return {
    notDone: tasks.flatMap((task) => undoneCalls(task).map((effect) => ({ taskId: task.taskId, ...effect }))),
    tasksNotDone: tasks.flatMap((task) => {
      const reason = whyListed(task, isPaymentRun);
      return reason ? { taskId: task.taskId, status: task.status, reason } : [];
    }),
  };
}

export function gapLines(gaps: Gaps): string[] {
  return [
    ...gaps.notDone.map(({ taskId, tool, amount, status, ...keyed }) => {
      const call = [tool, amount && formatMoney(amount), keysText(keyed)].filter(Boolean).join(', ');
      return `${taskId}: ${call} (${isInDoubt(status) ? 'in doubt' : status.replace('_', ' ')})`;
    }),
    ...gaps.tasksNotDone.map(({ taskId, reason }) => `${taskId}: ${reason}`),
  ];
}
