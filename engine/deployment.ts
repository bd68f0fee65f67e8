// What a worker's config means for the rows that are there already, and what commands may read of that config.

import type { JsonObject } from '../protocol/json.js';
import { publishConfig, saveDefinitions } from '../store/configs.js';
import type { Services } from './services.js';

/** Publishes the approvers, limits and tools for the service, which has the database and no config. */
export function publishSetup({ database, taskQueue, approvers, limits, catalog }: Services): Promise<void> {
  const written = (time?: number): string | undefined =>
    time === undefined ? undefined : new Date(time).toISOString();
  const entries = [...approvers.values()].map(({ key, keyId, from, until, ...approver }) => ({
    ...approver,
    from: written(from),
    until: written(until),
    publicKey: String(key.export({ type: 'spki', format: 'pem' })),
  }));
  const tools = [...catalog.values()].flatMap(({ direct, name, description, effect, scopes, schema, handlers }) =>
    direct
      ? { name, description, effect, scopes, repeatable: handlers.repeatable || undefined, input: schema as JsonObject }
      : [],
  );
  // A policy that is a function may say 'none', unless its tool is destructive.
  const unsignedTools = [...catalog.values()].flatMap(({ name, effect, signing, handlers }) =>
    handlers.amount && effect === 'write' && !signing ? name : [],
  );
  return publishConfig(database.sql, taskQueue, {
    approvers: entries,
    limits,
    tools,
    unsignedTools,
    toolNames: [...catalog.keys()],
  });
}

export function rememberDefinitions({ database, catalog }: Services): Promise<void> {
  const mutating = [...catalog.values()].filter(({ effect }) => effect !== 'read');
  return saveDefinitions(
    database.sql,
    mutating.map(({ fingerprint, effect, schema }) => ({ fingerprint, effect, input: schema as JsonObject })),
  );
}
