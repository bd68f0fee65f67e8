import type { Command } from 'commander';
import type { Link } from '../../client/link.js';
import { addSearchAttributes } from '../../client/prepare.js';
import { requireDatabaseUrl } from '../../config/settings.js';
import { migrate } from '../../store/schema.js';
import { withLink } from '../link.js';
import { print } from '../output.js';

export async function migrateBoth(link: Link): Promise<{ migrations: string[]; searchAttributes: string[] }> {
  return {
    migrations: await migrate(requireDatabaseUrl(link.settings)),
    searchAttributes: await addSearchAttributes(link),
  };
}

export function define(command: Command): void {
  command.action(async () => {
    const done = await withLink(migrateBoth);
    const summary = (verb: string, names: string[]): string =>
      names.length ? `${verb} ${names.join(', ')}` : 'up to date';
    print(done, [
      `PostgreSQL: ${summary('ran', done.migrations)}`,
      `Temporal: ${summary('added', done.searchAttributes)}`,
    ]);
  });
}
