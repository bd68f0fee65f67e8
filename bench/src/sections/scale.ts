import type { Arena } from '../arena.js';
import { type Contestant, enter } from '../contestants/index.js';
import { AMOUNT, openDesk } from '../desk.js';
import { burst, timed } from '../load.js';
import { MB, median, type Report, table } from '../report.js';

const MODEL_MS = 500;

const peakMb = async (who: Contestant): Promise<number> => (await who.worker().call('usage')).peakRssBytes / MB;

/** A payment run from its file to its reconciled statement, by the CLI, on two workers. */
export async function invoices(arena: Arena): Promise<Report> {
  const count = arena.tasks ?? arena.size(1000, 4);
  await arena.standIns.call('play', {});
  await using desk = await openDesk(arena);
  await using first = await enter(arena, 'countersign', { toolset: 'job' });
  await using second = await enter(arena, 'countersign', { toolset: 'job' });
  const since = new Date().toISOString();

  async function reconcile(): Promise<void> {
    const lines = (await arena.standIns.call('references')).map((reference) => `${reference},${AMOUNT},EUR`);
    const statement = await desk.write('statement.csv', ['reference,amount,currency', ...lines]);
    const { matched } = JSON.parse(await desk.cli('reconcile', statement, '--since', since, '--json'));
    if (matched !== count || lines.length !== count) throw new Error(`${matched} of ${lines.length} payments matched.`);
  }
  const seconds = async (work: () => Promise<unknown>): Promise<number> => (await timed(work)) / 1000;
  const figures = {
    invoices: count,
    start: await seconds(() =>
      desk.runFile('run', count, 'signed calls').then(() => desk.untilAll('run', count, 'asking')),
    ),
    sign: await seconds(() => desk.sign('run')),
    pay: await seconds(() => desk.untilAll('run', count, 'completed')),
    reconcile: await seconds(reconcile),
    workerMb: Math.max(await peakMb(first), await peakMb(second)),
    cliMb: desk.peakCliMb(),
  };
  const head = [
    'Invoices',
    'File to inbox, s',
    'Signing, s',
    'Last payments, s',
    'Reconciling, s',
    'Worker MB',
    'CLI MB',
  ];
  return { figures, markdown: table('A payment run', head, [Object.values(figures)]) };
}

export async function workers(arena: Arena): Promise<Report> {
  const concurrency = arena.size(64, 2);
  await using held = new AsyncDisposableStack();
  const join = async (): Promise<Contestant> => held.use(await enter(arena, 'countersign', { toolset: 'job' }));
  const ours = await join();
  const figures = [];
  let running = 1;
  for (const count of arena.size([1, 2, 4], [1, 2])) {
    for (; running < count; running++) await join();
    await arena.standIns.call('play', { modelMs: MODEL_MS });
    await burst(arena, ours, concurrency, arena.size(8, 0));
    const { perSecond, latenciesMs, cpuMs } = await burst(arena, ours, concurrency, arena.size(12, 0));
    figures.push({ count, perSecond, p50Ms: median(latenciesMs), machineMs: cpuMs.machine });
  }
  const head = ['Workers', `Tasks a second at ${concurrency}`, 'p50 ms', "The machine's CPU a task, ms"];
  return { figures, markdown: table(`Workers, with a ${MODEL_MS} ms model`, head, figures.map(Object.values)) };
}
