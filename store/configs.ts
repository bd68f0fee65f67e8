// What workers have said of their config, for whoever has the database and no config.
import type { JsonObject } from '../protocol/json.js';
import type { Limit } from '../protocol/money-limits.js';
import { json, only, type Sql } from './database.js';

interface PublishedConfig {
  approvers: { subject: string; name: string; publicKey: string; roles: string[]; tenants: string[] }[];
  limits: Limit[];
}

interface Definition {
  fingerprint: string;
  effect: string;
  input: JsonObject;
}

export async function publishConfig(
  sql: Sql,
  taskQueue: string,
  { approvers, limits }: PublishedConfig,
): Promise<void> {
  await sql`
    insert into configs (task_queue, approvers, limits) values (${taskQueue}, ${json(approvers)}, ${json(limits)})
    on conflict (task_queue) do update
    set (approvers, limits, published_at) = (excluded.approvers, excluded.limits, now())`;
}

/** That of the task queue's workers, or else the latest of any. */
export async function publishedConfig(sql: Sql, taskQueue: string): Promise<PublishedConfig | undefined> {
  const [config] = await sql<PublishedConfig>`
    select approvers, limits from configs order by task_queue = ${taskQueue} desc, published_at desc limit 1`;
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
