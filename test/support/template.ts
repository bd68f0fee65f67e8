// A migrated database whose clock, and whose server's start, a test can move.
// A run makes it once, because copying costs a fifth of migrating.
import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { createDatabase, migrate } from '../../store/schema.js';

const TEMPLATE = 'engine_template';

const CLOCK = `
  create schema clock;
  create table clock.ahead as select interval '0' as span;
  create function clock.now() returns timestamptz stable language sql as 'select pg_catalog.now() + span from clock.ahead';
  create function clock.clock_timestamp() returns timestamptz language sql
    as 'select pg_catalog.clock_timestamp() + span from clock.ahead';
  create table clock.server as select now() as started_at;
  create function clock.pg_postmaster_start_time() returns timestamptz stable language sql
    as 'select started_at from clock.server'`;

/** The clock's functions are then found before PostgreSQL's own. A copy does not inherit this setting. */
const useClock = (database) => `alter database ${database} set search_path = public, clock, pg_catalog`;

async function execute(url, ...statements) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    for (const statement of statements) await client.query(statement);
  } finally {
    await client.end();
  }
}

export async function createTemplate(serverUrl) {
  const url = await createDatabase(serverUrl, TEMPLATE);
  await execute(url, CLOCK, useClock(TEMPLATE));
  await migrate(url);
}

/** Returns the copy's URL. */
export async function copyTemplate(serverUrl) {
  const name = `engine_${randomUUID().slice(0, 8)}`;
  await execute(serverUrl, `create database ${name} template ${TEMPLATE}`, useClock(name));
  return Object.assign(new URL(serverUrl), { pathname: `/${name}` }).href;
}
