import pMap from 'p-map';
import { z } from 'zod';
import { tenantIn } from '../../auth/identity.js';
import { listTasks, type Submission, startTask } from '../../client/calls.js';
import { checkExact } from '../../models/arguments.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { canonicalJson, hashOf } from '../../protocol/hash.js';
import { checkLabel, taskIdOf } from '../../protocol/ids.js';
import { FORGOTTEN, hasEnded, isInDoubt, type TaskState, type TaskStatus } from '../../protocol/task.js';
import { shellWord } from '../../protocol/text.js';
import { type Work, workOf } from '../../protocol/work.js';
import type { Service } from '../../service/local.js';
import { readLines } from '../jsonl.js';
import { note } from '../output.js';
import { paced } from './pace.js';
import { missingWorker } from './status-text.js';

const QUEUED_AT_ONCE = 32;
const PROGRESS_EVERY_MS = 2000;

const TASKS_NAMED = 20;

const agentLine = z.strictObject({
  agent: z.string(),
  goal: z.string(),
  input: z.unknown().optional(),
  id: z.string().nullish(),
});

const directLine = z.strictObject({
  tool: z.string(),
  args: z.unknown().optional(),
  id: z.string('a direct call needs one'),
});

/** Not a union, whose error would not name the field that is wrong. */
const taskLine = z.looseObject({}).transform((line, context) => {
  const { data, error } = ('tool' in line ? directLine : agentLine).safeParse(line);
  for (const { path, message } of error?.issues ?? []) context.addIssue({ code: 'custom', path, message });
  return data ?? z.NEVER;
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
  /** The tasks that have ended with no effect applied. Running the file again does not start them anew. */
  unpaid: string[];
  /** The tasks whose workflows Temporal had lost. */
  lost: string[];
}

/**
 * From the content and not the position, so that a reordered or extended file starts nothing twice. Text that an editor
 * saved in another Unicode form keeps its ID, and is then refused as a conflict and not started again.
 */
function derivedId({ batch, agent, goal, input = null }: Work): string {
  return hashOf(canonicalJson([batch, agent, goal, input]).normalize('NFKC')).slice(0, 24);
}

function readTasks(file: string, batch: string, tenant: string | undefined): Promise<Line[]> {
  const lineOfId = new Map<string, number>();
  return readLines(file, taskLine, ({ id: given, ...asked }, { number, text }) => {
    const work = workOf({ ...asked, id: given ?? undefined, batch });
    checkExact(text);
    const id = given ?? derivedId(work);
    if (tenant === undefined) checkLabel('task ID', id);
    else taskIdOf(tenant, id);
    const earlier = lineOfId.get(id);
    if (earlier) {
      throw new Error(
        `${given ? `the ID "${id}"` : 'the same task'} is on line ${earlier} too. Remove one, or give each its own "id".`,
      );
    }
    lineOfId.set(id, number);
    return { line: number, id, text };
  });
}

const isRefusal = (error: unknown): error is CountersignError =>
  error instanceof CountersignError && (error.code === 'refused' || error.code === 'conflict');

/** Only where that is certain, since the summary invites a new attempt. A restored ledger may have forgotten a payment. */
export const paidNothing = (task: TaskStatus): boolean =>
  hasEnded(task) &&
  !task.incomplete &&
  task.error?.code !== FORGOTTEN.code &&
  !task.effects.some(({ status }) => status === 'applied' || status === 'replayed' || isInDoubt(status));

/** Asked before the file starts them again, after which they look like any other. */
async function lostIn(service: Service, batch: string): Promise<Set<string>> {
  const waiting = await listTasks(service, { batch, status: 'waiting' });
  return new Set(waiting.flatMap(({ taskId, lost }) => (lost ? taskId : [])));
}

/** Starts a file's tasks. A task that an earlier run started is reported as it stands. */
export async function startBatch(service: Service, file: string, batch: string, token: string): Promise<BatchReport> {
  checkLabel('batch', batch);
  // Only the door knows which claim names the tenant there.
  const lines = await readTasks(
    file,
    batch,
    service.settings.url ? undefined : tenantIn(token, service.settings.tenantClaim),
  );
  const { tasks, refused }: Pick<BatchReport, 'tasks' | 'refused'> = { tasks: [], refused: [] };
  const [lost, unpaid] = [await lostIn(service, batch), new Set<string>()];

  const start = async ({ line, id, text }: Line): Promise<TaskStatus | undefined> => {
    const submission: Submission = { ...JSON.parse(text), batch, id, token };
    try {
      const task = await startTask(service, submission);
      if (paidNothing(task)) unpaid.add(task.taskId);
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
  const absent = first && missingWorker(first);
  if (absent) note(`${absent.lastError} The tasks stay queued, and are checked then.`);
  const progress = setInterval(() => note(`${tasks.length + refused.length} of ${lines.length}`), PROGRESS_EVERY_MS);
  const rest = lines.slice(1);
  await (absent ? pMap(rest, start, { concurrency: QUEUED_AT_ONCE }) : paced(rest, start)).finally(() =>
    clearInterval(progress),
  );
  for (const list of [tasks, refused]) list.sort((a, b) => a.line - b.line);
  const among = (ids: Set<string>): string[] => tasks.flatMap(({ taskId }) => (ids.has(taskId) ? taskId : []));
  return { batch, tasks, refused, unpaid: among(unpaid), lost: among(lost) };
}

function counted(ids: string[], what: string): string[] {
  const more = ids.length > TASKS_NAMED ? ', and more that --json lists' : '';
  return ids.length > 0 ? [`${ids.length} ${what}: ${ids.slice(0, TASKS_NAMED).join(', ')}${more}`] : [];
}

export function reportLines(file: string, { batch, tasks, refused, unpaid, lost }: BatchReport): string[] {
  return [
    ...refused.map(({ line, message }) => `${file}, line ${line}: ${message}`),
    `${tasks.length} started or already there, ${refused.length} refused. To watch: countersign list --batch ${shellWord(batch)}`,
    ...counted(unpaid, 'ended with nothing paid, and would need a new "id" to be tried again'),
    ...counted(lost, 'had been lost by Temporal, and were started again. `countersign recover` finds any others'),
  ];
}
