import pMap from 'p-map';
import { cancelTask, taskStatus, tasksWithEffects } from '../../client/calls.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import type { Task } from '../../protocol/gaps.js';
import { type Effect, hasEnded, isInDoubt, type TaskStatus } from '../../protocol/task.js';
import type { Service } from '../../service/local.js';
import { moneyText, table } from '../format.js';
import { print } from '../output.js';
import { isOfTool, type Selection } from '../selection.js';
import { AT_ONCE } from '../service.js';
import { confirm, display } from '../signing/terminal.js';

export type CancelOptions = Selection & { by: string; yes?: true };

/** An expired line has ended, but running its file again would take it up, so a cancellation still counts. */
export const isExpired = ({ error }: Task): boolean => error?.code === 'expired';

const unfinished = (task: Task): Effect[] =>
  task.effects.filter(({ status }) => status === 'proposed' || isInDoubt(status) || isExpired(task));

async function matching(service: Service, selection: Selection): Promise<Task[]> {
  const { batch, tenant, tool } = selection;
  const tasks = await tasksWithEffects(service, { batch, tenant }, batch === undefined ? 'open' : 'all');
  return tasks
    .filter((task) => !hasEnded(task) || isExpired(task))
    .filter((task) => tool === undefined || unfinished(task).some((call) => isOfTool(selection, call.tool)));
}

function rowOf(task: Task): (string | undefined)[] {
  const calls = unfinished(task).map(({ tool, amount, status }) =>
    [tool, moneyText(amount), isInDoubt(status) && '(sent, and in doubt)'].filter(Boolean).join(' '),
  );
  return [task.taskId, isExpired(task) ? 'expired' : task.status, calls.join('; ') || undefined];
}

export async function cancelMany(service: Service, ids: string[], options: CancelOptions): Promise<void> {
  const chosen =
    ids.length > 0
      ? await pMap(new Set(ids), (id) => taskStatus(service, id), { concurrency: AT_ONCE })
      : await matching(service, options);
  if (chosen.length === 0) throw new CountersignError('not_found', 'No open task matches, so nothing was cancelled.');
  display(table([['TASK', 'STATUS', 'UNFINISHED CALLS'], ...chosen.map(rowOf)]));
  await confirm(`Cancel these ${chosen.length}?`, options.yes, 'cancelled');

  const failed: { taskId: string; message: string }[] = [];
  const cancel = ({ taskId }: Task): Promise<TaskStatus | never[]> =>
    cancelTask(service, taskId, options.by).catch((error: unknown) => {
      failed.push({ taskId, message: messageOf(error) });
      return [];
    });
  const tasks = (await pMap(chosen, cancel, { concurrency: AT_ONCE })).flat();
  const tooLate = tasks.filter((task) => hasEnded(task) && task.status !== 'cancelled' && !isExpired(task));
  print({ tasks, failed }, [
    ...failed.map(({ taskId, message }) => `${taskId} may not be cancelled: ${message}`),
    ...tooLate.map(({ taskId, status }) => `${taskId} had already ended as ${status}.`),
    `Cancelled: ${tasks.length - tooLate.length} of ${chosen.length}. A send that has begun still ends.`,
  ]);
  if (failed.length > 0) process.exitCode = 1;
}
