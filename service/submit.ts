// Starting a task: a row first, and then its workflow.
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { parsePublicKey } from '../auth/deployment-keys.js';
import { type Envelope, type Part, seal } from '../auth/envelope.js';
import { tenantIn } from '../auth/identity.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import type { FileRef } from '../protocol/files.js';
import { chunksOf, groupBy } from '../protocol/groups.js';
import { reservedId, taskIdOf } from '../protocol/ids.js';
import { limits } from '../protocol/limits.js';
import type { TaskStatus } from '../protocol/task.js';
import { fingerprintOf, reusedId, type Work } from '../protocol/work.js';
import { isServed } from '../store/configs.js';
import { type Database, only } from '../store/database.js';
import { keepUploads, readableFiles, unknownFile } from '../store/files.js';
import { findRun, type NewRun, tasksOfRun } from '../store/runs.js';
import { addSubmission, addUnlessRepeat, type NewSubmission, refuseSubmission } from '../store/submissions.js';
import { markLost } from '../store/sweeping.js';
import { findTask, type Task, workflowOf } from '../store/tasks.js';
import type { Caller } from './caller.js';
import type { Context } from './operation.js';
import { type Found, findTaskOrSubmission, readStatus } from './status.js';

/** After this long a busy worker is no longer waited for, and the task is reported as it stands. */
export const ADMISSION_DEADLINE_MS = 10_000;
const RESTARTS_AT_ONCE = 8;

export function tokenOf({ token }: Caller): string {
  if (token) return token;
  throw new CountersignError(
    'refused',
    'There is no token. Pass --token, set COUNTERSIGN_TOKEN, or run this beside `countersign dev`.',
  );
}

export const tenantOfCaller = ({ link }: Context, caller: Caller): string =>
  caller.tenant ?? tenantIn(tokenOf(caller), link.settings.tenantClaim);

export const sealFor = ({ link }: Context, envelope: Envelope | Part): Promise<string> =>
  seal(envelope, parsePublicKey(link.settings.publicKey));

/** Attaching a file takes the right to read it. From here on it is kept, however long the task is queued. */
async function holdFiles(
  { database }: Context,
  caller: Caller,
  tenant: string,
  taskId: string,
  files: FileRef[],
): Promise<void> {
  // A repeat gets the first task, even once its files are pruned.
  if (await findTask(database.sql, taskId)) return;
  const readable = await readableFiles(
    database.sql,
    { ...caller, tenant },
    files.map(({ sha256 }) => sha256),
  );
  const hidden = files.find(({ sha256 }) => !readable.includes(sha256));
  if (hidden) throw unknownFile(hidden);
  await database.transaction((sql) => keepUploads(sql, { tenant, taskId }, files));
}

/** Throws unless this is the same work, sent again by the same caller. */
export function checkRepeat({ id, owner, row }: Found, caller: Caller, fingerprint: string): void {
  // The task may be this very caller's, so they are not told to use a new ID, which could pay twice.
  const unclaimed = `The task ${id} was started with the database, and only a worker can say by whom. Keep the ID, and send it again once one runs.`;
  if (caller.verified && owner === null) throw new CountersignError('conflict', unclaimed);
  if (caller.verified && owner !== caller.subject)
    throw new CountersignError('conflict', `The task ${id} is another caller's. Use a new ID.`);
  if (row.fingerprint !== fingerprint) throw reusedId(id);
}

/** Starts a run's workflow again if Temporal has lost it, and says whether it had. */
export async function restartRun(temporal: Client, database: Database, run: NewRun): Promise<boolean> {
  if (!(await (await import('../temporal/start.js')).startRun(temporal, run))) return false;
  const ids = (await tasksOfRun(database.sql, run.id)).map(({ id }) => id);
  for (const some of chunksOf(ids, limits.pageItems)) await markLost(database, some, false);
  return true;
}

