// Installs the peers, compiles the benchmark and runs it on Node 24. Compiled, so that no loader adds to a worker's memory.
import { type SpawnSyncOptions, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { condaBinDir, userCacheDir } from '../local/install.js';

const NODE_MAJOR = 24;
const advice = `The peers need Node ${NODE_MAJOR}. Run the benchmark with it, or install micromamba.`;
const cwd = dirname(fileURLToPath(import.meta.url));

const binDir =
  Number.parseInt(process.versions.node, 10) >= NODE_MAJOR
    ? dirname(process.execPath)
    : await condaBinDir({ name: 'nodejs', version: `${NODE_MAJOR}`, cacheDir: userCacheDir(), advice }, console.error);
if (!binDir) {
  console.error(advice);
  process.exit(1);
}

const env = { ...process.env, PATH: [binDir, process.env.PATH].join(delimiter) };
const toStderr: SpawnSyncOptions['stdio'] = ['ignore', 2, 2];

function run(command: string, args: string[], stdio: SpawnSyncOptions['stdio']): void {
  const { status, error } = spawnSync(command, args, { cwd, env, stdio });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

if (!existsSync(join(cwd, 'node_modules'))) run('npm', ['ci'], toStderr);
run(join(cwd, '../node_modules/.bin/tsc'), [], toStderr);
run('node', ['--no-deprecation', 'dist/contestants/bundles.js'], toStderr);
run('node', ['dist/main.js', ...process.argv.slice(2)], 'inherit');
