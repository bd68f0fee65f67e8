import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { say } from './terminal.js';

const require = createRequire(import.meta.url);
const MANIFEST = 'countersign/package.json';
const CLI = join(dirname(require.resolve(MANIFEST)), require(MANIFEST).bin.countersign);

/** Runs `countersign reconcile` on the bank's statement, as a controller would, and says whether it found nothing. */
export async function reconcile(statement: string, tenant: string, env: Record<string, string>): Promise<boolean> {
  const cwd = await mkdtemp(join(tmpdir(), 'payables-'));
  try {
    await writeFile(join(cwd, 'statement.csv'), statement);
    const args = ['reconcile', 'statement.csv', '--tenant', tenant];
    say('month end', `countersign ${args.join(' ')}`);
    const command = spawn(process.execPath, [CLI, ...args], { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] });
    createInterface(command.stdout).on('line', (line) => line && say('', line));
    const [exitCode] = await once(command, 'close');
    if (exitCode === 0) say('agreed', `the statement and the ledger of ${tenant} hold the same transfers`, 'green');
    else say('differs', `the statement and the ledger of ${tenant} could not be reconciled`, 'red');
    return exitCode === 0;
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}
