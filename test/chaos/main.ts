import { setMaxListeners } from 'node:events';
import { Command, InvalidArgumentError } from 'commander';
import { KINDS } from './check.js';
import { FAULTS } from './plan.js';
import { runChaos } from './run.js';

const wholeNumber = (min, max) => (text) => {
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new InvalidArgumentError(`Expected a whole number from ${min} to ${max}.`);
};

function someFaults(text) {
  const kinds = text.split(',');
  if (kinds.every((kind) => FAULTS.includes(kind))) return kinds;
  throw new InvalidArgumentError(`Expected some of ${FAULTS.join(',')}.`);
}

const options = new Command('npm run chaos --')
  .description("Pays invoices under a seeded schedule of faults, then checks the ledger against the bank's statement.")
  .option('--seed <number>', 'decides the tasks and the faults', wholeNumber(0, 2 ** 31 - 1), 1)
  .option('--tasks <number>', 'each owes one payment', wholeNumber(1, 10_000), 100)
  .option('--faults <kinds>', 'only these strike', someFaults, FAULTS)
  .option('--books <file>', 'write all that the checker read, to look into a finding')
  .option('--liar', 'give every tenth task a tool that lies about its recovery, which the checker must catch')
  .option('--json', 'print the report as JSON')
  .parse()
  .opts();

function summary(report) {
  const listed = (counts) =>
    Object.entries(counts)
      .map(([name, count]) => `${name} ${count}`)
      .join(', ') || 'none';
  const { findings, crashes } = report;
  const takeovers = report.takeoversMs.toSorted((a, b) => a - b).map((ms) => `${(ms / 1000).toFixed(1)} s`);
  const median = takeovers[Math.floor(takeovers.length / 2)];
  return [
    ...findings.map(({ kind, invoice, tool, why }) => `${kind}: ${invoice}${tool ? ` by ${tool}` : ''}: ${why}`),
    ...crashes.map((log) => `A worker ended by itself:\n${log}`),
    ...report.unfinished.map((what) => `Unfinished: ${what}`),
    `Seed ${options.seed}, ${report.seconds} s${report.finished ? '' : ', and its time ran out'}`,
    ...Object.entries({ Faults: report.struck, ...report.counts, 'Net in EUR': report.net }).map(
      ([name, counts]) => name.padEnd(20) + listed(counts),
    ),
    `Moving after kill   ${median ? `median ${median}, longest ${takeovers.at(-1)}, of ${takeovers.length} kills` : 'no kills'}`,
    `${report.payments} payments: ${KINDS.map((kind) => `${findings.filter((each) => each.kind === kind).length} ${kind}`).join(', ')}`,
  ].join('\n');
}

const stopping = new AbortController();
setMaxListeners(0, stopping.signal);
function stop() {
  stopping.abort();
  // The servers, the workers and the bank all end with this process, should one of them hang.
  setTimeout(() => process.exit(1), 60_000);
}
setTimeout(stop, 300_000 + 2000 * options.tasks);
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, stop);

const onProgress = (line) => console.error(`${Math.round(process.uptime())} s: ${line}`);
const report = await runChaos({ ...options, signal: stopping.signal, onProgress });
const passed = report.finished && report.findings.length === 0 && report.crashes.length === 0;
process.stdout.write(`${options.json ? JSON.stringify(report) : summary(report)}\n`, () =>
  process.exit(passed ? 0 : 1),
);
