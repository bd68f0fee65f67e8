// What has no route: the commands that need the deployment secret, or must work while no door does.

import { loadSettings, requireDatabase, type Settings } from '../../config/settings.js';
import type { Database } from '../../store/database.js';
import { checkSchema } from '../../store/schema.js';
import { createLink, type Link } from '../../temporal/link.js';

export { enterFound } from '../../engine/restore.js';
export { readTaskRecord, tasksOfPeriod } from '../../store/audit.js';
export { deploymentId, publishedConfig } from '../../store/configs.js';
export { loadFile } from '../../store/files.js';
export { checkWhole } from '../../store/losses.js';
export { prune } from '../../store/pruning.js';
export { hasLedger, hasTable } from '../../store/schema.js';
export { witnessed } from './witnessed.js';
export type { Database, Link };

export async function withLink<Result>(
  work: (link: Link) => Promise<Result>,
  settings: Settings = loadSettings(),
): Promise<Result> {
  const link = createLink(settings);
  try {
    return await work(link);
  } finally {
    await link.close();
  }
}

/** First checks that the database answers and is migrated. */
export function withLedger<Result>(work: (database: Database, link: Link) => Promise<Result>): Promise<Result> {
  return withLink(async (link) => {
    requireDatabase(link.settings);
    await checkSchema(link.sql);
    return work(link.database as Database, link);
  });
}

export async function isQueueUnused({ settings, use }: Link): Promise<boolean> {
  const { lastPolls } = await import('../../temporal/inspect.js');
  return use(async (temporal) => {
    const { count } = await temporal.workflow.count(`TaskQueue = ${JSON.stringify(settings.taskQueue)}`);
    return count === 0 && (await lastPolls(temporal, settings.taskQueue, 'workflow')).length === 0;
  });
}
