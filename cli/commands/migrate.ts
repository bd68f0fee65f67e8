import type { Command } from 'commander';
import type { Link } from '../../client/link.js';
import { addSearchAttributes } from '../../client/prepare.js';
import { renewSchedules } from '../../client/schedules.js';
import { requireDatabase } from '../../config/settings.js';
import { temporalTarget } from '../../config/temporal.js';
import { checkNamespace, moveNamespace } from '../../store/namespace.js';
import { migrate } from '../../store/schema.js';
import { withLink } from '../link.js';
import { print } from '../output.js';

interface Migrated {
  migrations: string[];
  searchAttributes: string[];
  moved?: { from: string; to: string; runningTasks: number };
}

export async function migrateBoth(link: Link, from?: string): Promise<Migrated> {
  const { namespace: to } = temporalTarget(link.settings);
  const migrations = await migrate(requireDatabase(link.settings));
  if (from === undefined) await checkNamespace(link.sql, to);
  // Before a move, because it also shows that the new namespace exists.
  const searchAttributes = await addSearchAttributes(link);
  await renewSchedules(link);
  if (from === undefined) return { migrations, searchAttributes };
  return { migrations, searchAttributes, moved: { from, to, runningTasks: await moveNamespace(link.sql, from, to) } };
}

async function run({ fromNamespace }: { fromNamespace?: string }): Promise<void> {
  const done = await withLink((link) => migrateBoth(link, fromNamespace));
  const { migrations, searchAttributes, moved } = done;
  const summary = (verb: string, names: string[]): string =>
    names.length ? `${verb} ${names.join(', ')}` : 'up to date';
  print(done, [
    `PostgreSQL: ${summary('ran', migrations)}`,
    `Temporal: ${summary('added', searchAttributes)}`,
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
