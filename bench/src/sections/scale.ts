import { only, openDatabase } from '../../../dist/store/database.js';
import type { Arena } from '../arena.js';
import { type Contestant, enter } from '../contestants/index.js';
import { AMOUNT, openDesk } from '../desk.js';
import { historyBytes } from '../history.js';
import { burst, timed } from '../load.js';
import { figure, MB, median, type Report, table } from '../report.js';

const MODEL_MS = 500;

const peakMb = async (who: Contestant): Promise<number> => (await who.worker().call('usage')).peakRssBytes / MB;

/** KB for each task so far: our tables with their indexes, and the history of one task. */
async function stored({ stack, temporal }: Arena): Promise<{ rowsKb: number; historyKb: number }> {
  const { sql, close } = openDatabase(stack.databaseUrl);
  const { bytes, id } = only(
    await sql<{ bytes: number; id: string }>`
      select max(id) as id, (select sum(pg_total_relation_size(relid)) from pg_stat_user_tables)::float / count(*) as bytes
      from tasks`.finally(close),
  );
  return { rowsKb: bytes / 1000, historyKb: (await historyBytes(temporal, id)) / 1000 };
}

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
  async function seconds(stage: string, work: () => Promise<unknown>): Promise<number> {
    const taken = (await timed(work)) / 1000;
    console.error(`${stage} in ${figure(taken)} s`);
    return taken;
  }
  const figures = {
    invoices: count,
    start: await seconds('Started', () =>
      desk.runFile('run', count, 'signed calls').then(() => desk.untilAll('run', count, 'asking')),
    ),
    sign: await seconds('Signed', () => desk.sign('run')),
    pay: await seconds('Paid', () => desk.untilAll('run', count, 'completed')),
    reconcile: await seconds('Reconciled', reconcile),
    workerMb: Math.max(await peakMb(first), await peakMb(second)),
    cliMb: desk.peakCliMb(),
    ...(await stored(arena)),
  };
  const head = [
    'Invoices',
    'File to inbox, s',
    'Signing, s',
    'Last payments, s',
    'Reconciling, s',
    'Worker MB',
    'CLI MB',
    'Rows, KB each',
    'History, KB each',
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
