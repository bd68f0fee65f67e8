import type { Command } from 'commander';
import { prune, withLedger } from '../../service/maintenance/index.js';
import { asDuration } from '../options.js';
import { print } from '../output.js';

export function define(command: Command): void {
  command
    .requiredOption('--older-than <duration>', 'tasks that ended longer ago than this, such as 90d', asDuration)
    .action(async ({ olderThan }: { olderThan: number }) => {
      const pruned = await withLedger(({ sql }) => prune(sql, olderThan));
      print(pruned, [
        `Tasks pruned: ${pruned.tasks}. Turns dropped: ${pruned.turns}. Calls dropped: ${pruned.calls}. Files dropped: ${pruned.files}.`,
      ]);
    });
}
