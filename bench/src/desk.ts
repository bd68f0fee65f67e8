// The built CLI, and the files that people would give it.
import { execFile } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Arena } from './arena.js';
import { MB } from './report.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const run = promisify(execFile);

export interface Desk extends AsyncDisposable {
  /** Runs a command, and throws unless the command ends with 0. */
  cli(...args: string[]): Promise<string>;
  /** With these variables in the place of the stack's. */
  cliWith(env: Record<string, string>, args: string[]): Promise<string>;
  /** Returns the file's path. */
  write(name: string, lines: string[]): Promise<string>;
  /** The approver's key file. */
  key: string;
  /** Of any command so far, as Linux gives it. */
  peakCliMb(): number;
}

export async function openDesk({ stack, approver }: Arena): Promise<Desk> {
  const cwd = await mkdtemp(join(tmpdir(), 'countersign-bench-'));
  const direct = { ...stack.env, COUNTERSIGN_TOKEN: await stack.token() };
  let peakCliMb = 0;

  async function cliWith(env: Record<string, string>, args: string[]): Promise<string> {
    const running = run(process.execPath, [CLI, ...args], { cwd, env, maxBuffer: 2 ** 30 });
    const sampling = setInterval(async () => {
      const status = await readFile(`/proc/${running.child.pid}/status`, 'utf8').catch(() => '');
      peakCliMb = Math.max(peakCliMb, (Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? 0) * 1024) / MB);
    }, 100);
    return (await running.finally(() => clearInterval(sampling))).stdout;
  }
  async function write(name: string, lines: string[]): Promise<string> {
    await writeFile(join(cwd, name), lines.join('\n'), { mode: 0o600 });
    return join(cwd, name);
  }

  return {
    cli: (...args) => cliWith(direct, args),
    cliWith,
    write,
    key: await write('key.pem', [approver.key]),
    peakCliMb: () => peakCliMb,
    [Symbol.asyncDispose]: () => rm(cwd, { recursive: true }),
  };
}
