import pMap from 'p-map';
import { z } from 'zod';
import { tenantIn } from '../../auth/identity.js';
import { listTasks, type Submission, startTask } from '../../client/calls.js';
import { type RunOrder, startRun, unlessAllRefused } from '../../client/run.js';
import { checkExact } from '../../models/arguments.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { canonicalJson, hashOf } from '../../protocol/hash.js';
import { checkLabel, taskIdOf } from '../../protocol/ids.js';
import { type Refusal, type RunReport, runCall } from '../../protocol/run.js';
import { countsLine } from '../../protocol/tally.js';
import { paidNothing, type TaskStatus } from '../../protocol/task.js';
import { shellWord } from '../../protocol/text.js';
import { type Work, workOf } from '../../protocol/work.js';
import type { Service } from '../../service/local.js';
import { noWorker } from '../../service/status.js';
import { badLine, sortLines } from '../jsonl.js';
import { note, withProgress } from '../output.js';
import { paced } from './pace.js';
import { missingWorker } from './status-text.js';

const QUEUED_AT_ONCE = 32;
const TASKS_NAMED = 20;

const agentLine = z.strictObject({
  agent: z.string(),
  goal: z.string(),
  input: z.unknown().optional(),
  id: z.string().nullish(),
});

/** Not a union, whose error would not name the field that is wrong. */
const taskLine = z.looseObject({}).transform((line, context) => {
  const { data, error } = ('tool' in line || 'args' in line ? runCall : agentLine).safeParse(line);
  for (const { path, message } of error?.issues ?? []) context.addIssue({ code: 'custom', path, message });
  return data ?? z.NEVER;
});

export interface FileOrder {
  file: string;
  batch: string;
  token: string;
}

interface Line {
  line: number;
  id: string;
  /** Parsed again as it starts, because a whole file of parsed inputs can take many times its size. */
  text: string;
}

/**
 * A line's ID comes from its content and not the position, so that a reordered or extended file starts nothing twice.
 * Text that an editor saved in another Unicode form keeps its ID, and is then refused as a conflict and not started
 * again.
 */
function derivedId({ batch, agent, goal, input = null }: Work): string {
  return hashOf(canonicalJson([batch, agent, goal, input]).normalize('NFKC')).slice(0, 24);
}

type Call = RunOrder['calls'][number];

