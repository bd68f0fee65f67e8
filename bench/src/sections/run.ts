// A large payment run: beside DBOS, beside calls that are started singly, and beside another tenant's tasks.
import pMap from 'p-map';
import { only, openDatabase } from '../../../dist/store/database.js';
import { type Arena, newTask, until } from '../arena.js';
import { driveCountersign } from '../contestants/drivers.js';
import { enter } from '../contestants/index.js';
import { type Desk, openDesk } from '../desk.js';
import { PAY_UNTUNED } from '../job.js';
import { burst, timed } from '../load.js';
import { countersignPayer, dbosPayer, type Payer, type PaymentRun, paymentRun, stagesTable } from '../payment-run.js';
import { figure, MB, median, type Report, table } from '../report.js';

const SMALL_RUN = 100;
/** Enough that starting the CLI is a small part of their time. */
const SINGLE_CALLS = 400;
const CALLS_AT_ONCE = 32;

/** Each line is a `client.call`, and so a workflow. They are signed together, as a run is. */
async function singly(arena: Arena, inRun: Payer): Promise<Payer> {
  const [client, token] = [arena.stack.client(), await arena.stack.token()];
  return {
    ...inRun,
    name: 'Countersign, started singly',
    async prepare({ label, lines }) {
      await pMap(lines, (line) => client.call({ ...line, batch: label, token }), { concurrency: CALLS_AT_ONCE });
      // `batch.ready` waits for two quiet seconds, which would count against so few calls.
      const { sql, close } = openDatabase(arena.stack.databaseUrl);
      const asking = async (): Promise<number> =>
        only(
          await sql<{ count: number }>`
            select count(*)::int from tasks join requests on task_id = tasks.id where batch = ${label}`,
        ).count;
      await until('the requests', async () => (await asking()) === lines.length).finally(close);
    },
  };
}

/** The small runs also warm the worker up. */
async function smallThenLarge(
  arena: Arena,
  desk: Desk,
  payer: Payer,
  payments: number,
): Promise<{ small: PaymentRun[]; large: PaymentRun }> {
  const small: PaymentRun[] = [];
  while (small.length < arena.size(3, 1))
    small.push(await paymentRun(arena, desk, payer, Math.min(SMALL_RUN, payments)));
  return { small, large: await paymentRun(arena, desk, payer, payments) };
}

/** The times of another tenant's tasks, one at a time: alone, and from a run's file to its last payment. */
async function neighbour(
  arena: Arena,
  desk: Desk,
  payer: Payer,
  payments: number,
): Promise<Record<'quiet' | 'beside', number[]>> {
  const other = await driveCountersign(arena, 'globex');
  const task = (): Promise<number> => timed(() => other.run(newTask()));
  const [quiet, beside]: [number[], number[]] = [[], []];
  while (quiet.length < arena.size(40, 2)) quiet.push(await task());

  let paying = true;
  const stop = (): void => {
    paying = false;
  };
  const watched: Payer = {
    ...payer,
    name: 'Countersign, with a neighbour',
    finish(batch) {
      stop();
      return payer.finish(batch);
    },
  };
  const meanwhile = async (): Promise<void> => {
    while (paying) beside.push(await task());
  };
  await Promise.all([meanwhile(), paymentRun(arena, desk, watched, payments).finally(stop)]);
  return { quiet, beside };
}

const peakMb = async ({ worker }: Payer): Promise<number> => (await worker.call('usage')).peakRssBytes / MB;

async function onDbos(arena: Arena, desk: Desk, payments: number): Promise<PaymentRun & { workerMb: number }> {
  await using payer = await dbosPayer(arena);
  const { large } = await smallThenLarge(arena, desk, payer, payments);
  return { ...large, workerMb: await peakMb(payer) };
}

export async function run(arena: Arena): Promise<Report> {
  const payments = arena.tasks ?? arena.size(10_000, 8);
  await arena.standIns.call('play', {});
  await using desk = await openDesk(arena);
  const dbos = await onDbos(arena, desk, payments);

  await using contestant = await enter(arena, 'countersign', { toolset: 'job' });
  const payer = countersignPayer(desk, contestant);
  const { small, large } = await smallThenLarge(arena, desk, payer, payments);
  const countersign = { ...large, workerMb: await peakMb(payer) };
  const asItComes = { ...payer, name: 'Countersign, default concurrency', tool: PAY_UNTUNED };
  const untuned = await paymentRun(arena, desk, asItComes, payments);
  await burst(arena, contestant, arena.size(8, 2), arena.size(5, 0));
  const single = await paymentRun(arena, desk, await singly(arena, payer), Math.min(SINGLE_CALLS, payments));
  const { quiet, beside } = await neighbour(arena, desk, payer, payments);

  const smallSigningSeconds = median(small.map(({ stages }) => stages.approve.seconds));
  const spread = (samples: number[]): number[] => [samples.length, median(samples), Math.max(...samples)];
  const neighbours = { quiet: spread(quiet), beside: spread(beside) };
  const runs: (PaymentRun & { workerMb?: number })[] = [countersign, untuned, dbos, single];
  return {
    figures: { countersign, untuned, dbos, single, smallSigningSeconds, neighbours },
    ratios: {
      runVsDbos: countersign.perSecond / dbos.perSecond,
      runVsSingle: countersign.perSecond / single.perSecond,
      signingLargeVsSmall: countersign.stages.approve.seconds / smallSigningSeconds,
      neighbourVsQuiet: median(beside) / median(quiet),
    },
    markdown: [
      table(
        'From the file to the last payment',
        ['', 'Payments', 'Seconds', 'Payments a second', 'Peak worker MB'],
        runs.map(({ name, payments, seconds, perSecond, workerMb }) => [
          name,
          payments,
          seconds,
          perSecond,
          workerMb ?? '',
        ]),
      ),
      ...runs.map((each) => stagesTable(each)),
      `The approver's wait for a run of ${small[0]?.payments} is ${figure(smallSigningSeconds)} s.`,
      table(
        "Another tenant's task",
        ['', 'Tasks', 'p50 ms', 'Slowest ms'],
        [
          ['Alone', ...neighbours.quiet],
          [`Beside a run of ${figure(payments)}`, ...neighbours.beside],
        ],
      ),
    ].join('\n\n'),
  };
}
