import { requireDatabase } from '../../config/settings.js';
import { temporalTarget } from '../../config/temporal.js';
import type { Database } from '../../store/database.js';
import { checkNamespace, moveNamespace } from '../../store/deployment.js';
import { isBound } from '../../store/old-runs.js';
import { hasOldWorkflows, migrate } from '../../store/schema.js';
import { addSearchAttributes } from '../../temporal/attributes.js';
import type { Link } from '../../temporal/link.js';
import { renewSchedules } from '../calendars.js';
import { prepareRestarts, restartWorkflows } from './restart.js';

export interface Migrated {
  migrations: string[];
  searchAttributes: string[];
  /** How many workflows of an older release were started again from their rows. */
  restarted: number;
  moved?: { from: string; to: string; runningTasks: number };
}

/**
 * Checks the namespace first, since in a wrong one the upgrade would find no worker to refuse and no cancellation to
 * copy.
 */
async function prepareUpgrade(link: Link, to: string, from?: string): Promise<string[]> {
  const placed = from !== undefined || ((await isBound(link.sql)) && (await checkNamespace(link.sql, to)));
  return prepareRestarts(link, placed);
}

/** Brings both stores up to this release, and is safe to run twice. `from` moves the ledger out of that namespace. */
export async function migrateBoth(link: Link, from?: string): Promise<Migrated> {
  const { namespace: to } = temporalTarget(link.settings);
  const target = requireDatabase(link.settings);
  const oldQueues = (await hasOldWorkflows(link.sql)) && (await prepareUpgrade(link, to, from));
  const migrations = await migrate(target);
  if (from === undefined) await checkNamespace(link.sql, to);
  // The attributes are added before a move, because that also shows that the new namespace exists.
  const searchAttributes = await addSearchAttributes(link);
  await renewSchedules(link);
  const moved = from === undefined ? undefined : { from, to, runningTasks: await moveNamespace(link.sql, from, to) };
  const restarted = oldQueues ? await restartWorkflows(link, link.database as Database, oldQueues) : 0;
  return { migrations, searchAttributes, restarted, moved };
}
