// A ledger belongs to one Temporal namespace. In any other, every running task would seem to have lost its workflow.
import { CountersignError } from '../protocol/errors.js';
import { only, type Sql } from './database.js';

const boundNamespace = async (sql: Sql): Promise<string | null> =>
  only(await sql<{ namespace: string | null }>`select namespace from deployment`).namespace;

/** Refuses any namespace but the ledger's. Returns false if the ledger has none yet. */
export async function checkNamespace(sql: Sql, namespace: string): Promise<boolean> {
  const bound = await boundNamespace(sql);
  if (bound === null || bound === namespace) return bound !== null;
  throw new CountersignError(
    'invalid_config',
    `This database belongs to the Temporal namespace "${bound}", and not to "${namespace}". Check TEMPORAL_NAMESPACE and DATABASE_URL. To move it, run \`countersign migrate --from-namespace ${bound}\`.`,
  );
}

/** The first namespace to ask gets the ledger. */
export async function bindNamespace(sql: Sql, namespace: string): Promise<void> {
  await sql`update deployment set namespace = ${namespace} where namespace is null`;
  await checkNamespace(sql, namespace);
}

/** Returns the number of running tasks, whose workflows stay behind. */
export async function moveNamespace(sql: Sql, from: string, to: string): Promise<number> {
  if (from === to) {
    throw new CountersignError('invalid_input', `Set TEMPORAL_NAMESPACE to the new namespace. It is still "${to}".`);
  }
  await sql`update deployment set namespace = ${to} where namespace = ${from} or namespace is null`;
  await checkNamespace(sql, to);
  return only(await sql<{ count: number }>`select count(*)::int from tasks where state = 'running'`).count;
}
