import type { Link } from '../../client/link.js';
import { type DirectCall, type Submission, startTask } from '../../client/start.js';
import { shellWord } from '../../protocol/text.js';
import { note, print } from '../output.js';
import { follow } from './follow.js';
import { missingWorker, statusLines } from './status-text.js';

export async function runOne(link: Link, submission: Submission | DirectCall, wait: boolean): Promise<void> {
  const task = await startTask(link, submission);
  const { taskId, status } = task;
  if (wait) {
    note(`Following ${taskId}. Ctrl-C leaves it running.`);
    const ended = await follow(link, taskId);
    print(ended, statusLines(link.settings, ended));
    if (ended.status !== 'completed') process.exitCode = 1;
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
