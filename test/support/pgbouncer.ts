import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { causeOf, onPath, run, userCacheDir } from '../../local/install.js';
import { choosePort, LOOPBACK, startServer } from '../../local/server.js';

const isRoot = process.getuid?.() === 0;

/** Unpacks Debian's package and those that it lacks. Installing them would take root, and start a service. */
async function unpack(root) {
  await mkdir(userCacheDir(), { recursive: true });
  const cwd = await mkdtemp(`${root}.`);
  const download = async () => {
    const { stdout } = await run('apt-get', ['install', '--simulate', '--no-install-recommends', 'pgbouncer']);
    await run('apt-get', ['download', ...stdout.match(/(?<=^Inst )\S+/gm)], { cwd });
  };
  try {
    // A new machine has no package lists.
    await download().catch((error) => (isRoot ? run('apt-get', ['update']).then(download) : Promise.reject(error)));
    for (const file of await readdir(cwd)) await run('dpkg', ['--extract', file, 'root'], { cwd });
    await rename(join(cwd, 'root'), root);
  } catch (error) {
    // Another process may have finished first.
    if (!existsSync(root)) throw new Error(`Could not fetch PgBouncer: ${causeOf(error)}. Put \`pgbouncer\` on PATH.`);
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}

async function findPgBouncer() {
  const installed = [...onPath('pgbouncer'), '/usr/sbin/pgbouncer'].find((path) => existsSync(path));
  if (installed) return { program: installed, env: {} };
  const root = join(userCacheDir(), 'pgbouncer');
  if (!existsSync(root)) await unpack(root);
  const libraries = join(root, 'usr/lib', `${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}-linux-gnu`);
  return { program: join(root, 'usr/sbin/pgbouncer'), env: { LD_LIBRARY_PATH: libraries } };
}

/**
 * A real PgBouncer in transaction mode, before every database of the server that `databaseUrl` names.
 * Gives `url`, which is `databaseUrl` through it, and `kill`, `restart` and `stop`.
 */
export async function startPgBouncer(databaseUrl, { poolSize = 10 } = {}) {
  const { program, env } = await findPgBouncer();
  const server = new URL(databaseUrl);
  const dataDir = await mkdtemp(join(tmpdir(), 'countersign-pgbouncer-'));
  const port = await choosePort(dataDir, 'pgbouncer');
  const [settings, users] = ['pgbouncer.ini', 'users.txt'].map((name) => join(dataDir, name));
  await writeFile(users, `"${server.username}" "${server.password}"\n`);
  await writeFile(
    settings,
    `[databases]
* = host=${server.hostname} port=${server.port}
[pgbouncer]
listen_addr = ${LOOPBACK}
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = ${users}
pool_mode = transaction
default_pool_size = ${poolSize}
; So that a client's next transaction meets another session.
server_round_robin = 1
; By default it refuses clients for 15 s after the server was away.
server_login_retry = 1
`,
  );
  if (isRoot) await run('chown', ['-R', 'nobody', dataDir]);

  const url = Object.assign(new URL(server), { host: `${LOOPBACK}:${port}` }).href;
  const service = await startServer({
    name: 'pgbouncer',
    dataDir,
    env,
    // PgBouncer refuses to run as root.
    command: [program, ...(isRoot ? ['--user', 'nobody'] : []), settings],
    async probe() {
      const client = new pg.Client(url);
      await client.connect().finally(() => client.end());
    },
  });
  return { ...service, url, stop: () => service.kill().then(() => rm(dataDir, { recursive: true, force: true })) };
}
