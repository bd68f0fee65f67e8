import pMap from 'p-map';
import { taskResult } from '../../client/calls.js';
import type { TaskStatus } from '../../protocol/task.js';
import type { Service } from '../../service/local.js';
import { note, print } from '../output.js';
import { AT_ONCE } from '../service.js';
import { gapsIn } from '../signing/not-done.js';
import { paidNothing, reportLines, startBatch } from './batch.js';
import { exitCodeOfAll, undoneLines } from './ending.js';
import { section } from './status-text.js';

interface FileRun {
  file: string;
  batch: string;
  token: string;
  wait: boolean;
}

function failureLines({ taskId, status, error }: TaskStatus): string[] {
  return status === 'completed' ? [] : [`${taskId}: ${[status, error?.message].filter(Boolean).join(': ')}`];
}

export async function runFile(service: Service, { file, batch, token, wait }: FileRun): Promise<void> {
  const report = await startBatch(service, file, batch, token);
  if (wait) {
    note(...reportLines(file, report), 'Waiting for them to end. Ctrl-C leaves them running.');
    const ended = await pMap(report.tasks, ({ taskId }) => taskResult(service, taskId), { concurrency: AT_ONCE });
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
