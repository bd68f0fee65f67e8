import pMap from 'p-map';
import type { Link } from '../../client/link.js';
import { listTasks, type TaskListing } from '../../client/list.js';
import { cancelTask, taskStatus } from '../../client/task.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { type Effect, hasEnded, isInDoubt, type TaskStatus } from '../../protocol/task.js';
import { moneyText, table } from '../format.js';
import { print } from '../output.js';
import { isOfTool, type Selection } from '../selection.js';
import { confirm, display } from '../signing/terminal.js';
import { AT_ONCE, statusesOf } from './statuses.js';

export type CancelOptions = Selection & { by: string; yes?: true };

const unfinished = ({ effects }: TaskStatus): Effect[] =>
  effects.filter(({ status }) => status === 'proposed' || isInDoubt(status));

async function matching(link: Link, selection: Selection): Promise<TaskStatus[]> {
  const { batch, tenant, tool } = selection;
  const open = new Map<string, TaskListing>();
  // A task that changes its state between two of these lists is in the third.
  for (const status of ['running', 'waiting', 'running'] as const) {
    for (const task of await listTasks(link, { batch, tenant, status, limit: Infinity })) open.set(task.taskId, task);
  }
  const tasks = (await statusesOf(link, [...open.values()])).filter((task) => !hasEnded(task));
  if (tool === undefined) return tasks;
  const unread = tasks.find(({ incomplete, effects }) => incomplete && effects.length === 0);
  if (!unread) return tasks.filter((task) => unfinished(task).some((call) => isOfTool(selection, call.tool)));
  throw new CountersignError(
    'unavailable',
    `Nothing was cancelled, since --tool needs the calls of ${unread.taskId}. ${unread.incomplete} \`freeze --tool\` needs no worker.`,
  );
}

function rowOf(task: TaskStatus): (string | undefined)[] {
  const calls = unfinished(task).map(({ tool, amount, status }) =>
    [tool, moneyText(amount), isInDoubt(status) && '(sent, and in doubt)'].filter(Boolean).join(' '),
  );
  return [task.taskId, task.status, calls.join('; ') || (task.incomplete && 'not known')];
}

export async function cancelMany(link: Link, ids: string[], options: CancelOptions): Promise<void> {
  const chosen =
    ids.length > 0
      ? await pMap(new Set(ids), (id) => taskStatus(link, id), { concurrency: AT_ONCE })
      : await matching(link, options);
  if (chosen.length === 0) throw new CountersignError('not_found', 'No open task matches, so nothing was cancelled.');
  display(table([['TASK', 'STATUS', 'UNFINISHED CALLS'], ...chosen.map(rowOf)]));
  await confirm(`Cancel these ${chosen.length}?`, options.yes, 'cancelled');

  const failed: { taskId: string; message: string }[] = [];
  const cancel = ({ taskId }: TaskStatus): Promise<TaskStatus | never[]> =>
    cancelTask(link, taskId, options.by).catch((error: unknown) => {
      failed.push({ taskId, message: messageOf(error) });
      return [];
    });
  const tasks = (await pMap(chosen, cancel, { concurrency: AT_ONCE })).flat();
  const tooLate = tasks.filter((task) => hasEnded(task) && task.status !== 'cancelled');
  print({ tasks, failed }, [
    ...failed.map(({ taskId, message }) => `${taskId} may not be cancelled: ${message}`),
    ...tooLate.map(({ taskId, status }) => `${taskId} had already ended as ${status}.`),
    `Cancelled: ${tasks.length - tooLate.length} of ${chosen.length}. A send that has begun still ends.`,
  ]);
  if (failed.length > 0) process.exitCode = 1;
}
