import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, parse } from 'node:path';
import pg from 'pg';
import { CountersignError } from '../protocol/errors.js';
import { beginning, type DatabaseTarget, only, openDatabase, type Sql, sqlOver, targetOf } from './database.js';
import { FILLS } from './fills.js';

const MIGRATIONS = join(dirname(createRequire(import.meta.url).resolve('countersign/package.json')), 'migrations');
const MIGRATIONS_TABLE = 'countersign_migrations';
/** Time to index a large ledger. */
const DEADLINE_MS = 3_600_000;
const DUPLICATE_TABLE = '42P07';

/** For SQL that takes no parameters, or more time than a statement of the ledger's. */
async function withClient<Result>(url: string, work: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
  const database = openDatabase(url);
  const client = await database.connect();
  const timer = setTimeout(() => client.connection.stream.destroy(new Error('No end within an hour.')), DEADLINE_MS);
  try {
    return await work(client);
  } finally {
    clearTimeout(timer);
    client.release(true);
    await database.close();
  }
}

/** A variable that was added or forgotten must not start an empty ledger, which would pay everything again. */
async function makeRoom(client: pg.PoolClient, schema: string): Promise<void> {
  const { rows } = await client.query('select schemaname from pg_tables where tablename = $1', [MIGRATIONS_TABLE]);
  const ledgers: string[] = rows.map(({ schemaname }) => schemaname);
  if (ledgers.includes(schema)) return;
  const other = ledgers.find((each) => each === 'public' || schema === 'public');
  if (other) {
    const mend = other === 'public' ? 'Unset COUNTERSIGN_DATABASE_SCHEMA' : `Set COUNTERSIGN_DATABASE_SCHEMA=${other}`;
    throw new CountersignError(
      'invalid_config',
      `This database has its ledger in the schema "${other}", and a new one would know none of its payments. ${mend}.`,
    );
  }
  // `if not exists` would need the right to create a schema even where one exists.
  const { rowCount } = await client.query('select from pg_namespace where nspname = $1', [schema]);
  if (!rowCount) await client.query(`create schema ${pg.escapeIdentifier(schema)}`);
}

function explained(error: unknown): unknown {
  if (!(error instanceof pg.DatabaseError) || error.code !== DUPLICATE_TABLE) return error;
  return new CountersignError(
    'invalid_config',
    `A name that Countersign needs is taken (${error.message}). Give it a schema of its own with COUNTERSIGN_DATABASE_SCHEMA.`,
  );
}

/** Runs a migration's SQL, and then its part in TypeScript if it has one. */
async function runMigration(client: pg.PoolClient, path: string): Promise<void> {
  await client.query(readFileSync(path, 'utf8'));
  await FILLS[parse(path).name]?.(sqlOver((query) => client.query(query), false));
}

/** Returns the names of the migrations that it ran. Several processes may call it at once. */
export async function migrate(given: string | DatabaseTarget): Promise<string[]> {
  const { runner, PG_MIGRATE_LOCK_ID } = await import('node-pg-migrate');
  const target = targetOf(given);
  const { schema = 'public' } = target;
  return withClient(target.url, async (dbClient) => {
    // The runner's own lock and search path belong to a session, which a pooler does not keep. So it runs inside this
    // transaction, which its `commit` ends.
    await dbClient.query(`${beginning({ ...target, deadlineMs: DEADLINE_MS })};
      set local idle_in_transaction_session_timeout = '1min'; select pg_advisory_xact_lock(${PG_MIGRATE_LOCK_ID})`);
    await makeRoom(dbClient, schema);
    const ran = await runner({
      dbClient,
      dir: MIGRATIONS,
      direction: 'up',
      migrationsSchema: schema,
      migrationsTable: MIGRATIONS_TABLE,
      migrationLoaderStrategies: [
        {
          extensions: ['.sql'],
          loader: async (paths) =>
            paths.map((path) => ({ id: path, filePaths: [path], actions: { up: () => runMigration(dbClient, path) } })),
        },
      ],
      noLock: true,
      singleTransaction: true,
      log: () => {},
    }).catch((error: unknown) => Promise.reject(explained(error)));
    return ran.map(({ name }) => name);
  });
}

export async function hasTable(sql: Sql, name: string): Promise<boolean> {
  return only(await sql<{ present: boolean }>`select to_regclass(${name}) is not null as present`).present;
}

export const hasLedger = (sql: Sql): Promise<boolean> => hasTable(sql, MIGRATIONS_TABLE);

/**
 * Whether an older release's workflows may still be running. A schema without the column `old_workflows` is an older
 * release's.
 */
export async function hasOldWorkflows(sql: Sql): Promise<boolean> {
  if (!(await hasLedger(sql))) return false;
  return only(
    await sql<{
      old: boolean;
    }>`select coalesce(to_json(deployment) ->> 'old_workflows', 'true')::bool as old from deployment`,
  ).old;
}

/** Refuses a schema that this release cannot serve. */
export async function checkSchema(sql: Sql): Promise<void> {
  const known = readdirSync(MIGRATIONS).map((file) => parse(file).name);
  if (!(await hasLedger(sql))) {
    throw new CountersignError(
      'schema_mismatch',
      'The database has no ledger here. Run `countersign migrate`, or check DATABASE_URL and COUNTERSIGN_DATABASE_SCHEMA.',
    );
  }
  const [schema] = await sql<{ applied: string[]; oldestSchemaServed: number }>`
    select array(select name from countersign_migrations) as applied, oldest_schema_served from deployment`;
  if (!schema || !known.every((name) => schema.applied.includes(name)) || (await hasOldWorkflows(sql))) {
    throw new CountersignError('schema_mismatch', "The database's schema is out of date. Run `countersign migrate`.");
  }
  if (schema.oldestSchemaServed > Math.max(...known.map((name) => Number.parseInt(name, 10)))) {
    throw new CountersignError(
      'schema_mismatch',
      'A newer release has migrated the database beyond what this one can serve. Upgrade Countersign.',
    );
  }
}

export interface ServerFacts {
  version: string;
  readOnly: boolean;
  fsync: boolean;
  fullPageWrites: boolean;
  synchronousStandbyNames: string;
  encoding: string;
  /** Standbys that a commit does not wait for. One of them that takes over may lack the latest claims. */
  onlyLaggingStandbys: boolean;
}

/** What the ledger relies on and no transaction can set. */
export async function serverFacts(sql: Sql): Promise<ServerFacts> {
  return only(
    await sql<ServerFacts>`
    select current_setting('server_version') as version, current_setting('transaction_read_only')::bool as read_only,
      current_setting('fsync')::bool as fsync, current_setting('full_page_writes')::bool as full_page_writes,
      current_setting('server_encoding') as encoding,
      current_setting('synchronous_standby_names') as synchronous_standby_names,
      current_setting('synchronous_standby_names') = '' and exists (select from pg_stat_replication) as only_lagging_standbys`,
  );
}

/** Makes an empty database beside the one that `url` names, and returns its URL. */
export async function createDatabase(url: string, name: string): Promise<string> {
  await withClient(url, (client) => client.query(`create database ${pg.escapeIdentifier(name)}`));
  return Object.assign(new URL(url), { pathname: `/${name}` }).href;
}
