import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type { Arena } from '../arena.js';
import { timed } from '../load.js';
import { median, type Report, table } from '../report.js';

const MAIN = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));

export async function cli(arena: Arena): Promise<Report> {
  const runs = arena.size(21, 1);
  const startUpMs = async (...args: string[]): Promise<number> => {
    const times = [];
    for (let run = 0; run < runs; run++) times.push(await timed(() => execFileSync(process.execPath, args)));
    return median(times);
  };
  const figures = { helpMs: await startUpMs(MAIN, '--help'), emptyNodeMs: await startUpMs('--eval', '0') };
  const rows = [
    ['`countersign --help`', figures.helpMs],
    ['Node with nothing to do', figures.emptyNodeMs],
  ];
  return { figures, markdown: table('Start-up', ['', `Median of ${runs}, ms`], rows) };
}
