// A large payment run: what it does to another tenant, and what its signatures, its inbox and its calls cost.
import pMap from 'p-map';
import { loadSettings } from '../../../dist/config/settings.js';
import { localService } from '../../../dist/service/local.js';
import { openDatabase } from '../../../dist/store/database.js';
import { createDatabase, migrate } from '../../../dist/store/schema.js';
import { type Arena, newTask, until } from '../arena.js';
import { driveCountersign } from '../contestants/drivers.js';
import { type Contestant, enter } from '../contestants/index.js';
import { AMOUNT, type Desk, openDesk } from '../desk.js';
import { PAY } from '../job.js';
import { type Burst, burst, type Cost, costOf, medianCpuMs, timed } from '../load.js';
import { median, type Report, table } from '../report.js';

/** As many as `review --batch` signs at once. */
const AT_ONCE = 8;
const PAGE = 100;

async function times(
  work: () => Promise<unknown>,
  more: (count: number) => boolean | Promise<boolean>,
): Promise<number[]> {
  const samples: number[] = [];
  do samples.push(await timed(work));
  while (await more(samples.length));
  return samples;
}

/** Another tenant's jobs, one at a time: alone, beside a file that is being started, and behind one that was queued. */
async function neighbour(
  arena: Arena,
  desk: Desk,
  ours: Contestant,
  tasks: number,
): Promise<Record<'quiet' | 'beside' | 'behind', number[]> & { queued: Cost }> {
  const other = await driveCountersign(arena, 'globex');
  const job = (): Promise<void> => other.run(newTask());
  const during = async (batch: string, count: number): Promise<number[]> =>
    times(job, async () => (await desk.counts(batch)).completed < count);

  const quiet = await times(job, (count) => count < arena.size(40, 2));
  const [beside] = await Promise.all([during('live', tasks), desk.runFile('live', tasks, 'jobs')]);
  const backlog = Math.ceil(tasks / 4);
  await ours.crash(() => desk.runFile('queued', backlog, 'jobs'));
  const behind: number[] = [];
  const queued = await costOf(arena, ours, backlog, async () => behind.push(...(await during('queued', backlog))));
  return { quiet, beside, behind, queued };
}

async function signature(
  arena: Arena,
  desk: Desk,
  who: Contestant,
  count: number,
): Promise<Record<'ours' | 'floor', Cost>> {
  await desk.runFile('signed', count, 'signed calls');
  await desk.untilAll('signed', count, 'asking');
  const ours = await costOf(arena, who, count, () => desk.sign('signed'));
  await desk.untilAll('signed', count, 'completed');

  await using bare = await enter(arena, 'floor', { toolset: 'job' });
  const { workflow } = arena.temporal;
  const park = async (): Promise<ReturnType<typeof workflow.getHandle>> =>
    workflow.start('signalled', { taskQueue: 'floor', workflowId: newTask().id });
  const parked = await pMap(Array.from({ length: count }), park, { concurrency: AT_ONCE });
  await until('the floor', async () => (await parked.at(-1)?.describe())?.raw.pendingWorkflowTask == null);
  const floor = await costOf(arena, bare, count, () =>
    pMap(parked, (handle) => handle.signal('decision').then(() => handle.result()), { concurrency: AT_ONCE }),
  );
  return { ours, floor };
}

/** The first page as the HTTP door reads it, from a database of so many copies of a real request. */
async function inboxMs(arena: Arena, requests: number): Promise<number> {
  const url = await createDatabase(arena.stack.databaseUrl, `inbox_${requests}`);
  await migrate(url);
  const [real, { sql, close, connect }] = [openDatabase(arena.stack.databaseUrl), openDatabase(url)];
  const service = localService(loadSettings({ DATABASE_URL: url }));
  await using _ = { [Symbol.asyncDispose]: () => real.close().then(close).then(service.close) };
  const [sample] = await real.sql<{ body: string }>`select body::text from requests limit 1`;
  await sql`
    with added as (
      insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint)
      select 'acme/' || n, 'acme', 'bench', '[]', now(), 'bench', '""', 'null', '' from generate_series(1, ${requests}::int) as n
      returning id
    )
    insert into requests (id, task_id, number, topic, kind, step, body, trail)
    select id || '#1', id, 1, '', 'approval', 1, ${sample?.body}, '[]' from added`;
  await connect().then((client) => client.query('analyze').finally(() => client.release()));
  const firstPage = async (): Promise<void> => {
    const { length } = (await service.call('listRequests', { tenant: 'acme', limit: PAGE })).items;
    if (length < Math.min(PAGE, requests)) throw new Error(`The inbox's first page has ${length} requests.`);
  };
  return median(await times(firstPage, (count) => count < arena.size(200, 2)));
}

