import pMap from 'p-map';
import { z } from 'zod';
import type { Link } from '../../client/link.js';
import { queued, type Submission, startTask, tenantIn } from '../../client/start.js';
import { checkExact } from '../../models/arguments.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { canonicalJson, hashOf } from '../../protocol/hash.js';
import { checkLabel, taskIdOf } from '../../protocol/ids.js';
import type { TaskState, TaskStatus, Wait } from '../../protocol/task.js';
import { checkWork, type Work } from '../../protocol/work.js';
import { readLines } from '../jsonl.js';
import { note } from '../output.js';

const CONCURRENCY = 32;
const PROGRESS_EVERY_MS = 2000;

const taskLine = z.strictObject({
  agent: z.string(),
  goal: z.string(),
  input: z.unknown().optional(),
  id: z.string().nullish(),
});

interface Line {
  line: number;
  id: string;
  /** Parsed again as it starts, because a whole file of parsed inputs can take many times its size. */
  text: string;
}

interface BatchReport {
  batch: string;
  tasks: { line: number; taskId: string; status: TaskState }[];
  refused: { line: number; code: string; message: string }[];
}

export const missingWorker = ({ waitingFor }: TaskStatus): Wait | undefined =>
  waitingFor?.find(({ what }) => what === 'worker');

/**
 * From the content and not the position, so that a reordered or extended file starts nothing twice. Text that an editor
 * saved in another Unicode form keeps its ID, and is then refused as a conflict and not started again.
 */
function derivedId({ batch, agent, goal, input = null }: Work): string {
  return hashOf(canonicalJson([batch, agent, goal, input]).normalize('NFKC')).slice(0, 24);
}

function readTasks(file: string, batch: string, tenant: string): Promise<Line[]> {
  const lineOfId = new Map<string, number>();
  return readLines(file, taskLine, ({ id: given, ...asked }, { number, text }) => {
    const work = { ...asked, batch };
    checkWork(work);
    checkExact(text);
    const id = given ?? derivedId(work);
    const taskId = taskIdOf(tenant, id);
    const earlier = lineOfId.get(taskId);
    if (earlier) {
      throw new Error(
        `${given ? `the ID "${id}"` : 'the same task'} is on line ${earlier} too. Remove one, or give each its own "id".`,
      );
    }
    lineOfId.set(taskId, number);
    return { line: number, id, text };
  });
}

const isRefusal = (error: unknown): error is CountersignError =>
  error instanceof CountersignError && (error.code === 'refused' || error.code === 'conflict');

/** Starts a file's tasks. A task that an earlier run started is reported as it stands. */
export async function startBatch(link: Link, file: string, batch: string, token: string): Promise<BatchReport> {
  checkLabel('batch', batch);
  const lines = await readTasks(file, batch, tenantIn(token, link.settings.tenantClaim));
  const { tasks, refused }: Omit<BatchReport, 'batch'> = { tasks: [], refused: [] };
  let absent: Wait | undefined;

  const start = async ({ line, id, text }: Line): Promise<TaskStatus | undefined> => {
    const submission: Submission = { ...JSON.parse(text), batch, id, token };
    try {
      const task = await startTask(link, submission, undefined, absent && queued);
      tasks.push({ line, taskId: task.taskId, status: task.status });
      return task;
    } catch (error) {
      if (tasks.length === 0) {
        throw isRefusal(error) ? new CountersignError(error.code, `${file}, line ${line}: ${error.message}`) : error;
      }
      if (!isRefusal(error)) {
        const done = `${tasks.length} of ${lines.length} tasks are known to have started: run the same command again.`;
        throw new CountersignError('unavailable', `${messageOf(error)} ${done}`);
      }
      refused.push({ line, code: error.code, message: error.message });
      return undefined;
    }
  };

  // The first goes alone, so that a bad token or a missing worker is met once and not on every line.
  const [first] = await pMap(lines.slice(0, 1), start);
  absent = first && missingWorker(first);
  if (absent) note(`${absent.lastError} The tasks stay queued, and are checked then.`);
  const progress = setInterval(() => note(`${tasks.length + refused.length} of ${lines.length}`), PROGRESS_EVERY_MS);
  await pMap(lines.slice(1), start, { concurrency: CONCURRENCY }).finally(() => clearInterval(progress));
  for (const list of [tasks, refused]) list.sort((a, b) => a.line - b.line);
  return { batch, tasks, refused };
}
