import { availableParallelism, cpus, loadavg, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { type Arena, type ArenaOptions, openArena } from './arena.js';
import { cli } from './growth/cli.js';
import { ledger } from './growth/ledger.js';
import { parked } from './growth/parked.js';
import { steps } from './growth/steps.js';
import { figure, type Report, targetsTable } from './report.js';
import { faults } from './sections/faults.js';
import { run } from './sections/run.js';
import { invoices, workers } from './sections/scale.js';
import { history, prompt } from './sections/sizes.js';
import { slow, speed } from './sections/speed.js';

type Section = (arena: Arena) => Promise<Report>;

const PEERS = { speed, slow, history, prompt, faults };
const GROWTH = { cli, steps, parked, ledger };
const SECTIONS: Record<string, Section> = { ...PEERS, ...GROWTH, run, invoices, workers };

function refuse(problem: string): never {
  console.error(
    `${problem}\nUsage: npm run bench -- [--growth | --only SECTION,...] [--tasks COUNT] [--json] [--smoke] [--profile]`,
  );
  console.error(`Sections: ${Object.keys(SECTIONS).join(', ')}`);
  process.exit(2);
}

function readOptions(): ArenaOptions & { chosen: [string, Section][]; json: boolean } {
  const flag = { type: 'boolean', default: false } as const;
  const text = { type: 'string' } as const;
  try {
    const options = { growth: flag, json: flag, smoke: flag, profile: flag, only: text, tasks: text };
    const { values } = parseArgs({ options });
    if (values.tasks && !/^[1-9]\d{0,5}$/.test(values.tasks)) refuse('--tasks takes a whole number from 1 to 999,999.');
    const names = values.only?.split(',') ?? Object.keys(values.growth ? GROWTH : PEERS);
    return {
      ...values,
      tasks: values.tasks ? Number(values.tasks) : undefined,
      chosen: names.map((name) => [name, SECTIONS[name] ?? refuse(`No section is named "${name}".`)]),
    };
  } catch (error) {
    return refuse((error as Error).message);
  }
}

const { chosen, json, smoke, tasks, profile } = readOptions();
const machine = {
  cpu: cpus()[0]?.model,
  cores: availableParallelism(),
  memoryGb: Math.round(totalmem() / 2 ** 30),
  node: process.versions.node,
  loadAtStart: loadavg()[0] ?? 0,
};
const figures: Record<string, object> = {};
const ratios: Record<string, number> = {};
const print = (markdown: string): unknown => (json ? console.error : console.log)(`${markdown}\n`);

const arena = await openArena({ smoke, tasks, profile });
try {
  const { serverVersion } = await arena.temporal.workflowService.getSystemInfo({});
  print(
    `${machine.cores} cores of ${machine.cpu}, ${machine.memoryGb} GB, Node ${machine.node}, Temporal ${serverVersion}. ` +
      `Load average at the start: ${figure(machine.loadAtStart)}.${smoke ? ' A smoke run: too small to quote.' : ''}`,
  );
  for (const [name, section] of chosen) {
    console.error(`Measuring ${name}, ${Math.round(process.uptime())} s in`);
    const report = await section(arena);
    figures[name] = report.figures;
    Object.assign(ratios, report.ratios);
    print(report.markdown);
  }
  print(targetsTable(ratios));
  const seconds = Math.round(process.uptime());
  console.error(`Done in ${seconds} s`);
  if (json) console.log(JSON.stringify({ machine, smoke, seconds, ...figures, ratios }, null, 2));
} finally {
  await arena.stop();
}
