// What no workflow can do for itself: notice that one is gone, and look after an effect whose task has ended.

import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { referenceTo } from '../activities/references.js';
import { refTo, type Services } from '../engine/services.js';
import { dueChecks } from '../engine/settlement/check.js';
import { advanceUndos } from '../engine/settlement/undo.js';
import { isBehindWitness } from '../engine/witness.js';
import { chunksOf } from '../protocol/groups.js';
import { effectWorkflowId } from '../protocol/ids.js';
import {
  type CallRef,
  CHECK_WORKFLOW,
  EFFECT_WORKFLOW,
  type EffectInput,
  TASK_WORKFLOW,
} from '../protocol/messages.js';
import { TERMINATED } from '../protocol/task.js';
import { startOptions, URGENT } from '../protocol/workflow-options.js';
import { endTerminated } from '../store/ending.js';
import { endRun, findRun, isLost, takeRunsToCheck, tasksOfRun } from '../store/runs.js';
import { abandonSubmission, removeSubmission, type Submission, takeSubmissionsToCheck } from '../store/submissions.js';
import { checkSoon, markLost, reportStalls, takeOrphans, takeReleases, takeTasksToCheck } from '../store/sweeping.js';
import { findTask, type Task } from '../store/tasks.js';
import { reportOverdue } from '../store/watches.js';
import { describe, isOpen } from '../temporal/inspect.js';
import { startRun, startTask, unlessStarted, wake, whyClosed } from '../temporal/start.js';

const BATCH_SIZE = 20;
const MOST_BATCHES = 10;
const INDEX_LAG_MS = 120_000;
const ROWS_AT_ONCE = 200;
const CHECKS_PER_ROUND = 100;
const STALLS_AT_ONCE = 2000;
const IDLE_RUN_MS = 60_000;

/** Gives an effect a workflow of its own, unless it has one. */
async function lookAfter(
  services: Services,
  temporal: Client,
  taskId: string,
  call: CallRef,
  release?: string,
): Promise<void> {
  const task = await findTask(services.database.sql, taskId);
  if (!task) return;
  const reference = referenceTo(refTo(services, call), services.excerpts);
  const options = startOptions(`${release ? 'release' : 'resolve'} ${reference.label}`, task);
  const starting = temporal.workflow.start(EFFECT_WORKFLOW, {
    ...options,
    priority: { ...options.priority, ...URGENT },
    workflowId: effectWorkflowId(taskId, call.key),
    taskQueue: services.taskQueue,
    args: [{ taskId, call: reference, release } satisfies EffectInput],
  });
  await starting.catch(unlessStarted);
}

/** Mends a submission whose caller stopped before its workflow began, or whose workflow ended before admitting it. */
async function checkSubmission(services: Services, temporal: Client, submission: Submission): Promise<void> {
  const { database } = services;
  if (await findTask(database.sql, submission.id)) {
    await removeSubmission(database.sql, submission.id);
    return;
  }
  const workflow = await describe(temporal, submission.id);
  if (!workflow) await startTask(temporal, services, submission, 'ifMissing');
  else if (workflow.closeTime && workflow.closeTime < submission.createdAt)
    await startTask(temporal, services, submission, 'afresh');
  else if (!isOpen(workflow)) await abandonSubmission(database, submission, whyClosed(workflow));
}

/**
 * Holds a task against its workflow, and returns true if the rows were wrong. Only a workflow that is seen closed ends
 * its task, since one that is missing can be started again from the rows.
 */
async function checkWorkflow(
  services: Services,
  temporal: Client,
  { id: taskId, lostAt, stop }: Pick<Task, 'id' | 'lostAt' | 'stop'>,
): Promise<boolean> {
  const { database, log, host } = services;
  const workflow = await describe(temporal, taskId);
  if (workflow ? isOpen(workflow) : !stop) {
    const isNews = !workflow !== (lostAt !== null);
    if (isNews) await markLost(database, [taskId], !workflow);
    return isNews;
  }
  // Rows that have gone back in time would call a payment cancelled.
  if (await isBehindWitness(database, host)) return false;
  const ended = await endTerminated(database, taskId, workflow && whyClosed(workflow));
  if (ended) log.warn({ taskId }, "A task's workflow was ended from outside.");
  return ended;
}

