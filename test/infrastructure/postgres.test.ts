import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { TLSSocket } from 'node:tls';
import pg from 'pg';
import { afterAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { loadSettings } from '../../config/settings.js';
import { durability } from '../../service/doctor/servers.js';
import { openDatabase } from '../../store/database.js';
import { bindNamespace, checkNamespace, moveNamespace } from '../../store/deployment.js';
import { checkSchema, createDatabase, migrate, serverFacts } from '../../store/schema.js';
import { stateOf } from '../../workers/serving.js';
import { makeCertificate } from '../operating/tls-proxy.js';
import { folderWith } from '../support/cli.js';
import { startPgBouncer } from '../support/pgbouncer.js';
import { eventually } from '../support/stack.js';

const { databaseUrl } = inject('servers');
const changed = (url, parts) => Object.assign(new URL(url), parts).href;
const newDatabase = () => createDatabase(databaseUrl, `infra_${randomUUID().slice(0, 8)}`);

function open(target) {
  const database = openDatabase(target);
  onTestFinished(database.close);
  return database;
}

async function plainly(url, text) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

async function listening(onSocket) {
  const server = createServer((socket) => onSocket(socket.on('error', () => {}))).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return changed(databaseUrl, { port: server.address().port });
}

test("a statement and a transaction set what they rely on, whatever the server's defaults", async () => {
  const defaults = '-c default_transaction_isolation=serializable -c synchronous_commit=off -c datestyle=SQL,DMY';
  const database = open(`${databaseUrl}?options=${defaults}`);
  const look = (sql) => sql`
    select current_setting('transaction_isolation') as isolation, current_setting('synchronous_commit') as commit,
      current_setting('idle_in_transaction_session_timeout') as idle, '2026-02-01T00:00Z'::timestamptz as day`;
  const needed = [{ isolation: 'read committed', commit: 'on', idle: '5s', day: new Date('2026-02-01') }];
  expect([await look(database.sql), await database.transaction(look)]).toEqual([needed, needed]);
});

test('a transaction that swallowed an error does not pass for committed', async () => {
  const swallowing = (sql) => sql`select 1 / 0`.catch(() => {});
  await expect(open(databaseUrl).transaction(swallowing)).rejects.toThrow('rolled back');
});

describe('deadlines and health', () => {
  test('the server cuts a slow statement short', async () => {
    const { sql } = open({ url: databaseUrl, deadlineMs: 2000 });
    await expect(sql`select pg_sleep(60)`).rejects.toMatchObject({
      code: 'unavailable',
      message: expect.stringContaining('statement timeout'),
    });
  });

  test('a connection that falls silent shows in health, fails its statement, and is replaced', async () => {
    const links = [];
    const server = new URL(databaseUrl);
    const url = await listening((near) => {
      const far = connect(Number(server.port), server.hostname).on('error', () => {});
      near.pipe(far).pipe(near);
      links.push({ near, far });
    });
    const database = open({ url, deadlineMs: 3000 });
    expect(await stateOf(database)).toBe('ok');
    for (const { near, far } of links) {
      far.unpipe(near).destroy();
      near.unpipe(far).resume();
    }
    const hung = database.sql`select`.catch((error) => error);
    await eventually(async () => (await stateOf(database)) === 'stalled', 10_000);
    expect(await hung).toMatchObject({ code: 'unavailable', message: expect.stringContaining('no answer within 3 s') });
    expect(await stateOf(database)).toBe('ok');
  });

  test('a server that takes no writes is not healthy', async () => {
    const database = open(`${databaseUrl}?options=-c default_transaction_read_only=on`);
    expect(await stateOf(database)).toBe('read_only');
    await expect(database.sql`create table never ()`).rejects.toThrow('Point DATABASE_URL at the primary');
  });

  test('doctor names what no transaction can set', async () => {
    const facts = await serverFacts(open(databaseUrl).sql);
    expect(durability(facts)).toBe('commits reach the disk');
    expect(() => durability({ ...facts, fsync: false })).toThrow('`fsync` is off');
    const waitingFor = (synchronousStandbyNames) => durability({ ...facts, fsync: false, synchronousStandbyNames });
    expect(waitingFor('walproposer')).toBe("commits reach Neon's storage");
    expect(() => waitingFor('replica')).toThrow('`fsync` is off');
    expect(() => durability({ ...facts, encoding: 'LATIN1' })).toThrow('LATIN1');
    expect(durability({ ...facts, onlyLaggingStandbys: true }).warning).toContain('failover');
  });
});

describe('an error names its cause', () => {
  const errorAt = (url) => open(url).sql`select`.catch(({ message }) => message);

  test.each([
    [{ password: 'wrong-password' }, /password authentication failed.*Check the user and password/],
    [{ pathname: '/absent' }, /"absent" does not exist.*Create the database/],
    [{ search: 'sslmode=verify-full' }, /does not support SSL.*Check `sslmode`/],
  ])('for %j', async (parts, cause) => {
    expect(await errorAt(changed(databaseUrl, parts))).toMatch(cause);
  });

  test('for a certificate that nobody vouches for', async () => {
    const { cert, key } = makeCertificate(folderWith(), 'database.test');
    const url = await listening((socket) =>
      socket.once('data', () => {
        socket.write('S');
        new TLSSocket(socket, { isServer: true, cert, key }).on('error', () => {});
      }),
    );
    expect(await errorAt(`${url}?sslmode=verify-full`)).toMatch(
      /certificate[^)]*\)\. Check `sslmode` and `sslrootcert`[^`]*$/,
    );
  });
});

describe('through PgBouncer in transaction mode', async () => {
  const pooler = await startPgBouncer(databaseUrl, { poolSize: 2 });
  afterAll(pooler.stop);

  test('clients that share sessions each run their own statements, and leave no setting behind', async () => {
    const [one, other] = [open({ url: pooler.url, schema: 'one' }), open(pooler.url)];
    const rounds = Array.from({ length: 20 }, async (_, n) => {
      expect(await one.sql`select ${n}::int as mine`).toEqual([{ mine: n }]);
      expect(await other.transaction((sql) => sql`select ${n}::int + 1 as yours`)).toEqual([{ yours: n + 1 }]);
      await expect(one.sql`select 1 / ${0}::int`).rejects.toThrow('division by zero');
    });
    await Promise.all(rounds);
    const left = `select current_setting('search_path') as path, current_setting('statement_timeout') as timeout`;
    expect(await plainly(pooler.url, left)).toEqual(await plainly(databaseUrl, left));
  });

  test('a direct connection still plans each statement once', async () => {
    const prepared = await open(databaseUrl).sql`select count(*)::int from pg_prepared_statements`;
    expect(prepared).toEqual([{ count: 1 }]);
  });

  test('several may migrate at once, and no lock stays', async () => {
    const url = changed(await newDatabase(), { port: new URL(pooler.url).port });
    const ran = await Promise.all([migrate(url), migrate(url), migrate(url)]);
    expect(ran.filter((names) => names.length > 0)).toHaveLength(1);
    const { sql } = open(url);
    await checkSchema(sql);
    const locks = () => sql`
      select from pg_locks join pg_database on oid = database where locktype = 'advisory' and datname = current_database()`;
    await eventually(async () => (await locks()).length === 0, 10_000);
  });
});

describe('a schema of its own', () => {
  test("is asked for beside an application's tables, and cannot then be forgotten", async () => {
    const url = await newDatabase();
    await plainly(url, 'create table tasks (title text); create table deployment ()');
    await expect(checkSchema(open(url).sql)).rejects.toThrow('countersign migrate');
    await expect(migrate(url)).rejects.toThrow(/"deployment" already exists.*COUNTERSIGN_DATABASE_SCHEMA/);
    for (const schema of ['ledger', 'staging']) {
      await migrate({ url, schema });
      await checkSchema(open({ url, schema }).sql);
    }
    const inPublic = `select tablename from pg_tables where schemaname = 'public' order by 1`;
    expect(await plainly(url, inPublic)).toEqual([{ tablename: 'deployment' }, { tablename: 'tasks' }]);
    await expect(migrate(url)).rejects.toThrow('Set COUNTERSIGN_DATABASE_SCHEMA=');
  });

  test('starts no empty ledger beside an existing one, which can be moved there instead', async () => {
    const url = await newDatabase();
    await migrate(url);
    await expect(migrate({ url, schema: 'ledger' })).rejects.toThrow('Unset COUNTERSIGN_DATABASE_SCHEMA');
    await plainly(url, 'alter schema public rename to ledger; create schema public');
    expect(await migrate({ url, schema: 'ledger' })).toEqual([]);
  });

  test.each(['Ledger', 'a,b', 'a"b', 'pg_ours', 'x'.repeat(64)])('cannot be named %s', (name) => {
    const env = { DATABASE_URL: databaseUrl, COUNTERSIGN_DATABASE_SCHEMA: name };
    expect(() => loadSettings(env)).toThrow('COUNTERSIGN_DATABASE_SCHEMA takes');
  });
});

test('a ledger keeps its first namespace until it is moved from there', async () => {
  const url = await newDatabase();
  await migrate(url);
  const { sql } = open(url);
  expect(await checkNamespace(sql, 'any')).toBe(false);
  await bindNamespace(sql, 'old');
  await expect(bindNamespace(sql, 'new')).rejects.toThrow('--from-namespace old');
  await expect(moveNamespace(sql, 'other', 'new')).rejects.toThrow('belongs to the Temporal namespace "old"');
  await expect(moveNamespace(sql, 'old', 'old')).rejects.toThrow('Set TEMPORAL_NAMESPACE');
  await moveNamespace(sql, 'old', 'new');
  await expect(bindNamespace(sql, 'old')).rejects.toThrow('belongs to the Temporal namespace "new"');
});
