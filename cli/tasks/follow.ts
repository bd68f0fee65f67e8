import { setTimeout as sleep } from 'node:timers/promises';
import type { Link } from '../../client/link.js';
import { taskStatus } from '../../client/status.js';
import { backoff } from '../../protocol/duration.js';
import { hasEnded, type TaskStatus } from '../../protocol/task.js';
import { note } from '../output.js';
import { effectCells, waitLines } from './status-text.js';

const SLOWEST_POLL_MS = 1000;

function newsOf({ usage, effects, waitingFor = [] }: TaskStatus): string[][] {
  return [
    usage.steps > 0 ? [`step ${usage.steps}`] : [],
    ...effects.map((effect) => [effectCells(effect).filter(Boolean).join('  ')]),
    ...waitingFor.map(waitLines),
  ];
}

/** Waits for a task's end, and tells each change on stderr. */
export async function follow(link: Link, taskId: string): Promise<TaskStatus> {
  const started = Date.now();
  let told = new Set<string>();
  for (;;) {
    const status = await taskStatus(link, taskId);
    if (hasEnded(status)) return status;
    const news = newsOf(status);
    note(...news.filter((lines) => !told.has(lines.join())).flat());
    told = new Set(news.map((lines) => lines.join()));
    await sleep(backoff(Date.now() - started, SLOWEST_POLL_MS));
  }
}
