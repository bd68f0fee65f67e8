// Runs a command with a `temporal` on its PATH whose development server is the real one, storing in PostgreSQL.
// Whatever starts, kills or restarts a Temporal of its own then needs no change.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { onPath, userCacheDir } from '../../local/install.js';
import { startPostgres } from '../../local/postgres.js';
import { findTemporalCli } from '../../local/temporal.js';
import { createDatabase } from '../../store/schema.js';

const [program, ...args] = process.argv.slice(2);
const version =
  process.env.TEMPORAL_SERVER_VERSION ?? /temporalio\/server:(\S+)/.exec(readFileSync('docker-compose.yml', 'utf8'))[1];
const source = `go.temporal.io/server@v${version}`;
const built = join(userCacheDir(), `temporal-server-${version}`);

function refuse(message) {
  console.error(message);
  process.exit(2);
}

function build() {
  console.error(`Compiling ${source} into ${built} (once, in about a quarter of an hour)`);
  const programs = ['server', 'tools/sql'].map((name) => `go.temporal.io/server/cmd/${name}@v${version}`);
  try {
    execFileSync('go', ['install', '-gcflags=all=-dwarf=false', '-ldflags=-s -w', ...programs], {
      env: { ...process.env, CGO_ENABLED: '0', GOBIN: built },
      stdio: ['ignore', 2, 2],
    });
  } catch {
    refuse(`Go could not build ${source}. TEMPORAL_SERVER_VERSION chooses another release.`);
  }
}

/** Runs Compose's own job. Each server then gets a copy of the two databases. */
async function makeTemplates(url, bin) {
  for (const name of ['temporal', 'temporal_visibility']) await createDatabase(url, name);
  symlinkSync(join(built, 'sql'), join(bin, 'temporal-sql-tool'));
  const { Dir } = JSON.parse(execFileSync('go', ['mod', 'download', '-json', source], { cwd: bin }));
  const { hostname, port, username, password } = new URL(url);
  execFileSync('sh', ['deploy/stack/temporal-schema.sh'], {
    env: {
      PATH: `${bin}${delimiter}${process.env.PATH}`,
      SQL_PLUGIN: 'postgres12',
      SQL_HOST: hostname,
      SQL_PORT: port,
      SQL_USER: username,
      SQL_PASSWORD: password,
      SCHEMA_DIR: join(Dir, 'schema/postgresql/v12'),
    },
    stdio: 'pipe',
  });
}

// The server replaces the shell, so that a kill reaches it. It has no UI, so whoever asks for one gets the CLI's.
const standIn = (cli, url) => `#!/bin/sh
case " $* " in *" start-dev "*" --headless "*) ;; *) exec '${cli}' "$@" ;; esac
settings=$('${process.execPath}' '${resolve('test/real-temporal/settings.mjs')}' '${url}' "$@") || exit 1
eval "$settings"
sh '${resolve('deploy/stack/temporal-namespace.sh')}' &
exec '${join(built, 'server')}' --allow-no-auth start
`;

if (!program) refuse('Name a command, as in: npm run real-temporal -- npm run chaos');
if (onPath('go').length === 0) refuse('This needs Go on PATH.');
if (!['server', 'sql'].every((name) => existsSync(join(built, name)))) build();

const dataDir = mkdtempSync(join(tmpdir(), 'countersign-real-temporal-'));
const { service, url } = await startPostgres({ dataDir });
try {
  const bin = join(dataDir, 'bin');
  mkdirSync(bin);
  await makeTemplates(url, bin);
  writeFileSync(join(bin, 'temporal'), standIn(await findTemporalCli(console.error), url), { mode: 0o700 });

  const env = { ...process.env, PATH: `${bin}${delimiter}${process.env.PATH}` };
  const child = spawn(program, args, { env, stdio: 'inherit' });
  // Ctrl-C reaches the command by itself, and its servers must outlast it.
  process.on('SIGINT', () => {}).on('SIGTERM', () => child.kill());
  process.exitCode = (await once(child, 'exit'))[0] ?? 1;
} finally {
  await service.stop();
  rmSync(dataDir, { recursive: true, force: true });
}