/** Holds a run against its workflow. A run that has planned nothing yet may never have been started. */
async function checkRun({ database, host }: Services, temporal: Client, id: string): Promise<void> {
  const { sql } = database;
  const workflow = await describe(temporal, id);
  const run = await findRun(sql, id);
  if (!run) return;
  if (workflow && !isOpen(workflow)) {
    if (!(await isBehindWitness(database, host))) await endRun(database, run, whyClosed(workflow));
    return;
  }
  if (!workflow && !(run.hasLines && run.talliedAt)) {
    await startRun(temporal, run);
    return;
  }
  // A failover can make lines due again while their workflow sleeps.
  const overdue = run.part !== null || (run.dueAt ?? run.now) < run.now || !run.hasLines;
  if (workflow && overdue && run.now.getTime() - (run.talliedAt ?? run.createdAt).getTime() > IDLE_RUN_MS)
    await wake(temporal, id);
  if (workflow && !(await isLost(sql, id))) return;

  const tasks = await tasksOfRun(sql, id);
  const misjudged = tasks.flatMap((task) => (task.lost === !workflow ? [] : task.id));
  for (const ids of chunksOf(misjudged, ROWS_AT_ONCE)) await markLost(database, ids, !workflow);
  const stopped = workflow ? [] : tasks.filter((task) => task.stopped);
  if (stopped.length > 0 && !(await isBehindWitness(database, host)))
    for (const task of stopped) await endTerminated(database, task.id, TERMINATED, id);
}

/**
 * Has the tasks checked whose workflows Temporal's index shows as ended from outside. The first look has no bound,
 * because no worker may have run for a long time.
 */
export function noticingTerminations(): (services: Services, temporal: Client) => Promise<void> {
  let since = new Date(0);
  return async ({ database }, temporal) => {
    const next = new Date(Date.now() - INDEX_LAG_MS);
    const query = `WorkflowType = '${TASK_WORKFLOW}' AND ExecutionStatus = 'Terminated' AND CloseTime > '${since.toISOString()}'`;
    const taskIds = await pMap(temporal.workflow.list({ query }), ({ workflowId }) => workflowId);
    if (taskIds.length > 0) await checkSoon(database.sql, taskIds);
    since = next;
  };
}

/**
 * One round. Any number of workers may sweep at once. Parked tasks are checked one a round, however many there are,
 * and faster for as long as that finds something.
 */
export async function sweep(services: Services, temporal: Client): Promise<void> {
  const { sql } = services.database;
  for (const { taskId, requestId, ...call } of await takeReleases(sql, BATCH_SIZE))
    await lookAfter(services, temporal, taskId, call, requestId);
  for (let routine = 1, rounds = 0; routine > 0 && rounds < MOST_BATCHES; rounds++) {
    const tasks = await takeTasksToCheck(sql, BATCH_SIZE, routine);
    const found = await pMap(tasks, (task) => checkWorkflow(services, temporal, task), { concurrency: 2 });
    routine = found.includes(true) ? BATCH_SIZE : 0;
  }
  for (const run of await takeRunsToCheck(sql, BATCH_SIZE)) await checkRun(services, temporal, run);
  for (const orphan of await takeOrphans(sql, BATCH_SIZE)) await lookAfter(services, temporal, orphan.taskId, orphan);
  for (const submission of await takeSubmissionsToCheck(sql, BATCH_SIZE))
    await checkSubmission(services, temporal, submission);
}

export async function noticeStalls({ database, stalledAfterMs }: Services): Promise<void> {
  await reportStalls(database, stalledAfterMs, STALLS_AT_ONCE);
}

/** One round of checks runs on a queue at a time, so a slow provider gets no backlog of them. */
export async function afterTheSend(services: Services, temporal: Client): Promise<void> {
  const { database, taskQueue, stalledAfterMs } = services;
  for (const due of await dueChecks(services, CHECKS_PER_ROUND)) {
    const watches = due.watches.map((watch) => (services.excerpts ? watch : { ...watch, label: watch.taskId }));
    const options = {
      workflowId: `checks:${due.queue}`,
      taskQueue,
      args: [{ ...due, watches }],
      workflowTaskTimeout: 6000,
    };
    await temporal.workflow.start(CHECK_WORKFLOW, options).catch(unlessStarted);
  }
  await reportOverdue(database, stalledAfterMs, ROWS_AT_ONCE);
  await advanceUndos(services);
}