/** Whoever sends a task again also starts its workflow again, if Temporal has lost that. Returns those tasks. */
export async function restartLost({ database, link }: Context, known: Found[]): Promise<string[]> {
  const running = known.flatMap(({ task }) => (task?.state === 'running' ? task : []));
  const restart = ([workflowId, tasks]: [string, Task[]]): Promise<string[]> =>
    link.use(async (temporal) => {
      const ids = tasks.map(({ id }) => id);
      const run = await findRun(database.sql, workflowId);
      if (run) return (await restartRun(temporal, database, run)) ? ids : [];
      const { startTask } = await import('../temporal/start.js');
      if (!(await startTask(temporal, link.settings, only(tasks), 'ifMissing'))) return [];
      await markLost(database, ids, false);
      return ids;
    });
  return (await pMap(groupBy(running, workflowOf), restart, { concurrency: RESTARTS_AT_ONCE })).flat();
}

async function submissionOf(
  context: Context,
  caller: Caller,
  name: string,
  work: Work,
  triggered?: true,
): Promise<NewSubmission> {
  const tenant = tenantOfCaller(context, caller);
  const id = taskIdOf(tenant, name);
  if (work.files) await holdFiles(context, caller, tenant, id, work.files);
  return {
    id,
    tenant,
    subject: caller.verified ? caller.subject : null,
    agent: work.agent,
    batch: work.batch ?? null,
    taskQueue: context.link.settings.taskQueue,
    fingerprint: fingerprintOf(work),
    envelope: await sealFor(context, { ...work, taskId: id, token: tokenOf(caller), triggered }),
  };
}

async function startOrWithdraw(context: Context, submission: NewSubmission, { goal }: Work): Promise<void> {
  const { link } = context;
  const starting = link.use(async (temporal) =>
    (await import('../temporal/start.js')).startTask(temporal, link.settings, { ...submission, goal }, 'afresh'),
  );
  await starting.catch(async (error: Error) => {
    // Whoever is told that it failed may try again under another ID, so it must not run later after all.
    const withdrawn = {
      code: 'refused',
      message: 'Temporal did not answer, so it was not started. Send it again.',
    } as const;
    if (await refuseSubmission(context.database.sql, submission, withdrawn).catch(() => false)) throw error;
    throw new CountersignError(
      'unavailable',
      `${messageOf(error)} The task ${submission.id} may run all the same, so keep its ID.`,
    );
  });
}

/** Waits until a worker has admitted the task, so that a bad token or an unknown agent throws. With no worker it stays queued. */
async function onceAdmitted(context: Context, caller: Caller, id: string): Promise<TaskStatus> {
  const { sql } = context.database;
  if (await isServed(sql, context.link.settings.taskQueue))
    await context.admissions.until(id, ADMISSION_DEADLINE_MS, caller.left);
  const found = await findTaskOrSubmission(sql, id);
  if (!found) throw new CountersignError('unavailable', `The database has lost ${id}. Send it again.`);
  const refusal = !found.admitted && found.row.error;
  if (refusal) throw new CountersignError(refusal.code === 'conflict' ? 'conflict' : 'refused', refusal.message);
  return readStatus(context, found.row);
}

export async function submit(
  context: Context,
  caller: Caller,
  name: string,
  work: Work,
  triggered?: true,
): Promise<TaskStatus> {
  const { database } = context;
  const submission = await submissionOf(context, caller, name, work, triggered);
  const { id } = submission;
  // Admission would be too late for a reserved ID, since Temporal starts no firing under one that any workflow has had.
  const reserved = reservedId(id, triggered);
  if (!reserved && (await addSubmission(database, submission))) {
    await startOrWithdraw(context, submission, work);
  } else {
    const first = await findTaskOrSubmission(database.sql, id);
    if (!first || (reserved && !first.admitted))
      throw reserved ?? new CountersignError('unavailable', `Send ${id} again.`);
    checkRepeat(first, caller, submission.fingerprint);
    await restartLost(context, [first]);
  }
  return onceAdmitted(context, caller, id);
}

/** For a direct call of a verified caller who has no ID to give, such as a model. */
export async function submitOrJoin(
  context: Context,
  caller: Caller,
  work: Work,
  alike: string[],
): Promise<TaskStatus & { joined: boolean }> {
  const submission = await submissionOf(context, caller, crypto.randomUUID(), work);
  const earlier = await addUnlessRepeat(context.database, submission, alike);
  if (!earlier) await startOrWithdraw(context, submission, work);
  const first = earlier && (await findTaskOrSubmission(context.database.sql, earlier));
  if (first) await restartLost(context, [first]);
  return { ...(await onceAdmitted(context, caller, earlier ?? submission.id)), joined: earlier !== undefined };
}
