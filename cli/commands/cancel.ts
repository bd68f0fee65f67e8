import type { Command } from 'commander';
import { cancelTask } from '../../client/task.js';
import { checkLabel } from '../../protocol/ids.js';
import { hasEnded, TERMINATED } from '../../protocol/task.js';
import { shellWord } from '../../protocol/text.js';
import { withLink } from '../link.js';
import { byOption } from '../options.js';
import { note, print } from '../output.js';
import { addSelection, checkSelection } from '../selection.js';
import { type CancelOptions, cancelMany } from '../tasks/cancel-many.js';
import { statusLines } from '../tasks/status-text.js';

function cancelOne(taskId: string, by: string): Promise<void> {
  return withLink(async (link) => {
    const task = await cancelTask(link, taskId, by);
    print(task, statusLines(link.settings, task));
    if (!hasEnded(task)) {
      note(`It ends once any started effect has settled. To watch: countersign status ${shellWord(taskId)} --follow`);
    } else if (task.error?.code === TERMINATED.code) {
      note(
        link.database
          ? 'The task was terminated. Nothing that it left unsettled is sent again.'
          : 'The task was terminated, and what it left unsettled may be sent again. To stop that, run this with DATABASE_URL.',
      );
    } else if (task.status !== 'cancelled') note('The task had already ended, so nothing was cancelled.');
  });
}

function cancel(ids: string[], options: CancelOptions): Promise<void> {
  checkSelection(ids, options);
  checkLabel('name of whoever cancels', options.by);
  const [id] = ids;
  if (id !== undefined && ids.length === 1) return cancelOne(id, options.by);
  return withLink((link) => cancelMany(link, ids, options));
}

export function define(command: Command): void {
  addSelection(command.argument('[task...]', 'a task ID such as acme/inv-1042'), 'open tasks')
    .addOption(byOption())
    .option('--yes', 'cancel several without being asked')
    .action(cancel);
}
