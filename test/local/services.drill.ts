import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { Connection } from '@temporalio/client';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { type LocalServices, startServices } from '../../local/services.js';
import { claimFiles, KEPT, leaveData, query, tempFolders } from './helpers.js';

const folders = tempFolders();
afterAll(() => folders.removeAll());

const NO_TEMPORAL = { temporalAddress: 'configured:7233' };
const NO_POSTGRES = { databaseUrl: 'postgres://configured/db' };

describe('both services', () => {
  const dataDir = folders.make();
  let services: LocalServices;
  let readData: () => Promise<unknown>;
  beforeAll(async () => {
    services = await startServices({ dataDir, ui: true });
    readData = await leaveData(services);
  });
  afterAll(() => services?.stop());

  test('serve the UI', async () => {
    expect((await fetch(`${services.uiUrl}/api/v1/namespaces/default`)).status).toBe(200);
  });

  test('keep PostgreSQL durable, on loopback and behind a password', async () => {
    const names = ['fsync', 'max_connections', 'listen_addresses'];
    const [settings] = await query(services.databaseUrl, `select ${names.map((n) => `current_setting('${n}') ${n}`)}`);
    expect(settings).toEqual({ fsync: 'on', max_connections: '300', listen_addresses: '127.0.0.1' });
    const guess = Object.assign(new URL(services.databaseUrl), { password: 'postgres' });
    await expect(query(guess.href, 'select 1')).rejects.toThrow(/password authentication failed/);
  });

  test('leave the data folder private', () => {
    expect(statSync(dataDir)).toMatchObject({ mode: 0o40700, uid: process.getuid() });
  });

  test('refuse a second start on their folder', async () => {
    await expect(startServices({ dataDir })).rejects.toThrow(`${dataDir} is in use by process ${process.pid}.`);
    expect(await readData()).toEqual(KEPT);
  });

  test('come back from a crash at the same addresses, with their data', async () => {
    await Promise.all([services.postgres.kill(), services.temporal.kill()]);
    await expect(query(services.databaseUrl, 'select 1')).rejects.toThrow(/ECONNREFUSED/);
    await expect(fetch(services.uiUrl)).rejects.toThrow();
    await Promise.all([services.postgres.restart(), services.temporal.restart()]);
    expect(await readData()).toEqual(KEPT);
  });

  test('come back from a crash in the middle of a long query', async () => {
    const busy = query(services.databaseUrl, 'do $$ begin for i in 1..2000000000 loop end loop; end $$').catch(
      () => 'cut off',
    );
    const looping = "select 1 from pg_stat_activity where query like 'do %'";
    await expect.poll(() => query(services.databaseUrl, looping), { timeout: 30_000 }).toHaveLength(1);
    await services.postgres.kill();
    await services.postgres.restart();
    expect(await busy).toBe('cut off');
    expect(await readData()).toEqual(KEPT);
  });
});

test('starts nothing that is configured', async () => {
  const services = await startServices({ dataDir: folders.make(), ...NO_TEMPORAL, ...NO_POSTGRES });
  expect(services).toEqual({ ...NO_TEMPORAL, ...NO_POSTGRES, stop: expect.any(Function) });
  await services.stop();
});

test('leaves alone a stranger who has since got the port and the PID', async () => {
  const dataDir = folders.make();
  const first = await startServices({ dataDir, ...NO_TEMPORAL });
  const claims = claimFiles(dataDir);
  await first.stop();

  const squatter = createServer().listen(Number(new URL(first.databaseUrl).port), '127.0.0.1');
  const stranger = spawn('sleep', ['120']);
  onTestFinished(() => {
    squatter.close();
    stranger.kill();
  });
  await once(squatter, 'listening');
  for (const claim of claims) writeFileSync(join(dataDir, 'running', claim.replace(/\d+/, stranger.pid)), '');
  writeFileSync(join(dataDir, 'postgres/data/postmaster.pid'), `${stranger.pid}\n`);

  const second = await startServices({ dataDir, ...NO_TEMPORAL });
  await second.stop();
  expect(second.databaseUrl).not.toBe(first.databaseUrl);
  expect([stranger.exitCode, stranger.signalCode]).toEqual([null, null]);
});

test('discards a Temporal file whose first start never finished', async () => {
  const dataDir = folders.make();
  const bin = folders.make();
  writeFileSync(join(bin, 'temporal'), `#!/bin/sh\necho half > '${dataDir}/temporal.db'`, { mode: 0o755 });
  vi.stubEnv('PATH', bin);
  await expect(startServices({ dataDir, ...NO_POSTGRES }).finally(vi.unstubAllEnvs)).rejects.toThrow(/ended/);
  expect(readFileSync(join(dataDir, 'temporal.db'), 'utf8')).toBe('half\n');

  const services = await startServices({ dataDir, ...NO_POSTGRES });
  await services.temporal.kill();
  await services.stop();
});

test("reads all four partitions of a queue in release 1's Temporal file, and one in a new file", async () => {
  const dataDir = folders.make();
  async function partitionsAtStart() {
    const services = await startServices({ dataDir, ...NO_POSTGRES });
    const connection = Connection.lazy({ address: services.temporalAddress });
    try {
      const queue = { namespace: 'default', taskQueue: { name: 'q' } };
      return (await connection.workflowService.listTaskQueuePartitions(queue)).workflowTaskQueuePartitions.length;
    } finally {
      await connection.close();
      await services.stop();
    }
  }
  expect(await partitionsAtStart()).toBe(1);
  rmSync(join(dataDir, 'temporal.db-one-partition'));
  expect(await partitionsAtStart()).toBe(4);
});

test('names the cause when one service fails, and stops the other', async () => {
  const dataDir = folders.make();
  writeFileSync(join(dataDir, 'temporal.db'), 'not a database, and long enough to be read as one'.repeat(20));
  await expect(startServices({ dataDir })).rejects.toThrow(
    /^temporal ended while starting: .*not a database.*\.log\.$/,
  );
  expect(readFileSync(join(dataDir, 'postgres.log'), 'utf8')).toContain('database system is shut down');
  expect(claimFiles(dataDir)).toEqual([]);
});

test('refuses data from a major version that is not installed', async () => {
  const dataDir = folders.make();
  mkdirSync(join(dataDir, 'postgres/data'), { recursive: true });
  writeFileSync(join(dataDir, 'postgres/data/PG_VERSION'), '99\n');
  vi.stubEnv('PATH', '');
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(startServices({ dataDir, ...NO_TEMPORAL })).rejects.toThrow('The existing data needs PostgreSQL 99');
});
