// What a run's workflow does next, from the rows alone.
import { groupBy } from '../../protocol/groups.js';
import { hashOf } from '../../protocol/hash.js';
import { stepKey } from '../../protocol/ids.js';
import type { RunPlan, Stretch } from '../../protocol/messages.js';
import { FORGOTTEN } from '../../protocol/task.js';
import { checkBatchSoon, tallyOf } from '../../store/batches.js';
import { only } from '../../store/database.js';
import { publishUnadmitted } from '../../store/events.js';
import { dueLines, findRun, type Line, markCancelled, markTallied, type Run } from '../../store/runs.js';
import { queueOf } from '../calls/placement.js';
import type { Services } from '../services.js';

const LINES_PER_ROUND = 2000;
/** How much of a queue's rate one round asks for. More would wait there for longer than a run's patience. */
const SECONDS_OF_RATE = 5;

/** A tally reads every line, so a larger run takes one more seldom, and spends the same share of its time on them. */
const tallyEveryMs = ({ size }: Run): number => Math.min(1000 + 2 * size, 60_000);

/** Temporal counts activities against a queue's `perSecond`, so on such a queue each line has its own. */
function stretchesOf(services: Services, run: Run, name: string, lines: Line[]): Stretch[] {
  const tool = services.catalog.get(name);
  const perSecond = tool?.queue && services.queues.get(tool.queue);
  const lists = perSecond
    ? lines.slice(0, Math.min(tool.concurrency, Math.ceil(perSecond * SECONDS_OF_RATE))).map((line) => [line])
    : [lines];
  return lists.map((list) => ({
    id: `${name}:${stepKey(run.id, name, only(list).number, hashOf(list.map(({ key }) => key)))}`,
    tool: name,
    numbers: list.map(({ number }) => number),
    ...(tool?.queue && { queue: queueOf(services, tool) }),
  }));
}

export const planRun =
  (services: Services) =>
  async ({ run: id, cancelled }: { run: string; cancelled: boolean }): Promise<RunPlan> => {
    const { database } = services;
    const { sql } = database;
    const run = await findRun(sql, id);
    if (!run) {
      await publishUnadmitted(sql, [id], FORGOTTEN);
      return { ended: { status: 'failed', error: FORGOTTEN } };
    }
    if (cancelled && !run.cancelled) await database.transaction((inside) => markCancelled(inside, id));

    const due = groupBy(await dueLines(sql, id, LINES_PER_ROUND), ({ tool }) => tool);
    const stretches = [...due].flatMap(([tool, lines]) => stretchesOf(services, run, tool, lines));
    const idle = run.part === null && stretches.length === 0;
    const ended = idle && !run.hasLines;
    if (idle) await checkBatchSoon(sql, run);

    const now = run.now.getTime();
    const tallyInMs = (run.talliedAt?.getTime() ?? -Infinity) + tallyEveryMs(run) - now;
    const tally = ended || tallyInMs <= 0 ? await tallyOf(sql, run) : undefined;
    if (tally) await markTallied(sql, id, ended);
    if (ended) return { tally, ended: { status: cancelled || run.cancelled ? 'cancelled' : 'completed' } };
    if (!idle) return { tally, stretches, part: run.part ?? undefined };
    const afterMs = Math.min((run.dueAt?.getTime() ?? Infinity) - now, tally ? Infinity : tallyInMs);
    return { tally, ...(afterMs < Infinity && { afterMs }) };
  };
