import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { chunksOf } from '../../protocol/groups.js';
import { checkLabel, reservedId, runWorkflowId, taskIdOf } from '../../protocol/ids.js';
import { limits } from '../../protocol/limits.js';
import { type CheckedCall, checkCalls, type Refusal, refusalOf, withRefusals } from '../../protocol/run.js';
import * as shapes from '../../protocol/shapes.js';
import { paidNothing, type TaskStatus } from '../../protocol/task.js';
import { fingerprintOf } from '../../protocol/work.js';
import { isQueued, tallyOf, tenantsOfBatch } from '../../store/batches.js';
import { isServed } from '../../store/configs.js';
import type { Sql } from '../../store/database.js';
import { addPart, addRun, lockRuns, type NewRun } from '../../store/runs.js';
import { addSubmissions, refusedInBatch } from '../../store/submissions.js';
import { type Asker, reaches } from '../caller.js';
import { type Context, invalid, operation, tenant, text, waitMs } from '../operation.js';
import { type Found, findTasksOrSubmissions, readStatuses } from '../status.js';
import { ADMISSION_DEADLINE_MS, checkRepeat, restartLost, sealFor, tenantOfCaller, tokenOf } from '../submit.js';
import { pollFor } from '../watcher.js';

const LINES_PER_PART = 1000;
/** So many lines count as one request against a caller's rate. */
const LINES_PER_REQUEST = 1000;

type Line = CheckedCall & { taskId: string; fingerprint: string };

interface Filed {
  /** How many lines a worker has to admit. */
  size: number;
  /** The lines that were there before. */
  known: Found[];
  refused: Refusal[];
}

/** An expired line goes to a worker again, since only a worker can say whether this caller may have it taken up. */
const hasExpired = ({ task }: Found): boolean => task?.error?.code === 'expired' && !task.stop;

/** Queues the lines that are new, and seals them with those that may be taken up again. */
async function filePart(context: Context, caller: Asker, sql: Sql, run: NewRun, lines: Line[]): Promise<Filed> {
  const { id, tenant: owner, batch, taskQueue } = run;
  const subject = caller.verified ? caller.subject : null;
  const shared = { tenant: owner, subject, batch, taskQueue, envelope: null, run: id };
  const added = await addSubmissions(
    sql,
    lines.map(({ taskId, fingerprint, work }) => ({ ...shared, id: taskId, agent: work.agent, fingerprint })),
  );
  const taken = lines.flatMap(({ taskId }) => (added.has(taskId) ? [] : taskId));
  const found = taken.length > 0 ? await findTasksOrSubmissions(sql, taken) : new Map<string, Found>();

  const filed: Filed = { size: 0, known: [], refused: [] };
  const toAdmit = lines.flatMap(({ line, taskId, fingerprint, work }) => {
    const first = found.get(taskId);
    try {
      if (first) checkRepeat(first, caller, fingerprint);
    } catch (error) {
      filed.refused.push(refusalOf(line, error));
      return [];
    }
    if (first) filed.known.push(first);
    return !first || hasExpired(first) ? { number: line, taskId, agent: work.agent, input: work.input } : [];
  });
  const [first] = toAdmit;
  if (first)
    await addPart(sql, id, first.number, await sealFor(context, { run: id, token: tokenOf(caller), lines: toAdmit }));
  return { ...filed, size: toAdmit.length };
}

/** All lines are stored or none, so a run is never paid in part because its caller was stopped. */
function file(context: Context, caller: Asker, run: NewRun, lines: Line[]): Promise<Filed> {
  return context.database.transaction(async (sql) => {
    await lockRuns(sql, run.tenant);
    const parts: Filed[] = [];
    for (const some of chunksOf(lines, LINES_PER_PART)) parts.push(await filePart(context, caller, sql, run, some));
    const size = parts.reduce((sum, part) => sum + part.size, 0);
    if (size > 0) await addRun(sql, { ...run, size });
    return { size, known: parts.flatMap(({ known }) => known), refused: parts.flatMap(({ refused }) => refused) };
  });
}

function linesOf(owner: string, batch: string, calls: unknown[]): { lines: Line[]; refused: Refusal[] } {
  const { checked, refused } = checkCalls(calls, batch);
  const lines = checked.flatMap((call) => {
    try {
      const taskId = taskIdOf(owner, call.id);
      const reserved = reservedId(taskId);
      if (reserved) throw reserved;
      return { ...call, taskId, fingerprint: fingerprintOf(call.work) };
    } catch (error) {
      refused.push(refusalOf(call.line, error));
      return [];
    }
  });
  return { lines, refused };
}

async function statusesOf(context: Context, known: Found[], served: boolean): Promise<Map<string, TaskStatus>> {
  const statuses = new Map<string, TaskStatus>();
  for (const some of chunksOf(known, limits.pageItems)) {
    const ids = some.map(({ id }) => id);
    const rows = [...(await findTasksOrSubmissions(context.database.sql, ids)).values()].map(({ row }) => row);
    for (const { status } of await readStatuses(context, rows, served)) statuses.set(status.taskId, status);
  }
  return statuses;
}

