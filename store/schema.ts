import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { CountersignError } from '../protocol/errors.js';
import { only, openDatabase, type Sql } from './database.js';

const MIGRATIONS = join(dirname(createRequire(import.meta.url).resolve('countersign/package.json')), 'migrations');

/** Returns the names of the migrations that it ran. Several processes may call it at once. */
export async function migrate(url: string): Promise<string[]> {
  const { runner } = await import('node-pg-migrate');
  const database = openDatabase(url);
  const dbClient = await database.connect();
  try {
    const ran = await runner({
      dbClient,
      dir: MIGRATIONS,
      direction: 'up',
      migrationsTable: 'countersign_migrations',
      advisoryLockMode: 'wait',
      singleTransaction: true,
      // An older release finds migrations that it has no file for, and must leave them be.
      checkOrder: false,
      log: () => {},
    });
    return ran.map(({ name }) => name);
  } finally {
    dbClient.release();
    await database.close();
  }
}

/** Refuses a schema that this release cannot serve. */
export async function checkSchema(sql: Sql): Promise<void> {
  const known = readdirSync(MIGRATIONS).length;
  const { present } = only(await sql<{ present: boolean }>`select to_regclass('deployment') is not null as present`);
  const [schema] = present
    ? await sql<{ applied: number; oldestSchemaServed: number }>`
        select (select count(*)::int from countersign_migrations) as applied, oldest_schema_served from deployment`
    : [];
  if (!schema || schema.applied < known) {
    throw new CountersignError('schema_mismatch', "The database's schema is out of date. Run `countersign migrate`.");
  }
  if (schema.oldestSchemaServed > known) {
    throw new CountersignError(
      'schema_mismatch',
      'A newer release has migrated the database beyond what this one can serve. Upgrade Countersign.',
    );
  }
}

/** Makes an empty database beside the one that `url` names, and returns its URL. */
export async function createDatabase(url: string, name: string): Promise<string> {
  const server = openDatabase(url);
  const client = await server.connect();
  try {
    await client.query(`create database ${client.escapeIdentifier(name)}`);
  } finally {
    client.release();
    await server.close();
  }
  return Object.assign(new URL(url), { pathname: `/${name}` }).href;
}
