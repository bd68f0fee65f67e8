import { setTimeout as sleep } from 'node:timers/promises';
import { only, openDatabase } from '../../../dist/store/database.js';
import { type Arena, newTask, until } from '../arena.js';
import type { Child } from '../child.js';
import { enter } from '../contestants/index.js';
import { MB, type Report, table } from '../report.js';

export async function parked(arena: Arena): Promise<Report> {
  await arena.standIns.call('play', {});
  await using ours = await enter(arena, 'countersign', { toolset: 'job', approval: true });
  const { sql, close } = openDatabase(arena.stack.databaseUrl);
  await using _ = { [Symbol.asyncDispose]: close };
  const waiting = async (): Promise<number> =>
    only(await sql<{ count: number }>`select count(*)::int from requests where kind = 'approval' and outcome is null`)
      .count;

  const batch = arena.size(25, 2);
  const idleSeconds = arena.size(10, 1);
  const figures = [];
  let started = 0;
  for (const tasks of arena.size([0, 200, 1000, 2000], [0, 2, 4])) {
    // In batches, so that memory shows the tasks that wait and not a backlog of running ones.
    while (started < tasks) {
      await Promise.all(Array.from({ length: batch }, () => ours.start(newTask())));
      started += batch;
      await until(`${started} approvals`, async () => (await waiting()) >= started);
    }
    const calls = (): Promise<number> =>
      (ours.worker() as Child<{ callsToTemporal(): number }>).call('callsToTemporal');
    // A worker leaves a task alone for its first minute, which would flatter the smaller sizes.
    await sql`update tasks set checked_at = checked_at - interval '1 min'`;
    const before = await calls();
    if (before === 0) throw new Error("The worker's calls to Temporal are not being counted.");
    await sleep(idleSeconds * 1000);
    const idleCalls = ((await calls()) - before) / idleSeconds;
    const heapMb = (await ours.worker().call('liveHeapBytes')) / MB;
    figures.push({ tasks, rssMb: (await ours.worker().call('usage')).rssBytes / MB, heapMb, idleCalls });
  }
  const head = ['Tasks waiting', 'Worker MB', 'Of which live heap of the main thread', 'Idle calls a second'];
  return { figures, markdown: table('Tasks parked on approvals', head, figures.map(Object.values)) };
}