/** A file with direct calls is a run, whose good lines go on without its bad ones. Any other starts whole or not at all. */
async function readTasks(
  file: string,
  batch: string,
  tenant: string | undefined,
): Promise<{ lines: Line[]; calls: { line: number; call: Call }[]; bad: Refusal[] }> {
  const lineOfId = new Map<string, number>();
  const { items, bad } = await sortLines(file, taskLine, (parsed, { number, text }) => {
    checkExact(text);
    if ('tool' in parsed) return { line: number, call: parsed };
    const { id: given, ...asked } = parsed;
    const work = workOf({ ...asked, id: given ?? undefined, batch });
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
  const calls = items.flatMap(({ line, call }) => (call ? { line, call } : []));
  if (calls.length === 0 && bad[0]) throw badLine(file, bad[0]);
  return { calls, bad, lines: items.filter((item): item is Line => !item.call) };
}

const noteNoWorker = ({ settings }: Service): void =>
  note(`${noWorker(settings.taskQueue).lastError} The tasks stay queued, and are checked then.`);

const isRefusal = (error: unknown): error is CountersignError =>
  error instanceof CountersignError && (error.code === 'refused' || error.code === 'conflict');

/**
 * The batch's lost tasks. They must be listed before the file starts them again, after which they look like any other.
 */
async function lostIn(service: Service, batch: string): Promise<Set<string>> {
  const waiting = await listTasks(service, { batch, status: 'waiting' });
  return new Set(waiting.flatMap(({ taskId, lost }) => (lost ? taskId : [])));
}

/**
 * Starts each line with a workflow of its own. `begun` says that other lines of the file have started, so no refusal
 * stops the rest.
 */
async function startAgents(
  service: Service,
  { file, batch, token }: FileOrder,
  lines: Line[],
  begun: boolean,
): Promise<RunReport> {
  const tasks: RunReport['tasks'] = [];
  const refused: Refusal[] = [];
  const lost = await lostIn(service, batch);
  const unpaid = new Set<string>();

  const start = async ({ line, id, text }: Line): Promise<TaskStatus | undefined> => {
    const submission: Submission = { ...JSON.parse(text), batch, id, token };
    try {
      const task = await startTask(service, submission);
      if (paidNothing(task)) unpaid.add(task.taskId);
      tasks.push({ line, taskId: task.taskId, status: task.status });
      return task;
    } catch (error) {
      if (tasks.length === 0 && !begun) {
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
  if (absent && !begun) noteNoWorker(service);
  const rest = lines.slice(1);
  await withProgress<unknown>(`Starting ${lines.length} tasks`, (say) => {
    const next = (line: Line): ReturnType<typeof start> =>
      start(line).finally(() => say(`Starting: ${tasks.length + refused.length} of ${lines.length}`));
    return absent ? pMap(rest, next, { concurrency: QUEUED_AT_ONCE }) : paced(rest, next);
  });
  const among = (ids: Set<string>): string[] => tasks.flatMap(({ taskId }) => (ids.has(taskId) ? taskId : []));
  return { batch, tasks, refused, unpaid: among(unpaid), lost: among(lost) };
}

async function startCalls(
  service: Service,
  { batch, token }: FileOrder,
  lines: { line: number; call: Call }[],
): Promise<RunReport> {
  const order = { id: batch, token, calls: lines.map(({ call }) => call) };
  const numbers = lines.map(({ line }) => line);
  const { served, ...report } = await withProgress(`Starting ${lines.length} calls`, (say) =>
    startRun(service, order, { numbers, onProgress: (tally) => say(countsLine(tally)) }),
  );
  if (!served) noteNoWorker(service);
  return report;
}

/** Starts a file's tasks. A task that an earlier run started is reported as it stands. */
export async function startBatch(service: Service, order: FileOrder): Promise<RunReport> {
  const { file, batch, token } = order;
  checkLabel('batch', batch);
  // Only the door knows which claim names the tenant there.
  const tenant = service.settings.url ? undefined : tenantIn(token, service.settings.tenantClaim);
  const { lines, calls, bad } = await withProgress('Reading the file', () => readTasks(file, batch, tenant));
  const reports = calls.length > 0 ? [await startCalls(service, order, calls)] : [];
  if (lines.length > 0) reports.push(await startAgents(service, order, lines, Boolean(reports[0]?.tasks.length)));
  const inOrder = <Item extends { line: number }>(items: Item[]): Item[] => items.sort((a, b) => a.line - b.line);
  const report = {
    batch,
    tasks: inOrder(reports.flatMap(({ tasks }) => tasks)),
    refused: inOrder([...bad, ...reports.flatMap(({ refused }) => refused)]),
    unpaid: reports.flatMap(({ unpaid }) => unpaid),
    lost: reports.flatMap(({ lost }) => lost),
  };
  return unlessAllRefused(report, `${file}, line`);
}

function counted(ids: string[], what: string): string[] {
  const more = ids.length > TASKS_NAMED ? ', and more that --json lists' : '';
  return ids.length > 0 ? [`${ids.length} ${what}: ${ids.slice(0, TASKS_NAMED).join(', ')}${more}`] : [];
}

export function reportLines(file: string, { batch, tasks, refused, unpaid, lost }: RunReport): string[] {
  return [
    ...refused.map(({ line, message }) => `${file}, line ${line}: ${message}`),
    `${tasks.length} started or already there, ${refused.length} refused. To watch: countersign list --batch ${shellWord(batch)}`,
    ...counted(unpaid, 'ended with nothing paid, and would need a new "id" to be tried again'),
    ...counted(lost, 'had been lost by Temporal, and were started again. `countersign recover` finds any others'),
  ];
}
