import type { Arena } from '../arena.js';
import { enter } from '../contestants/index.js';
import { type Report, table } from '../report.js';
import { longTask } from '../sections/sizes.js';

export async function steps(arena: Arena): Promise<Report> {
  await using ours = await enter(arena, 'countersign', { toolset: 'pages' });
  await longTask(arena, ours, arena.size(100, 2));
  const figures = [];
  for (const count of arena.size([100, 1000], [3, 6])) {
    const { ms, historyBytes, promptBytes } = await longTask(arena, ours, count);
    figures.push({
      steps: count,
      msPerStep: ms / count,
      historyBytesPerStep: historyBytes / count,
      promptBytesPerStep: promptBytes / count,
    });
  }
  const head = ['Steps', 'ms a step', 'History bytes a step', 'Prompt bytes a step'];
  return { figures, markdown: table('Long tasks', head, figures.map(Object.values)) };
}
