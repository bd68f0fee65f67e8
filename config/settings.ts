import { existsSync, readFileSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { CountersignError } from '../protocol/errors.js';
import type { DatabaseTarget } from '../store/database.js';

export type Environment = Record<string, string | undefined>;

/** Where `dev` keeps its data, its keys and the settings that other commands fall back on. */
export const devFolder = (): string => resolve('.countersign');
export const devSettingsFile = (): string => join(devFolder(), 'settings.env');

/** Undefined unless `dev` has run in this folder. */
export function readDevSettings(): Environment | undefined {
  return existsSync(devSettingsFile()) ? (parseEnv(readFileSync(devSettingsFile(), 'utf8')) as Environment) : undefined;
}

export interface Settings {
  /** Every variable, for Temporal's own environment configuration. */
  env: Record<string, string>;
  /** The HTTP door, through which a client then goes. */
  url: string | undefined;
  taskQueue: string;
  database: DatabaseTarget | undefined;
  publicKey: string | undefined;
  deploymentKeys: string | undefined;
  payloadKeys: string | undefined;
  /** Whether Temporal gets excerpts of content: under a payload key, and from `dev`. */
  excerpts: boolean;
  /** The token's claim that names the tenant, which a client needs for the task ID. */
  tenantClaim: string;
}

/** Takes only a schema's name that means the same with and without quotes. */
function schemaIn({ COUNTERSIGN_DATABASE_SCHEMA: schema }: Environment): string | undefined {
  if (schema === undefined || /^(?!pg_)[a-z_][a-z0-9_]{0,62}$/.test(schema)) return schema;
  throw new CountersignError(
    'invalid_config',
    'COUNTERSIGN_DATABASE_SCHEMA takes up to 63 lower-case letters, digits and underscores, and cannot begin with a digit or "pg_".',
  );
}

/** Reads the given environment alone, or else the process's over the file that `dev` wrote. */
export function loadSettings(given?: Environment): Settings {
  // Beside a URL, a command with no route must not fall back on `dev`'s servers, and report success from there.
  const file = (!given && !process.env.COUNTERSIGN_URL && readDevSettings()) || {};
  const entries = [file, given ?? process.env].flatMap((source) => Object.entries(source as Environment));
  const env = Object.fromEntries(entries.filter((entry): entry is [string, string] => Boolean(entry[1])));
  return {
    env,
    url: env.COUNTERSIGN_URL,
    taskQueue: env.COUNTERSIGN_TASK_QUEUE ?? 'countersign',
    database: env.DATABASE_URL ? { url: env.DATABASE_URL, schema: schemaIn(env) } : undefined,
    publicKey: env.COUNTERSIGN_PUBLIC_KEY,
    deploymentKeys: env.COUNTERSIGN_DEPLOYMENT_KEYS,
    payloadKeys: env.COUNTERSIGN_PAYLOAD_KEYS,
    excerpts: env.COUNTERSIGN_PAYLOAD_KEYS !== undefined || env.COUNTERSIGN_DEV !== undefined,
    tenantClaim: env.COUNTERSIGN_TENANT_CLAIM ?? 'tenant_id',
  };
}

export const noRoute = (variable: string): CountersignError =>
  new CountersignError(
    'invalid_config',
    `This command has no route through COUNTERSIGN_URL. Set ${variable}, or unset COUNTERSIGN_URL beside \`countersign dev\`.`,
  );

export function requireDatabase({ database, url }: Settings): DatabaseTarget {
  if (database) return database;
  if (url) throw noRoute('DATABASE_URL');
  throw new CountersignError(
    'invalid_config',
    'DATABASE_URL is not set. Set it, or run this beside `countersign dev`.',
  );
}

/** Whom a command puts on record when it is given no name. Nothing verifies it. */
export function localUser(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run under an ID that has no name.
    return `uid ${process.getuid?.()}@${hostname()}`;
  }
}
