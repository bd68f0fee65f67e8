import type { Command } from 'commander';
import { cancelTask } from '../../client/cancel.js';
import { withLink } from '../link.js';
import { print } from '../output.js';

export function define(command: Command): void {
  command.argument('<task>', 'a task ID such as acme/inv-1042').action(async (taskId: string) => {
    const status = await withLink((link) => cancelTask(link, taskId));
    print(status, [`${status.taskId}: ${status.status}`]);
  });
}
