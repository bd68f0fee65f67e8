// A read that has returned `outcome.delegate`: its list is recorded once, and the call then waits for its children.

import { randomBytes } from 'node:crypto';
import { CountersignError } from '../../protocol/errors.js';
import { runOfChildren } from '../../protocol/ids.js';
import type { Json } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import type { CallResult, Pause } from '../../protocol/task.js';
import { excerpt, shellWord } from '../../protocol/text.js';
import { reusedId } from '../../protocol/work.js';
import { reopenBatches } from '../../store/batches.js';
import { loadCallRows } from '../../store/call-rows.js';
import { finishCall } from '../../store/calls.js';
import {
  addDelegation,
  adopt,
  type Child,
  childrenOf,
  closeDelegation,
  countOtherChildren,
  countsOf,
  hasOpenChildren,
  isNotDone,
  knownAmong,
  type LastWord,
  lastWordsOf,
} from '../../store/children.js';
import type { Sql } from '../../store/database.js';
import { publishUnadmitted } from '../../store/events.js';
import { attachFiles } from '../../store/files.js';
import { nudge } from '../../store/nudges.js';
import { closeRequest } from '../../store/requests.js';
import { addLines, addRun } from '../../store/runs.js';
import { addRefusal } from '../../store/submissions.js';
import { addTasks, lockGrant, lockTasks, noteProgress, type Task, withTask } from '../../store/tasks.js';
import type { Dispatch, Job } from '../calls/invoke.js';
import { stateOf } from '../calls/state.js';
import type { Delay } from '../reports.js';
import type { Services } from '../services.js';
import { revoked } from '../tasks/caller.js';
import { recordOneCalls } from '../tasks/one-call.js';
import { type Planned, planChildren, type Refusal, tooManyChildren } from './plan.js';

/** The end of its children wakes the call, so this timer only guards against a lost signal. */
const DAY_MS = 24 * 3_600_000;
const OUTPUT_CHARS = 1000;

const pauseOf = ({ id }: Task): Pause => ({
  status: 'children',
  detail: `To list them: countersign list --parent ${shellWord(id)}`,
});

type Parent = Task & { batch: string };

/** Direct calls form a run, which a worker starts once this has been committed. */
async function addChildren(sql: Sql, { taskQueue }: Services, parent: Parent, children: Planned[]): Promise<void> {
  const { tenant, subject, scopes, grantedAt, batch, scheduledAt } = parent;
  const run = runOfChildren(parent.id, randomBytes(4).toString('hex'));
  const inherited = { tenant, subject, scopes, grantedAt, batch, scheduledAt };
  const tasks = children.map(({ taskId: id, work: { agent, goal }, input, fingerprint, call }) => {
    return { ...inherited, id, agent, goal, input, fingerprint, run: call ? run : null };
  });
  await addTasks(sql, tasks);
  await adopt(
    sql,
    parent,
    tasks.map(({ id }) => id),
  );
  await reopenBatches(sql, [{ ...inherited, parent: parent.id }]);
  await Promise.all(children.map(({ taskId, work }) => attachFiles(sql, { id: taskId, tenant }, work.files)));

  const calls = children.flatMap(({ taskId, call }) => (call ? { taskId, call } : []));
  if (calls.length === 0) return;
  const lines = calls.map(({ taskId, call: { tool, key } }, index) => ({ taskId, number: index + 1, tool, key }));
  await recordOneCalls(sql, calls);
  await addRun(sql, { id: run, tenant, batch, taskQueue, size: lines.length, parent: parent.id });
  await addLines(sql, run, lines);
  await nudge(sql, run, 'start');
}

/** No caller waits to hear of a child, so people are told. */
async function refuseChild(sql: Sql, { id, tenant, subject, batch }: Parent, child: Refusal): Promise<void> {
  const { taskId, agent, error } = child;
  await Promise.all([
    addRefusal(sql, { id: taskId, tenant, subject, agent, batch, parent: id }, error),
    publishUnadmitted(sql, [taskId], error),
  ]);
}

/**
 * Adds the children under the parent's lock, so a stop either comes first and nothing is added, or comes after and
 * reaches every child.
 */
