import type { Sql } from './database.js';

export const bytesOf = ({ buffer, byteOffset, byteLength }: Float32Array): Buffer =>
  Buffer.from(buffer, byteOffset, byteLength);

/** Copied, because a pooled Buffer need not start on a multiple of four. */
export const vectorOf = (bytes: Buffer): Float32Array => new Float32Array(new Uint8Array(bytes).buffer);

export async function loadVectors(sql: Sql, hashes: string[]): Promise<Map<string, Float32Array>> {
  const rows = await sql<{ hash: string; vector: Buffer }>`
    select hash, vector from tool_vectors where hash = any(${hashes})`;
  return new Map(rows.map(({ hash, vector }) => [hash, vectorOf(vector)]));
}

export async function saveVectors(sql: Sql, vectors: Map<string, Float32Array>): Promise<void> {
  await sql`
    insert into tool_vectors
    select * from unnest(${[...vectors.keys()]}::text[], ${[...vectors.values()].map(bytesOf)}::bytea[])
    on conflict do nothing`;
}
