import { only, openDatabase } from '../../../dist/store/database.js';
import type { Arena } from '../arena.js';
import { commandTimer, type Timings } from '../commands.js';
import { type Contestant, enter } from '../contestants/index.js';
import { openDesk } from '../desk.js';
import { burst } from '../load.js';
import { countersignPayer, paymentRun, stageOf, stagesTable } from '../payment-run.js';
import { MB, median, type Report, table } from '../report.js';

const MODEL_MS = 500;

/** Our tables with their indexes, for each task so far. */
async function rowsKb({ stack }: Arena): Promise<number> {
  const { sql, close } = openDatabase(stack.databaseUrl);
  const rows = await sql<{ bytes: number }>`
    select (select sum(pg_total_relation_size(relid)) from pg_stat_user_tables)::float / count(*) as bytes
    from tasks`.finally(close);
  return only(rows).bytes / 1000;
}

/** Our payment run alone, from its file to its reconciled statement, and the commands on its ledger. */
export async function invoices(arena: Arena): Promise<Report> {
  const count = arena.tasks ?? arena.size(10_000, 4);
  await arena.standIns.call('play', {});
  await using desk = await openDesk(arena);
  await using ours = await enter(arena, 'countersign', { toolset: 'job' });
  const since = new Date().toISOString();

  const timer = await commandTimer(arena, desk);
  const commands: Timings = {};
  const run = await paymentRun(arena, desk, countersignPayer(desk, ours), count, {
    whileWaiting: async (batch) => Object.assign(commands, await timer.whileWaiting(batch)),
    oncePaid: async (batch) => Object.assign(commands, await timer.oncePaid(batch)),
  });
  const statement = await desk.write('statement.csv', await arena.standIns.call('statement'));
  const reconcile = await stageOf(arena, ours.worker(), count, async () => {
    const { matched, differences } = JSON.parse(await desk.cli('reconcile', statement, '--since', since, '--json'));
    if (matched !== count || differences.length > 0) throw new Error(`${matched} of ${count} payments matched.`);
  });
  const sizes = {
    workerMb: (await ours.worker().call('usage')).peakRssBytes / MB,
    cliMb: desk.peakCliMb(),
    rowsKb: await rowsKb(arena),
  };
  const head = ['Payments', 'Payments a second', 'Peak worker MB', 'Peak CLI MB', 'Rows, KB each'];
  return {
    figures: { ...run, reconcile, commands, ...sizes },
    markdown: [
      stagesTable(run, { Reconciling: reconcile }),
      table('What the run took', head, [[count, run.perSecond, ...Object.values(sizes)]]),
      table(
        'Commands on that ledger, in ms',
        ['', 'With DATABASE_URL', 'Through the door'],
        Object.entries(commands).map(([name, { direct, door }]) => [name, direct, door ?? '']),
      ),
    ].join('\n\n'),
  };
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
    figures.push({ count, perSecond, p50Ms: median(latenciesMs), cpuMs: cpuMs.all });
  }
  const head = ['Workers', `Tasks a second at ${concurrency}`, 'p50 ms', 'CPU a task, ms'];
  return { figures, markdown: table(`Workers, with a ${MODEL_MS} ms model`, head, figures.map(Object.values)) };
}