async function record(sql: Sql, job: Job, children: (Planned | Refusal)[], elapsedMs: number): Promise<void> {
  // The grant is locked before the task, in the same order as `revoke` locks them, so the two cannot deadlock.
  const grant = await lockGrant(sql, job.task);
  await lockTasks(sql, [job.task.id]);
  const rows = await loadCallRows(sql, job.task.id, job.call.key);
  // Another attempt may have recorded another list.
  if (stateOf(rows, job.dispatchedAt).name !== 'ready') return;
  if (grant === 'revoked') throw revoked(job.task.subject);

  // A parent with no batch starts one, so that its children are signed for together.
  const parent = { ...rows.task, batch: rows.task.batch ?? rows.task.id };
  const ids = children.map(({ taskId }) => taskId);
  const count = (await countOtherChildren(sql, parent.id, ids)) + ids.length;
  if (count > limits.children) throw tooManyChildren(count);
  const known = new Map((await knownAmong(sql, ids)).map((task) => [task.id, task]));
  for (const child of children) {
    const first = known.get(child.taskId);
    const isOwn = first?.parent === parent.id && first.subject === parent.subject;
    if (first && !(isOwn && ('error' in child || child.fingerprint === first.fingerprint))) throw reusedId(first.id);
  }

  const fresh = children.filter(({ taskId }) => !known.has(taskId));
  const planned = fresh.filter((child): child is Planned => !('error' in child));
  if (children.length > 0) await addChildren(sql, job.services, parent, planned);
  await Promise.all(fresh.map((child) => 'error' in child && refuseChild(sql, parent, child)));
  await addDelegation(sql, job.call.key, children, pauseOf(parent), elapsedMs);
}

export async function delegate(job: Job, list: unknown, elapsedMs: number): Promise<void> {
  const { services, task, call } = job;
  const { database } = services;
  const refuse = (status: CallResult['status'], why: string): Promise<void> =>
    finishCall(database.sql, call.key, { status, message: `Nothing was delegated. ${why}` }, elapsedMs);
  if (task.parent) return refuse('failed', 'This task is a child, and a child has no children.');
  try {
    const children = await planChildren(services, task, list);
    await database.transaction((sql) => record(sql, job, children, elapsedMs));
  } catch (error) {
    if (!(error instanceof CountersignError) || error.code === 'unavailable' || error.code === 'not_found') throw error;
    await refuse(error.code === 'conflict' ? 'conflict' : 'failed', error.message);
  }
}

function entryOf({ name, output, why }: LastWord, { stage, undone }: Child): Json {
  const calls = undone.map(({ tool, businessKey, amount, status }) => ({ tool, businessKey, amount, status }));
  const said = output && (output.length < OUTPUT_CHARS ? JSON.parse(output) : `${output.toWellFormed()}…`);
  return {
    id: name,
    status: stage,
    ...(calls.length > 0 && { calls }),
    ...(stage === 'completed' ? { output: said } : why && { reason: excerpt(why.message, 500) }),
  };
}

/** The counts and what was not done come first, since the model reads a long result a page at a time. */
async function resultOf(sql: Sql, { task, call }: Dispatch): Promise<CallResult> {
  const byId = new Map((await childrenOf(sql, [task.id])).map((child) => [child.id, child]));
  const listed = (await lastWordsOf(sql, call.key, OUTPUT_CHARS)).map((word) => ({
    word,
    child: byId.get(word.taskId) as Child,
  }));
  const { queued, preparing, asking, waiting, ...counts } = countsOf(listed.map(({ child }) => child));
  const entries = (notDone: boolean): Json[] =>
    listed.flatMap(({ word, child }) => (isNotDone(child) === notDone ? [entryOf(word, child)] : []));
  return { status: 'ok', data: { counts, notDone: entries(true), done: entries(false) } };
}

/** Gives the call its result once all its children have ended, which for a stopped parent they soon do. */
export async function awaitChildren(dispatch: Dispatch): Promise<Delay | undefined> {
  const { services, task, call } = dispatch;
  const { database } = services;
  if (await hasOpenChildren(database.sql, task.id, call.key)) return { ...pauseOf(task), retryAfterMs: DAY_MS };
  await withTask(database, task.id, async (locked) => {
    const { sql } = locked;
    // A failover may have taken the rows back since they were read.
    const rows = await loadCallRows(sql, task.id, call.key);
    if (!rows.call.delegating || (await hasOpenChildren(sql, task.id, call.key))) return;
    await closeDelegation(sql, call.key);
    await finishCall(sql, call.key, await resultOf(sql, dispatch), call.workingMs);
    // An attempt that was given up may have asked a question since.
    await closeRequest(locked, call.key, { outcome: 'void' });
    await noteProgress(sql, task.id);
  });
  return undefined;
}
