// How `--wait` tells a script what became of its tasks. `completed` does not mean paid.

import { type Gaps, gapsIn, type Task } from '../../protocol/gaps.js';
import { groupBy } from '../../protocol/groups.js';
import { formatMoney } from '../../protocol/money.js';
import { isInDoubt, type TaskError } from '../../protocol/task.js';
import { keysText } from '../format.js';

const FAILED = 1;
const NOT_DONE = 3;

/** A task of one call fails with that call's result, where an agent's task would have read it and completed. */
const CALL_RESULTS: (TaskError['code'] | undefined)[] = [
  'failed',
  'invalid_args',
  'forbidden',
  'conflict',
  'rejected',
  'expired',
  'limit_exceeded',
];

/** What a batch or a task has left undone, in words. */
export function gapLines({ notDone, tasksNotDone }: Gaps): string[] {
  const calls = notDone.map(({ taskId, tool, amount, status, ...keyed }) => {
    const call = [tool, amount && formatMoney(amount), keysText(keyed)].filter(Boolean).join(', ');
    return { taskId, text: `${call} (${isInDoubt(status) ? 'in doubt' : status.replace('_', ' ')})` };
  });
  const reasons = tasksNotDone.map(({ taskId, reason }) => ({ taskId, text: reason }));
  // One line to a task, so that a reader counts each once.
  const byTask = groupBy([...calls, ...reasons], ({ taskId }) => taskId);
  return [...byTask].map(([taskId, all]) => `${taskId}: ${all.map(({ text }) => text).join('; ')}`);
}

/** The mutating calls of a task that are not known to be done, in words. */
export function undoneLines(task: Task): string[] {
  const lines = gapLines({ ...gapsIn([task]), tasksNotDone: [] });
  if (task.children?.notDone)
    lines.push(`${task.taskId}: ${task.children.notDone} of its children left something not done`);
  const unlisted = task.incomplete !== undefined;
  return unlisted ? [...lines, `${task.taskId}: not all of its calls could be read`] : lines;
}

export function exitCodeOf(task: Task): number {
  if (task.status !== 'completed') return FAILED;
  return undoneLines(task).length > 0 ? NOT_DONE : 0;
}

/** A file's lines count alike, whether an agent or a direct call left a payment unmade. A failure outweighs that. */
export function exitCodeOfAll(tasks: Task[]): number {
  const codes = tasks.map((task) =>
    CALL_RESULTS.includes(task.error?.code) && undoneLines(task).length > 0 ? NOT_DONE : exitCodeOf(task),
  );
  return [FAILED, NOT_DONE].find((code) => codes.includes(code)) ?? 0;
}
