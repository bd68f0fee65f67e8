import type { Command } from 'commander';
import { cancelTask } from '../../client/cancel.js';
import { hasEnded, TERMINATED } from '../../protocol/task.js';
import { shellWord } from '../../protocol/text.js';
import { withLink } from '../link.js';
import { note, print } from '../output.js';
import { statusLines } from '../tasks/status-text.js';

function cancel(taskId: string): Promise<void> {
  return withLink(async (link) => {
    const task = await cancelTask(link, taskId);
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

export function define(command: Command): void {
  command.argument('<task>', 'a task ID such as acme/inv-1042').action(cancel);
}
