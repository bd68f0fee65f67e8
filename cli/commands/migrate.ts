import type { Command } from 'commander';
import { withLink } from '../../service/maintenance/index.js';
import { migrateBoth } from '../../service/maintenance/migrate.js';
import { print } from '../output.js';

async function run({ fromNamespace }: { fromNamespace?: string }): Promise<void> {
  const done = await withLink((link) => migrateBoth(link, fromNamespace));
  const { migrations, searchAttributes, restarted, moved } = done;
  const summary = (verb: string, names: string[]): string =>
    names.length ? `${verb} ${names.join(', ')}` : 'up to date';
  print(done, [
    `PostgreSQL: ${summary('ran', migrations)}`,
    `Temporal: ${summary('added', searchAttributes)}`,
    ...(restarted > 0 ? [`Workflows started again from their rows: ${restarted}`] : []),
    ...(moved
      ? [`Namespace: now ${moved.to}. Running tasks whose workflows stay in ${moved.from}: ${moved.runningTasks}`]
      : []),
  ]);
}

export function define(command: Command): void {
  command
    .option('--from-namespace <name>', 'move the database from this Temporal namespace to TEMPORAL_NAMESPACE')
    .action(run);
}
