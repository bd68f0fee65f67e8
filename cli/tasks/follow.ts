import { setTimeout as sleep } from 'node:timers/promises';
import { type DirectCall, type Submission, startTask, taskStatus } from '../../client/calls.js';
import { backoff } from '../../protocol/duration.js';
import { hasEnded, type TaskStatus } from '../../protocol/task.js';
import { shellWord } from '../../protocol/text.js';
import type { Service } from '../../service/local.js';
import { note, print } from '../output.js';
import { exitCodeOf, undoneLines } from './ending.js';
import { effectCells, missingWorker, section, statusLines, waitLines } from './status-text.js';

const SLOWEST_POLL_MS = 1000;

function newsOf({ usage, effects, waitingFor = [] }: TaskStatus): string[][] {
  return [
    usage.steps > 0 ? [`step ${usage.steps}`] : [],
    ...effects.map((effect) => [effectCells(effect).filter(Boolean).join('  ')]),
    ...waitingFor.map(waitLines),
  ];
}

/** Waits for a task's end, and tells each change on stderr. */
export async function follow(service: Service, taskId: string): Promise<TaskStatus> {
  const started = Date.now();
  let told = new Set<string>();
  for (;;) {
    const status = await taskStatus(service, taskId);
    if (hasEnded(status)) return status;
    const news = newsOf(status);
    note(...news.filter((lines) => !told.has(lines.join())).flat());
    told = new Set(news.map((lines) => lines.join()));
    await sleep(backoff(Date.now() - started, SLOWEST_POLL_MS));
  }
}

export async function runOne(service: Service, submission: Submission | DirectCall, wait: boolean): Promise<void> {
  const task = await startTask(service, submission);
  const { taskId, status } = task;
  if (wait) {
    note(`Following ${taskId}. Ctrl-C leaves it running.`);
    const ended = await follow(service, taskId);
    print(ended, [...statusLines(service.settings, ended), ...section('Not done', undoneLines(ended))]);
    process.exitCode = exitCodeOf(ended);
    return;
  }
  print({ taskId, status }, [`${taskId}  ${status}`]);
  const absent = missingWorker(task);
  note(
    absent
      ? `${absent.lastError} The task stays queued.`
      : `To watch: countersign status ${shellWord(taskId)} --follow`,
  );
}
