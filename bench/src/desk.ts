// The built CLI, and the files that people would give it.
import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { only, openDatabase } from '../../dist/store/database.js';
import { type Arena, newTask, until } from './arena.js';
import { goalOf, PAY_SIGNED } from './job.js';
import { MB } from './report.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const run = promisify(execFile);

export const AMOUNT = '1250.00';

export interface Desk extends AsyncDisposable {
  /** It throws unless the command ends with 0. */
  cli(...args: string[]): Promise<string>;
  write(name: string, lines: string[]): Promise<string>;
  /** Starts a batch of so many jobs, or of direct calls that need a signature. */
  runFile(batch: string, count: number, of: 'jobs' | 'signed calls'): Promise<unknown>;
  sign(batch: string): Promise<unknown>;
  counts(batch: string): Promise<{ completed: number; asking: number }>;
  untilAll(batch: string, count: number, state: 'completed' | 'asking'): Promise<void>;
  /** Of any command so far, sampled each second. */
  peakCliMb(): number;
}

export async function openDesk({ stack, approver }: Arena): Promise<Desk> {
  const cwd = await mkdtemp(join(tmpdir(), 'countersign-bench-'));
  const env = { ...stack.env, COUNTERSIGN_TOKEN: await stack.token() };
  const { sql, close } = openDatabase(stack.databaseUrl);
  let peakCliMb = 0;

  async function cli(...args: string[]): Promise<string> {
    const running = run(process.execPath, [CLI, ...args], { cwd, env, maxBuffer: 2 ** 30 });
    const sampling = setInterval(async () => {
      const { stdout } = await run('ps', ['-o', 'rss=', '-p', `${running.child.pid}`]).catch(() => ({ stdout: 0 }));
      peakCliMb = Math.max(peakCliMb, (Number(stdout) * 1024) / MB);
    }, 1000);
    return (await running.finally(() => clearInterval(sampling))).stdout;
  }
  const write = (name: string, lines: string[]): Promise<string> =>
    writeFile(join(cwd, name), lines.join('\n'), { mode: 0o600 }).then(() => name);
  const counts: Desk['counts'] = async (batch) =>
    only(
      await sql<{ completed: number; asking: number }>`
        select count(*) filter (where state = 'completed')::int as completed, count(requests.id)::int as asking
        from tasks left join requests on task_id = tasks.id and outcome is null where batch = ${batch}`,
    );

  return {
    cli,
    write,
    counts,
    async runFile(batch, count, of) {
      const lines = Array.from({ length: count }, () => newTask()).map((task) =>
        of === 'jobs'
          ? { id: task.id, agent: task.key, goal: goalOf(task) }
          : { id: task.id, tool: PAY_SIGNED, args: { invoiceId: task.id, amount: AMOUNT } },
      );
      return cli(
        'run',
        '--batch',
        batch,
        '--file',
        await write(
          `${batch}.jsonl`,
          lines.map((line) => JSON.stringify(line)),
        ),
      );
    },
    sign: async (batch) => cli('review', '--batch', batch, '--key', await write('key.pem', [approver.key]), '--yes'),
    untilAll: (batch, count, state) =>
      until(`${count} ${state}`, async () => (await counts(batch))[state] === count, 30),
    peakCliMb: () => peakCliMb,
    [Symbol.asyncDispose]: () => close().then(() => rm(cwd, { recursive: true })),
  };
}
