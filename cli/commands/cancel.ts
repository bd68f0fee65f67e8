import type { Command } from 'commander';
import { cancelTask, taskStatus } from '../../client/calls.js';
import { hasEnded, TERMINATED } from '../../protocol/task.js';
import { shellWord } from '../../protocol/text.js';
import { byOption } from '../options.js';
import { note, print } from '../output.js';
import { addSelection, checkSelection } from '../selection.js';
import { withService } from '../service.js';
import { type CancelOptions, cancelMany, isExpired } from '../tasks/cancel-many.js';
import { statusLines } from '../tasks/status-text.js';

function cancelOne(taskId: string, by: string): Promise<void> {
  return withService(async (service) => {
    const asked = await cancelTask(service, taskId, by);
    // Most tasks end at once, so a short wait spares the reader a list of waits that are already over.
    const task = hasEnded(asked) ? asked : await taskStatus(service, taskId, '3s').catch(() => asked);
    print(task, statusLines(service.settings, task));
    if (!hasEnded(task)) {
      note(
        `It is cancelled, and ends once a worker runs and nothing that it has sent is in doubt. To watch: countersign status ${shellWord(taskId)} --follow`,
      );
    } else if (task.error?.code === TERMINATED.code) {
      note('The task was terminated. Nothing that it left in doubt is sent again.');
    } else if (isExpired(task)) {
      note('The task had expired. It is now cancelled too, so running it again asks nobody and pays nothing.');
    } else if (task.status !== 'cancelled')
      note(
        'The task had already ended, so nothing was cancelled. A mandate that it granted stays in force until `countersign mandate end`.',
      );
  });
}

function cancel(ids: string[], options: CancelOptions): Promise<void> {
  checkSelection(ids, options);
  const [id] = ids;
  if (id !== undefined && ids.length === 1) return cancelOne(id, options.by);
  return withService((service) => cancelMany(service, ids, options));
}

export function define(command: Command): void {
  addSelection(command.argument('[task...]', 'a task ID such as acme/inv-1042'), 'open tasks')
    .addOption(byOption())
    .option('--yes', 'cancel several without being asked')
    .action(cancel);
}
