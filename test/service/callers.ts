// The service on PostgreSQL alone, as callers of a door meet it.
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { loadSettings } from '../../config/settings.js';
import { contextOf } from '../../service/operation.js';
import { perform } from '../../service/table.js';

const [{ publicKey }] = parseDeploymentKeys(newDeploymentSecret());

/** A caller whose token a door has verified. */
export const caller = (subject, more = {}) => ({
  tenant: 'acme',
  subject,
  verified: true,
  token: 'a.b.c',
  scopes: [],
  reads: false,
  operates: false,
  approves: false,
  left: AbortSignal.abort(),
  waiting: (wait) => wait(),
  spend() {},
  ...more,
});

/** Every caller has left already, so nothing waits for a worker. `use` stands in for all that Temporal is asked. */
export function serviceOn(database, use = async () => undefined) {
  const settings = loadSettings({ COUNTERSIGN_TASK_QUEUE: 'engine', COUNTERSIGN_PUBLIC_KEY: publicKey });
  const context = contextOf({ settings, database, sql: database.sql, use }, database, { warn() {} });
  return async (who, name, input = {}) => JSON.parse(JSON.stringify(await perform(context, who, name, input)));
}
