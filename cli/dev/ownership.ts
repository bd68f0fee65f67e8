// `dev` mints tokens for anyone and holds an operator's key. So on servers that the environment names, it works only
// with a ledger and a task queue that it began itself.

import type { Config } from '../../config/define.js';
import { type Environment, loadSettings, readDevSettings, type Settings } from '../../config/settings.js';
import { temporalTarget } from '../../config/temporal.js';
import { CountersignError } from '../../protocol/errors.js';
import {
  deploymentId,
  hasLedger,
  hasTable,
  isQueueUnused,
  type Link,
  publishedConfig,
  withLink,
} from '../../service/maintenance/index.js';
import { DEV_APPROVER, readDevFile, writeDevFile } from './folder.js';

/** One line for each ledger and task queue. */
const OWNED = 'owned';

const owned = (): string[] | undefined => readDevFile(OWNED)?.split('\n');

const ledgerName = async ({ sql }: Link): Promise<string> => `ledger ${await deploymentId(sql)}`;

function queueName(settings: Settings): string {
  const { connectionOptions, namespace } = temporalTarget(settings);
  return `queue ${connectionOptions.address} ${namespace} ${settings.taskQueue}`;
}

/** A folder from before the list was kept has only the settings of its last run to go by. */
function lastRun(): Settings | undefined {
  const variables = readDevSettings();
  return variables && !owned() ? loadSettings(variables) : undefined;
}

/** An earlier `dev` may have joined a real ledger, whose workers then went on to publish approvers of their own. */
async function hasOtherApprovers({ sql, settings }: Link, config: Config | undefined): Promise<boolean> {
  if (!config || !(await hasTable(sql, 'configs'))) return false;
  const known = [DEV_APPROVER, ...(config.approvers ?? []).map(({ subject }) => subject)];
  const published = await publishedConfig(sql, settings.taskQueue);
  return published?.approvers.some(({ subject }) => !known.includes(subject)) ?? false;
}

async function isOwnLedger(link: Link, config: Config | undefined): Promise<boolean> {
  if (!(await hasLedger(link.sql)) || owned()?.includes(await ledgerName(link))) return true;
  const before = lastRun()?.database;
  const now = link.settings.database;
  return before?.url === now?.url && before?.schema === now?.schema && !(await hasOtherApprovers(link, config));
}

/** On another deployment's queue, `dev` would take its tasks and fail them. */
async function isOwnQueue(link: Link): Promise<boolean> {
  const name = queueName(link.settings);
  const before = lastRun();
  if (owned()?.includes(name) || (before && queueName(before) === name)) return true;
  return isQueueUnused(link);
}

/** Only reads, so that a refusal leaves the servers and the folder as they were. */
export async function checkOwnership(configured: Environment, config: Config | undefined): Promise<void> {
  await withLink(async (link) => {
    if (configured.DATABASE_URL && !(await isOwnLedger(link, config))) {
      throw new CountersignError(
        'refused',
        'DATABASE_URL names a ledger that `dev` did not make from this folder, and its keys must not count there. Unset DATABASE_URL, or name an empty database.',
      );
    }
    if (configured.TEMPORAL_ADDRESS && !(await isOwnQueue(link))) {
      throw new CountersignError(
        'refused',
        `Another deployment uses the task queue "${link.settings.taskQueue}" at TEMPORAL_ADDRESS, and \`dev\` would take its tasks. Unset TEMPORAL_ADDRESS, or set TEMPORAL_NAMESPACE to an empty namespace.`,
      );
    }
  }, loadSettings(configured));
}

export async function recordOwnership(link: Link, configured: Environment): Promise<void> {
  // The port of `dev`'s own Temporal may lead to another server one day, such as through a tunnel.
  const queues = configured.TEMPORAL_ADDRESS ? [queueName(link.settings)] : [];
  const names = new Set([...(owned() ?? []), await ledgerName(link), ...queues]);
  writeDevFile(OWNED, [...names].join('\n'));
}
