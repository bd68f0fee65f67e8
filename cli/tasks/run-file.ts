import pMap from 'p-map';
import { taskResult, tasksWithEffects } from '../../client/calls.js';
import { gapsIn, type Task } from '../../protocol/gaps.js';
import { tenantOf } from '../../protocol/ids.js';
import type { RunReport } from '../../protocol/run.js';
import { countsLine } from '../../protocol/tally.js';
import { hasEnded, paidNothing } from '../../protocol/task.js';
import type { Service } from '../../service/local.js';
import { note, print, showsProgress, withProgress } from '../output.js';
import { AT_ONCE } from '../service.js';
import { type FileOrder, reportLines, startBatch } from './batch.js';
import { exitCodeOfAll, undoneLines } from './ending.js';
import { section } from './status-text.js';

function failureLines({ taskId, status, error }: Task): string[] {
  return status === 'completed' ? [] : [`${taskId}: ${[status, error?.message].filter(Boolean).join(': ')}`];
}

/** A run's lines end in their order as a rule. So once the last has, one list gives nearly all of them. */
async function awaitAll(service: Service, { batch, tasks }: RunReport, say: (doing: string) => void): Promise<Task[]> {
  const last = tasks.at(-1)?.taskId ?? '';
  const tenant = tenantOf(last);
  async function count(): Promise<void> {
    const { counts } = await service.call('getBatch', { id: batch, tenant });
    // A narrow terminal cuts the line, so how far the run has come stands first.
    say(`${counts.completed + counts.failed + counts.cancelled + counts.refused} ended of ${countsLine({ counts })}`);
  }
  // A larger batch is counted more seldom.
  const counting = showsProgress() ? setInterval(() => count().catch(() => {}), 2000 + tasks.length / 5) : undefined;
  try {
    await taskResult(service, last);
    const listed = (await tasksWithEffects(service, { batch, tenant }, 'all')).filter(hasEnded);
    const ended = new Map(listed.map((task) => [task.taskId, task]));
    return await pMap(tasks, ({ taskId }) => ended.get(taskId) ?? taskResult(service, taskId), {
      concurrency: AT_ONCE,
    });
  } finally {
    clearInterval(counting);
  }
}

export async function runFile(service: Service, { wait, ...order }: FileOrder & { wait: boolean }): Promise<void> {
  const { file } = order;
  const report = await startBatch(service, order);
  if (wait) {
    note(...reportLines(file, report), 'Waiting for them to end. Ctrl-C leaves them running.');
    const ended = await withProgress('Waiting', (say) => awaitAll(service, report, say));
    const tasks = report.tasks.map((task, index) => ({ ...task, status: ended[index]?.status }));
    const completed = ended.filter(({ status }) => status === 'completed');
    print(
      {
        ...report,
        tasks,
        unpaid: ended.filter(paidNothing).map(({ taskId }) => taskId),
        notDone: gapsIn(ended).notDone,
      },
      [
        `${completed.length} of ${ended.length} completed, ${report.refused.length} refused.`,
        ...section('Not completed', ended.flatMap(failureLines)),
        ...section('Not done', ended.flatMap(undoneLines)),
      ],
    );
    process.exitCode = exitCodeOfAll(ended);
  } else {
    print(report, reportLines(file, report));
  }
  if (report.refused.length > 0) process.exitCode = 1;
}
