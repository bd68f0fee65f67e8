// What retrieval keeps: the vectors of tools, and the requests that each tool has served for a tenant.

import { FIND_TOOLS } from '../protocol/built-ins.js';
import { limits } from '../protocol/limits.js';
import { json, type Sql } from './database.js';

const bytesOf = ({ buffer, byteOffset, byteLength }: Float32Array): Buffer =>
  Buffer.from(buffer, byteOffset, byteLength);

/** The bytes are copied, because a pooled Buffer need not start on a multiple of four. */
const vectorOf = (bytes: Buffer): Float32Array => new Float32Array(new Uint8Array(bytes).buffer);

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

/** An ended task, as far as retrieval can learn from it. */
export interface Lesson {
  taskId: string;
  goal: string;
  /** The calls that succeeded, in order. Only `find_tools` has its arguments here. */
  calls: { step: number; tool: string; search: { query: string } | null }[];
}

interface StoredUse {
  tool: string;
  text: string;
  vector?: Float32Array | undefined;
}

/** A task's first search takes more than the one task that it adds, so a backlog shrinks. */
const TASKS_AT_ONCE = 8;
/** A long task teaches little that its first calls do not. */
const CALLS_OF_A_TASK = 64;

export async function markToLearn(sql: Sql, taskId: string): Promise<void> {
  await sql`update tasks set to_learn = true where id = ${taskId}`;
}

/** Each task is given out once, the oldest first. A worker that dies holding one loses a hint and nothing more. */
export function takeLessons(sql: Sql, tenant: string): Promise<Lesson[]> {
  return sql<Lesson>`
    with taken as (
      update tasks set to_learn = false where id in (
        select id from tasks where tenant = ${tenant} and to_learn and ended_at is not null
        order by ended_at limit ${TASKS_AT_ONCE} for no key update skip locked
      ) returning id, goal, ended_at
    )
    select id as task_id, goal, coalesce((select json_agg(call) from (
      select step, tool, case when tool = ${FIND_TOOLS} then args end as search from calls
      where task_id = taken.id and status = 'ok' order by step, position limit ${CALLS_OF_A_TASK}
    ) as call), '[]') as calls
    from taken order by ended_at`;
}

/** Keeps each tool's latest uses. Waits for no lock, and adds nothing to a task that is being pruned. */
export async function saveUses(
  sql: Sql,
  tenant: string,
  embedder: string,
  uses: (StoredUse & { taskId: string; step: number })[],
): Promise<void> {
  const tools = uses.map(({ tool }) => tool);
  await sql`
    insert into tool_uses (tenant, tool, text, embedder, vector, task_id, step)
    select ${tenant}, tool, text, case when vector is not null then ${embedder} end, vector, task_id, step
    from unnest(
      ${tools}::text[], ${uses.map(({ text }) => json(text))}::json[],
      ${uses.map(({ vector }) => (vector ? bytesOf(vector) : null))}::bytea[],
      ${uses.map(({ taskId }) => taskId)}::text[], ${uses.map(({ step }) => step)}::integer[]
    ) with ordinality as use (tool, text, vector, task_id, step, place) join turns using (task_id, step)
    order by place for key share of turns skip locked`;
  await sql`
    delete from tool_uses where id in (
      select id from tool_uses where id in (
        select id from (
          select id, row_number() over (partition by tool order by id desc) as age
          from tool_uses where tenant = ${tenant} and tool = any(${tools})
        ) as aged where age > ${limits.usesPerTool}
      ) for update skip locked
    )`;
}

/** For each tool that the tenant has used, a text that changes whenever its uses do. */
export async function versionsOfUses(sql: Sql, tenant: string): Promise<Map<string, string>> {
  const rows = await sql<{ tool: string; version: string }>`
    select tool, count(*) || ' ' || sum(id) as version from tool_uses where tenant = ${tenant} group by tool`;
  return new Map(rows.map(({ tool, version }) => [tool, version]));
}

/** Another embedder's vectors are left out, so those uses count by their words. */
export async function loadUses(sql: Sql, tenant: string, embedder: string, tools: string[]): Promise<StoredUse[]> {
  const rows = await sql<{ tool: string; text: string; vector: Buffer | null }>`
    select tool, text, case when embedder = ${embedder} then vector end as vector
    from tool_uses where tenant = ${tenant} and tool = any(${tools}) order by id`;
  return rows.map(({ tool, text, vector }) => ({ tool, text, vector: vector ? vectorOf(vector) : undefined }));
}
