import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** A process that lives for seconds spends more on optimising its code and on collecting garbage than it gets back. */
export const SHORT_LIVED = ['--no-opt', '--single-threaded-gc', '--initial-old-space-size=256'];

// Extra certificates are of no use on loopback, and each start would read them.
const inherited = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(COUNTERSIGN_|TEMPORAL_|DATABASE_URL|NODE_EXTRA_CA_CERTS)/.test(name),
  ),
);
const running = new Map();
const folders = [];

export async function endCommands() {
  for (const child of running.keys()) child.kill('SIGTERM');
  await Promise.all(running.values());
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true });
}

/** A temporary folder with these files, deleted after the test file. */
export function folderWith(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'countersign-cli-'));
  folders.push(folder);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

function resultOf(args, code, stdout, stderr) {
  return { code, stdout, stderr, json: args.includes('--json') && stdout ? JSON.parse(stdout) : undefined };
}

/** Starts the built CLI. `stdout` and `stderr` grow as it runs, and `ended` resolves with what `cli` returns. */
export function startCli(args, { cwd = folderWith(), env = {}, input = '' } = {}) {
  const child = spawn(process.execPath, [...SHORT_LIVED, CLI, ...args], { cwd, env: { ...inherited, ...env } });
  const started = { child, stdout: '', stderr: '', ended: undefined };
  for (const name of ['stdout', 'stderr'])
    child[name].setEncoding('utf8').on('data', (chunk) => (started[name] += chunk));
  child.stdin.on('error', () => {}).end(input);
  started.ended = new Promise((resolve) => child.on('close', resolve)).then((code) => {
    running.delete(child);
    return resultOf(args, code, started.stdout, started.stderr);
  });
  running.set(child, started.ended);
  return started;
}

/** Runs the built CLI to its end: `{ code, stdout, stderr, json }`. With `--json`, stdout must be one JSON value. */
export function cli(args, options = {}) {
  return startCli(args, options).ended;
}

/** Replaces properties of `process`, and returns what puts them back. */
function lendProcess(values) {
  const before = Object.keys(values).map((name) => [name, Object.getOwnPropertyDescriptor(process, name)]);
  for (const [name, value] of Object.entries(values))
    Object.defineProperty(process, name, { value, configurable: true });
  return () => Object.defineProperties(process, Object.fromEntries(before));
}

async function runHere(args, { cwd = folderWith(), env = {}, input = '' }) {
  const { runProgram } = await import('../../cli/program.js');
  const { openOutput } = await import('../../cli/output.js');
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const written = Promise.all([text(stdout), text(stderr)]);
  const home = process.cwd();
  process.chdir(cwd);
  const giveBack = lendProcess({ stdin: new PassThrough().end(input), stdout, stderr, env: { ...inherited, ...env } });
  try {
    await runProgram(args);
  } finally {
    // Test files share this process, and the next must not find `--json` still on.
    openOutput(false);
    giveBack();
    process.chdir(home);
    stdout.end();
    stderr.end();
  }
  const code = process.exitCode ?? 0;
  process.exitCode = undefined;
  return resultOf(args, code, ...(await written));
}

let lastCommand = Promise.resolve();

/**
 * The same as `cli`, but in this process, which saves half a second of CPU. Commands take turns with the process's
 * folder, environment and streams, so one that waits for another needs `cli`. So does one that loads a config file.
 */
export function cliHere(args, options = {}) {
  const result = lastCommand.then(() => runHere(args, options));
  lastCommand = result.then(
    () => {},
    () => {},
  );
  return result;
}