async function rates(arena: Arena, ours: Contestant): Promise<Record<'direct' | 'agent', Cost>> {
  const [client, token] = [arena.stack.client(), await arena.stack.token()];
  const calling: Contestant = {
    ...ours,
    run: async ({ id }) =>
      void (await client.result(await client.call({ tool: PAY, args: { invoiceId: id, amount: AMOUNT }, id, token }))),
  };
  const rate = (who: Contestant): Promise<Burst> => burst(arena, who, arena.size(32, 2), arena.size(6, 0));
  const middle = (rounds: Burst[]): Cost => ({
    ms: 1000 / median(rounds.map(({ perSecond }) => perSecond)),
    cpuMs: medianCpuMs(rounds),
  });
  const [direct, agent]: [Burst[], Burst[]] = [[], []];
  for (let round = 0; round < arena.size(3, 1); round++) {
    direct.push(await rate(calling));
    agent.push(await rate(ours));
  }
  return { direct: middle(direct), agent: middle(agent) };
}

export async function run(arena: Arena): Promise<Report> {
  const tasks = arena.tasks ?? arena.size(2000, 8);
  await arena.standIns.call('play', {});
  await using desk = await openDesk(arena);
  await using ours = await enter(arena, 'countersign', { toolset: 'job' });
  await burst(arena, ours, arena.size(32, 2), arena.size(10, 0));

  const { direct, agent } = await rates(arena, ours);
  const perSecond = { direct: 1000 / direct.ms, agent: 1000 / agent.ms };
  const { quiet, beside, behind, queued } = await neighbour(arena, desk, ours, tasks);
  const signed = await signature(arena, desk, ours, Math.ceil(tasks / 4));
  const signing = { oursMs: signed.ours.ms, floorMs: signed.floor.ms };
  const costs = {
    'A job': agent,
    'A job of the queued file': queued,
    'A direct call': direct,
    'A signature': signed.ours,
    "A signature's floor": signed.floor,
  };
  // The large one first, so that warming up counts against it.
  const inbox = { largeMs: await inboxMs(arena, arena.size(10_000, 200)), smallMs: await inboxMs(arena, 100) };
  const spread = (samples: number[]): number[] => [samples.length, median(samples), Math.max(...samples)];
  const neighbours = { quiet: spread(quiet), beside: spread(beside), behind: spread(behind) };
  return {
    figures: { tasks, neighbours, signing, inbox, perSecond, costs },
    ratios: {
      neighbourVsQuiet: median(beside) / median(quiet),
      queuedNeighbourVsQuiet: median(behind) / median(quiet),
      signatureVsFloor: signing.oursMs / signing.floorMs,
      inboxLargeVsSmall: inbox.largeMs / inbox.smallMs,
      directVsAgent: perSecond.direct / perSecond.agent,
    },
    markdown: [
      table(
        "Another tenant's job",
        ['', 'Jobs', 'p50 ms', 'Slowest ms'],
        [
          ['Alone', ...neighbours.quiet],
          [`Beside a file of ${tasks}`, ...neighbours.beside],
          [`Behind a queued file of ${Math.ceil(tasks / 4)}`, ...neighbours.behind],
        ],
      ),
      table(
        'Signatures, the inbox and direct calls',
        ['', 'Measured', 'Beside'],
        [
          ['ms for a signature, beside its floor', signing.oursMs, signing.floorMs],
          ["ms for the inbox's first page at 10,000 requests, beside 100", inbox.largeMs, inbox.smallMs],
          ['Direct calls a second, beside jobs', perSecond.direct, perSecond.agent],
        ],
      ),
      table(
        'What each costs, in ms',
        ['', 'Clock', "Worker's CPU", "Client's CPU", "Servers' and CLI's CPU", "Machine's CPU"],
        Object.entries(costs).map(([name, { ms, cpuMs }]) => [
          name,
          ms,
          cpuMs.worker,
          cpuMs.client,
          cpuMs.servers,
          cpuMs.machine,
        ]),
      ),
    ].join('\n\n'),
  };
}
