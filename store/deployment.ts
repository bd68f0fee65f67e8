// What a ledger is bound to: its Temporal namespace, its witness, and the key to which the witness's records are sealed.
// In any other namespace, every running task would seem to have lost its workflow.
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

/** The workers of all task queues share one witness, named after the first to ask. Returns that name. */
export async function bindWitness(sql: Sql, taskQueue: string): Promise<string> {
  await sql`update deployment set witness = ${taskQueue} where witness is null`;
  return witnessName(sql, taskQueue);
}

export async function witnessName(sql: Sql, taskQueue: string): Promise<string> {
  return only(await sql<{ witness: string | null }>`select witness from deployment`).witness ?? taskQueue;
}

/** In format 2 each task queue had a witness of its own. */
export async function allWitnessNames(sql: Sql, taskQueue: string): Promise<string[]> {
  const rows = await sql<{ name: string }>`
    select witness as name from deployment where witness is not null
    union select task_queue from configs union select ${taskQueue}`;
  return rows.map(({ name }) => name);
}

export async function publishPublicKey(sql: Sql, publicKey: string): Promise<void> {
  await sql`update deployment set public_key = ${publicKey} where public_key is distinct from ${publicKey}`;
}

export async function publishedPublicKey(sql: Sql): Promise<string> {
  const { publicKey } = only(await sql<{ publicKey: string | null }>`select public_key from deployment`);
  if (publicKey) return publicKey;
  throw new Error("No worker that runs the loop has published the deployment's public key yet.");
}
