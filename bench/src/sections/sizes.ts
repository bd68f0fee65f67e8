import { type Arena, newTask } from '../arena.js';
import { workflowIdOf } from '../contestants/drivers.js';
import { AGENTS, type Contestant, enter, LABELS } from '../contestants/index.js';
import { historyBytes } from '../history.js';
import { CATALOG_SIZE } from '../job.js';
import { paymentsMade, timed } from '../load.js';
import { type Report, table } from '../report.js';

interface LongTask {
  turns: number;
  ms: number;
  historyBytes: number;
  promptBytes: number;
}

/** Every turn but the last reads one page of 2 KB. */
export async function longTask(arena: Arena, who: Contestant, turns: number): Promise<LongTask> {
  await arena.standIns.call('play', { pages: turns - 1 });
  const task = newTask();
  const ms = await timed(() => who.run(task));
  const { promptBytes, turns: taken } = await arena.standIns.call('tally');
  if (taken !== turns) throw new Error(`${who.name} took ${taken} turns, and not ${turns}.`);
  return { turns, ms, promptBytes, historyBytes: await historyBytes(arena.temporal, workflowIdOf(task)) };
}

export async function history(arena: Arena): Promise<Report> {
  const turns = arena.size(50, 4);
  const bytesOf = async (name: 'countersign' | 'temporalAi'): Promise<number> => {
    await using who = await enter(arena, name, { toolset: 'pages' });
    return (await longTask(arena, who, turns)).historyBytes;
  };
  const countersign = await bytesOf('countersign');
  const temporalAi = await bytesOf('temporalAi');
  const rows = [
    [LABELS.countersign, countersign],
    [LABELS.temporalAi, temporalAi],
  ];
  return {
    figures: { turns, countersign, temporalAi },
    markdown: table(`A task of ${turns} turns`, ['', 'History bytes'], rows),
  };
}

export async function prompt(arena: Arena): Promise<Report> {
  const results = [];
  for (const name of AGENTS) {
    await using who = await enter(arena, name, { toolset: 'catalog' });
    await arena.standIns.call('play', {});
    await who.run(newTask());
    if ((await paymentsMade(arena)) !== 1) throw new Error(`${name} did not pay the invoice once.`);
    const { turns, promptBytes } = await arena.standIns.call('tally');
    results.push({ name, turns, bytesPerTurn: promptBytes / turns, bytesPerTask: promptBytes });
  }
  return {
    figures: Object.fromEntries(results.map(({ name, ...result }) => [name, result])),
    markdown: table(
      `The job, with ${CATALOG_SIZE} tools`,
      ['', 'Turns', 'Prompt bytes a turn', 'Prompt bytes a task'],
      results.map(({ name, turns, bytesPerTurn, bytesPerTask }) => [LABELS[name], turns, bytesPerTurn, bytesPerTask]),
    ),
  };
}
