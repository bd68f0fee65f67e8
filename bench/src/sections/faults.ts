import { type Arena, newTask, until } from '../arena.js';
import { AGENTS, type Contestant, enter, LABELS } from '../contestants/index.js';
import { KEYS, type Key, type Task } from '../job.js';
import { type Report, table } from '../report.js';
import type { Fault } from '../stand-ins.js';

const FAULTS: Record<Fault, string> = {
  timeout: 'Commit, then 504',
  kill: 'kill -9 after the commit',
  reissue: '504, and the model asks again',
};
const KEY_LABELS: Record<Key, string> = { none: 'no key', step: 'step key', invoice: 'invoice key' };

type Trial = Task & { fault: Fault };
type Verdict = Trial & { payments: number; end: 'ended' | 'asks' };
type Cell = { duplicates: number; askedAPerson: number };

/** One crash strikes all the trials at once, when the bank holds back the answer to each one's payment. */
async function runTrials(arena: Arena, who: Contestant, faults: Fault[], count: number): Promise<Verdict[]> {
  const trials = faults.flatMap((fault) =>
    KEYS.flatMap((key) => Array.from({ length: count }, (): Trial => ({ ...newTask(key), fault }))),
  );
  await arena.standIns.call('play', { faults: Object.fromEntries(trials.map(({ id, fault }) => [id, fault])) });
  await Promise.all(trials.map((trial) => who.start(trial)));
  await until(`${who.name} to pay`, async () => {
    const { payments } = await arena.standIns.call('tally');
    return trials.every(({ id }) => payments[id]);
  });
  if (faults.includes('kill')) await who.crash();
  const ended = await Promise.all(trials.map(async (trial) => ({ ...trial, end: await who.follow(trial) })));
  const { payments } = await arena.standIns.call('tally');
  return ended.map((trial) => ({ ...trial, payments: payments[trial.id] ?? 0 }));
}

function cellOf(verdicts: Verdict[], key: Key, fault: string): Cell {
  const own = verdicts.filter((verdict) => verdict.key === key && verdict.fault === fault);
  return {
    duplicates: own.filter(({ payments }) => payments > 1).length,
    askedAPerson: own.filter(({ end }) => end === 'asks').length,
  };
}

const show = ({ duplicates, askedAPerson }: Cell): string =>
  askedAPerson ? `${duplicates} (${askedAPerson} wait for a person)` : `${duplicates}`;

export async function faults(arena: Arena): Promise<Report> {
  const trials = arena.size(10, 1);
  const figures: Record<string, Record<string, Record<string, Cell>>> = {};
  const rows: string[][] = [];
  for (const name of AGENTS) {
    await using who = await enter(arena, name, { toolset: 'job', careful: true });
    const verdicts = [
      ...(await runTrials(arena, who, ['timeout', 'reissue'], trials)),
      ...(await runTrials(arena, who, ['kill'], trials)),
    ];
    for (const key of KEYS) {
      const cells = Object.fromEntries(Object.keys(FAULTS).map((fault) => [fault, cellOf(verdicts, key, fault)]));
      figures[name] = { ...figures[name], [key]: cells };
      rows.push([`${LABELS[name]}, ${KEY_LABELS[key]}`, ...Object.values(cells).map(show)]);
    }
  }
  return {
    figures: { trials, ...figures },
    markdown: table(`Invoices paid more than once, out of ${trials}`, ['', ...Object.values(FAULTS)], rows),
  };
}
