// Which witness a ledger has, and the key to which its records are sealed.
import { only, type Sql } from './database.js';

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
