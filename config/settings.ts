import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { CountersignError } from '../protocol/errors.js';

export type Environment = Record<string, string | undefined>;

/** Where `dev` keeps its data, its keys and the settings that other commands fall back on. */
export const devFolder = (): string => resolve('.countersign');
export const devSettingsFile = (): string => join(devFolder(), 'settings.env');

export interface Settings {
  /** Every variable, for Temporal's own environment configuration. */
  env: Record<string, string>;
  taskQueue: string;
  databaseUrl: string | undefined;
  publicKey: string | undefined;
  deploymentKeys: string | undefined;
  payloadKeys: string | undefined;
  /** The token's claim that names the tenant, which a client needs for the task ID. */
  tenantClaim: string;
}

/** Reads the given environment alone, or else the process's over the file that `dev` wrote. */
export function loadSettings(given?: Environment): Settings {
  const file = !given && existsSync(devSettingsFile()) ? parseEnv(readFileSync(devSettingsFile(), 'utf8')) : {};
  const entries = [file, given ?? process.env].flatMap((source) => Object.entries(source as Environment));
  const env = Object.fromEntries(entries.filter((entry): entry is [string, string] => Boolean(entry[1])));
  return {
    env,
    taskQueue: env.COUNTERSIGN_TASK_QUEUE ?? 'countersign',
    databaseUrl: env.DATABASE_URL,
    publicKey: env.COUNTERSIGN_PUBLIC_KEY,
    deploymentKeys: env.COUNTERSIGN_DEPLOYMENT_KEYS,
    payloadKeys: env.COUNTERSIGN_PAYLOAD_KEYS,
    tenantClaim: env.COUNTERSIGN_TENANT_CLAIM ?? 'tenant_id',
  };
}

export function requireDatabaseUrl({ databaseUrl }: Settings): string {
  if (databaseUrl) return databaseUrl;
  throw new CountersignError(
    'invalid_config',
    'DATABASE_URL is not set. Set it, or run this beside `countersign dev`.',
  );
}
