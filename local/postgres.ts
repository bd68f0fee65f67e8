import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { chown, mkdtemp, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pg from 'pg';
import { type Account, findPostgres } from './find-postgres.js';
import { run } from './install.js';
import {
  choosePort,
  endServer,
  type Launch,
  LOOPBACK,
  type LocalService,
  runSetup,
  type StartContext,
  startServer,
} from './server.js';

const SETTINGS = [`listen_addresses=${LOOPBACK}`, 'unix_socket_directories=', 'max_connections=300', 'fsync=on'];
const UNFINISHED = 'postgres-unfinished.';

export async function startPostgres({
  dataDir,
  onProgress,
}: StartContext): Promise<{ service: LocalService; url: string }> {
  const home = join(dataDir, 'postgres');
  const tracked = { name: 'postgres', dataDir, cleanUpAfter: (pid: number) => removeLockFile(home, pid) };
  await endServer(tracked);

  const account = await unprivilegedAccount();
  const major = existsSync(home) ? firstLine(join(home, 'data', 'PG_VERSION')) : undefined;
  const binDir = await findPostgres({ account, major }, onProgress);
  if (!major) await rename(await createCluster(dataDir, binDir, account), home);

  const port = await choosePort(dataDir, 'postgres');
  const url = `postgres://postgres:${firstLine(join(home, 'password'))}@${LOOPBACK}:${port}/postgres`;
  const settings = [...SETTINGS, `port=${port}`].flatMap((setting) => ['-c', setting]);

  onProgress?.(`Starting PostgreSQL on ${LOOPBACK}:${port}`);
  const service = await startServer({
    ...tracked,
    ...launchIn(home, account, (path) => [join(binDir, 'postgres'), '-D', join(path, 'data'), ...settings]),
    probe: () => probe(url),
  });
  return { service, url };
}

/** Builds the cluster under another name, so that an interrupted `initdb` is never taken for data. */
async function createCluster(dataDir: string, binDir: string, account: Account | undefined): Promise<string> {
  for (const name of await readdir(dataDir)) {
    if (name.startsWith(UNFINISHED)) await rm(join(dataDir, name), { recursive: true, force: true, maxRetries: 5 });
  }
  const home = await mkdtemp(join(dataDir, UNFINISHED));
  const passwordFile = join(home, 'password');
  await writeFile(passwordFile, randomBytes(24).toString('hex'), { mode: 0o600 });
  if (account) for (const path of [passwordFile, home]) await chown(path, account.uid, account.gid);

  const initdb = launchIn(home, account, (path) =>
    [
      [join(binDir, 'initdb'), '--no-locale'],
      ['--pgdata', join(path, 'data')],
      ['--encoding', 'UTF8'],
      ['--username', 'postgres'],
      ['--auth', 'scram-sha-256'],
      ['--pwfile', join(path, 'password')],
    ].flat(),
  );
  await runSetup(initdb, join(dataDir, 'postgres.log'));
  return home;
}

/**
 * The other account may not be allowed through the folders above `home`, such as /root. On Linux it reaches `home`
 * through a descriptor that it inherits, so their permissions stay as they are.
 */
function launchIn(home: string, account: Account | undefined, command: (path: string) => string[]): Launch {
  const path = account && process.platform === 'linux' ? '/proc/self/fd/3' : home;
  return { ...account, openFolder: home, command: command(path), env: { PATH: process.env.PATH, LC_ALL: 'C' } };
}

/** PostgreSQL would take an unreaped process, or a stranger with the same PID, for a running server. */
function removeLockFile(home: string, endedPid: number): void {
  const lockFile = join(home, 'data', 'postmaster.pid');
  if (existsSync(lockFile) && firstLine(lockFile) === String(endedPid)) rmSync(lockFile);
}

/** PostgreSQL refuses to run as root. */
async function unprivilegedAccount(): Promise<Account | undefined> {
  if (process.getuid?.() !== 0) return undefined;
  const idOf = async (flag: string): Promise<number> => Number((await run('/usr/bin/id', [flag, 'nobody'])).stdout);
  return { uid: await idOf('-u'), gid: await idOf('-g') };
}

async function probe(connectionString: string): Promise<void> {
  const client = new pg.Client({ connectionString, ssl: false, connectionTimeoutMillis: 5000 });
  try {
    await client.connect();
  } finally {
    await client.end();
  }
}

function firstLine(file: string): string {
  return readFileSync(file, 'utf8').split('\n')[0] ?? '';
}