async function start({ link }: Context, run: NewRun): Promise<void> {
  await link
    .use(async (temporal) => (await import('../../temporal/start.js')).startRun(temporal, run))
    .catch((error: unknown) => {
      const message = `${messageOf(error)} The run is stored, and starts once Temporal answers. Sending it again is safe.`;
      throw new CountersignError('unavailable', message);
    });
}

const awaitAdmission = ({ database }: Context, caller: Asker, batch: { tenant: string; batch: string }, ms: number) =>
  pollFor(
    caller,
    ms,
    () => isQueued(database.sql, batch),
    (queued) => !queued,
  );

async function tenantOfBatch(sql: Sql, caller: Asker, batch: string, named?: string): Promise<string | undefined> {
  if (!reaches(caller, named)) return undefined;
  const [only, other] = (named ?? caller.tenant) ? [named ?? caller.tenant] : await tenantsOfBatch(sql, batch);
  if (other) throw invalid('Several tenants have a batch of this label. Name one with --tenant.');
  return only;
}

export const RUN_OPERATIONS = {
  startRun: operation({
    summary: 'Start many direct calls under one workflow. A bad call is refused by its number, and the rest go on',
    route: 'POST /v1/runs',
    who: 'callers',
    needsTemporal: true,
    bodyBytes: limits.runBytes,
    input: z.strictObject({
      id: z.string().describe('The batch label of its tasks. Sending the calls again starts none twice.'),
      calls: z
        .array(z.unknown().meta({ type: 'object', description: '`{ id, tool, args }`, as for one direct call.' }))
        .min(1)
        .max(limits.runLines, `a run may have ${limits.runLines} calls`),
    }),
    output: shapes.runReport.extend({
      queued: z
        .boolean()
        .describe('Some calls have yet to be admitted. `GET /v1/batches/{id}` says which are refused.'),
      served: z.boolean().describe('Whether any worker is running.'),
    }),
    async run(context, caller, { id: batch, calls }) {
      const { sql } = context.database;
      const { taskQueue } = context.link.settings;
      const owner = tenantOfCaller(context, caller);
      checkLabel('run ID', batch);
      const run = {
        id: runWorkflowId(owner, batch, randomBytes(4).toString('hex')),
        tenant: owner,
        batch,
        taskQueue,
        size: 0,
      };
      caller.spend(Math.floor(calls.length / LINES_PER_REQUEST));

      const { lines, refused } = linesOf(owner, batch, calls);
      const filed = await file(context, caller, run, lines);
      if (filed.size > 0) await start(context, { ...run, size: filed.size });
      const lost = await restartLost(context, filed.known);
      const served = await isServed(sql, taskQueue);
      const queued = await awaitAdmission(context, caller, run, served ? ADMISSION_DEADLINE_MS : 0);

      const statuses = await statusesOf(context, filed.known, served);
      // Until a worker has taken an expired line up again, its row still says that it failed.
      if (queued) for (const { id } of filed.known.filter(hasExpired)) statuses.delete(id);
      const turnedAway = new Set(filed.refused.map(({ line }) => line));
      const tasks = lines.flatMap(({ line, taskId }) =>
        turnedAway.has(line)
          ? []
          : { line, taskId, status: statuses.get(taskId)?.status ?? (served ? 'running' : 'waiting') },
      );
      const unpaid = [...statuses.values()].flatMap((status) => (paidNothing(status) ? status.taskId : []));
      const report = { batch, tasks, refused: [...refused, ...filed.refused], unpaid, lost };
      return { ...withRefusals(report, await refusedInBatch(sql, owner, batch)), queued, served };
    },
  }),

  getBatch: operation({
    summary: "Count a run's or a batch's tasks by how they stand, and add up their amounts",
    route: 'GET /v1/batches/{id}',
    who: 'approvers',
    input: z.strictObject({
      id: text.describe("The batch's label, which for a run is its ID, percent-encoded."),
      tenant,
      wait: waitMs.describe('Answer when none of its tasks is queued, or after this long, such as `30s`.'),
    }),
    output: shapes.batchTally.extend({
      refused: z
        .array(z.object({ taskId: z.string(), error: shapes.taskError }))
        .describe('Those that the caller may read.'),
    }),
    async run(context, caller, { id: batch, tenant: named, wait }) {
      const { sql } = context.database;
      const owner = await tenantOfBatch(sql, caller, batch, named);
      if (owner && wait) await awaitAdmission(context, caller, { tenant: owner, batch }, wait);
      const tally = owner && (await tallyOf(sql, { tenant: owner, batch }, caller.only));
      if (!tally || tally.counts.tasks === 0)
        throw new CountersignError('not_found', 'There is no batch of this label that you may read.');
      return { ...tally, refused: await refusedInBatch(sql, owner, batch, caller.reads ? undefined : caller.subject) };
    },
  }),
};
