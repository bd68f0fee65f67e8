import type { Sql } from './database.js';

export async function loadVectors(sql: Sql, hashes: string[]): Promise<Map<string, Float32Array>> {
  const rows = await sql<{ hash: string; vector: Buffer }>`
    select hash, vector from tool_vectors where hash = any(${hashes})`;
  // Copied, because a pooled Buffer need not start on a multiple of four.
  return new Map(rows.map(({ hash, vector }) => [hash, new Float32Array(Uint8Array.from(vector).buffer)]));
}

export async function saveVectors(sql: Sql, vectors: Map<string, Float32Array>): Promise<void> {
  const bytes = [...vectors.values()].map(({ buffer, byteOffset, byteLength }) =>
    Buffer.from(buffer, byteOffset, byteLength),
  );
  await sql`
    insert into tool_vectors select * from unnest(${[...vectors.keys()]}::text[], ${bytes}::bytea[])
    on conflict do nothing`;
}
