// Workers publish their config and their presence here, for the service, which has no config of its own.
import type { JsonObject } from '../protocol/json.js';
import type { Limit } from '../protocol/money-limits.js';
import type { Passkey } from '../protocol/passkey.js';
import { json, only, type Sql } from './database.js';

interface PublishedConfig {
  approvers: {
    subject: string;
    name: string;
    publicKey: string;
    passkey?: Passkey;
    roles: string[];
    tenants: string[];
    from?: string;
    until?: string;
  }[];
  limits: Limit[];
  /** The tools that may move money with nobody signing. Null if an older release published the config. */
  unsignedTools: string[] | null;
}

/** A tool that can be called with no model. */
export interface PublishedTool {
  name: string;
  description: string;
  effect: string;
  scopes: string[];
  repeatable?: true;
  input: JsonObject;
}

interface Definition {
  fingerprint: string;
  effect: string;
  input: JsonObject;
}

export async function publishConfig(
  sql: Sql,
  taskQueue: string,
  {
    approvers,
    limits,
    tools,
    unsignedTools,
    toolNames = [],
  }: PublishedConfig & { tools: PublishedTool[]; toolNames?: string[] },
): Promise<void> {
  await sql`
    insert into configs (task_queue, approvers, limits, tools, unsigned_tools, tool_names)
    values (${taskQueue}, ${json(approvers)}, ${json(limits)}, ${json(tools)}, ${json(unsignedTools)}, ${json(toolNames)})
    on conflict (task_queue) do update
    set (approvers, limits, tools, unsigned_tools, tool_names, published_at) =
      (excluded.approvers, excluded.limits, excluded.tools, excluded.unsigned_tools, excluded.tool_names, now())`;
}

export async function publishedTools(sql: Sql, taskQueue: string): Promise<PublishedTool[]> {
  const [config] = await sql<{ tools: PublishedTool[] }>`select tools from configs where task_queue = ${taskQueue}`;
  return config?.tools ?? [];
}

export async function noteWorker(sql: Sql, id: string, queues: string[]): Promise<void> {
  await sql`insert into workers (id, queues) values (${id}, ${queues}) on conflict (id) do update set seen_at = now()`;
}

/** Also forgets the workers that have not been seen for a day, since a crashed one never signs off. */
export async function forgetWorker(sql: Sql, id: string): Promise<void> {
  await sql`delete from workers where id = ${id} or seen_at < now() - interval '1 day'`;
}

/** Whether a worker serves the queue. With no `queue`, any worker counts. */
export async function isServed(sql: Sql, queue?: string): Promise<boolean> {
  const rows = await sql<{ served: boolean }>`
    select exists (select from workers where coalesce(${queue} = any(queues), true) and seen_at > now() - interval '20 s') as served`;
  return only(rows).served;
}

/** The config of each task queue that a worker of this release has served. */
export function publishedConfigs(
  sql: Sql,
): Promise<{ taskQueue: string; limits: Limit[]; unsignedTools: string[]; toolNames: string[] }[]> {
  return sql`select task_queue, limits, unsigned_tools, tool_names from configs where unsigned_tools is not null`;
}

/** The config of the task queue's workers, or else the latest that any worker has published. */
export async function publishedConfig(sql: Sql, taskQueue: string): Promise<PublishedConfig | undefined> {
  const [config] = await sql<PublishedConfig>`
    select approvers, limits, unsigned_tools from configs
    order by task_queue = ${taskQueue} desc, published_at desc limit 1`;
  return config;
}

export async function saveDefinitions(sql: Sql, definitions: Definition[]): Promise<void> {
  await sql`
    insert into definitions select * from unnest(
      ${definitions.map(({ fingerprint }) => fingerprint)}::text[], ${definitions.map(({ effect }) => effect)}::text[],
      ${definitions.map(({ input }) => json(input))}::json[]
    ) order by 1 on conflict do nothing`;
}

export async function findDefinition(sql: Sql, fingerprint: string | null): Promise<Definition | undefined> {
  const [definition] = await sql<Definition>`select * from definitions where fingerprint = ${fingerprint}`;
  return definition;
}

export async function deploymentId(sql: Sql): Promise<string> {
  return only(await sql<{ id: string }>`select id from deployment`).id;
}
