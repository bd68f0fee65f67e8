// What no workflow can do for itself: notice that one is gone, or tell one that its rows have changed.

import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { referenceTo } from '../activities/references.js';
import { takeEndedHolds } from '../engine/holds/lines.js';
import { judgeDecisions } from '../engine/requests/judge.js';
import { judgeLists } from '../engine/requests/lists.js';
import { isBehind } from '../engine/restore.js';
import { refTo, type Services } from '../engine/services.js';
import { dueChecks } from '../engine/settlement/check.js';
import { advanceUndos } from '../engine/settlement/undo.js';
import { finish } from '../engine/tasks/finish.js';
import { chunksOf } from '../protocol/groups.js';
import { effectWorkflowId } from '../protocol/ids.js';
import { limits } from '../protocol/limits.js';
import {
  type CallRef,
  CHECK_WORKFLOW,
  EFFECT_WORKFLOW,
  type EffectInput,
  TASK_WORKFLOW,
} from '../protocol/messages.js';
import { CANCELLED, TERMINATED } from '../protocol/task.js';
import { startOptions, URGENT } from '../protocol/workflow-options.js';
import { announceBatches } from '../store/batches.js';
import { childrenToStart, markStarted, wakeParents } from '../store/children.js';
import { takeOverdueDeliveries } from '../store/deliveries.js';
import { endTerminated } from '../store/ending.js';
import { dueNudges, markNudged, type Nudge, nudgeAll } from '../store/nudges.js';
import { endRun, findRun, gatherNudges, isLost, leaveRun, takeRunsToCheck, tasksOfRun } from '../store/runs.js';
import { abandonSubmission, removeSubmission, type Submission, takeSubmissionsToCheck } from '../store/submissions.js';
import { checkSoon, markLost, reportStalls, takeOrphans, takeReleases, takeTasksToCheck } from '../store/sweeping.js';
import { findTask, stopTask, type Task } from '../store/tasks.js';
import { reportOverdue } from '../store/watches.js';
import { describe, isOpen, newsIn } from '../temporal/inspect.js';
import { signalDecision, startRun, startTask, unlessStarted, wake, whyClosed } from '../temporal/start.js';

const BATCH_SIZE = 20;
const MOST_BATCHES = 10;
const INDEX_LAG_MS = 120_000;
const WAKE_BATCH_SIZE = 200;
const SIGNALS_AT_ONCE = 8;
const CHECKS_PER_ROUND = 100;
const LINES_AT_ONCE = 2000;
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
  if (await findTask(database.sql, submission.id)) return void (await removeSubmission(database.sql, submission.id));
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
  if (await isBehind(database, await host.witnessed())) return false;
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
    if (!(await isBehind(database, await host.witnessed()))) await endRun(database, run, whyClosed(workflow));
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
  for (const ids of chunksOf(misjudged, WAKE_BATCH_SIZE)) await markLost(database, ids, !workflow);
  const stopped = workflow ? [] : tasks.filter((task) => task.stopped);
  if (stopped.length > 0 && !(await isBehind(database, await host.witnessed())))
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
  await reportStalls(database, stalledAfterMs, LINES_AT_ONCE);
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
  await reportOverdue(database, stalledAfterMs, WAKE_BATCH_SIZE);
  await advanceUndos(services);
}

/** Gives a line a workflow of its own, and takes along whatever has been done to its run in Temporal. */
async function moveOut(services: Services, temporal: Client, task: Task): Promise<void> {
  const { sql } = services.database;
  if (!task.run || task.state !== 'running') return;
  const news = newsIn(await describe(temporal, task.run));
  if (news === 'closed') return;
  if (news === 'cancelled' || (await findRun(sql, task.run))?.cancelled) await stopTask(sql, task.id, CANCELLED);
  // The workflow is started first, so that the row never names one that is missing.
  await startTask(temporal, services, task, 'unlessOpen');
  await leaveRun(sql, task.id);
}

async function deliver(services: Services, temporal: Client, { id, taskId, what, callKey }: Nudge): Promise<void> {
  const { sql } = services.database;
  const task = what === 'recheck' ? undefined : await findTask(sql, taskId);
  const run = what === 'start' && !task && (await findRun(sql, taskId));
  if (run) await startRun(temporal, run);
  else if (what === 'leave' && task) await moveOut(services, temporal, task);
  else if (what === 'start' && task) await startTask(temporal, services, task, 'ifMissing');
  else await wake(temporal, taskId, callKey);
  await markNudged(sql, id);
}

const AT_ONCE = { concurrency: SIGNALS_AT_ONCE, stopOnError: false };

/** A decision whose signal was lost is signalled again. One that no workflow waits for is judged here. */
async function redeliverDecisions(services: Services, temporal: Client): Promise<void> {
  const { sql } = services.database;
  await pMap(
    await takeOverdueDeliveries(sql, WAKE_BATCH_SIZE),
    async (delivery) => {
      if (await signalDecision(temporal, delivery)) return;
      await judgeDecisions(services, { taskId: delivery.taskId, requestIds: [], unserved: true });
    },
    AT_ONCE,
  );
}

async function deliverNudges(services: Services, temporal: Client): Promise<void> {
  const { sql } = services.database;
  for (let rounds = 0; rounds < MOST_BATCHES; rounds++)
    if ((await gatherNudges(sql, LINES_AT_ONCE)) < LINES_AT_ONCE) break;
  const nudges = await dueNudges(sql, WAKE_BATCH_SIZE);
  await pMap(nudges, (each) => deliver(services, temporal, each), AT_ONCE);
}

async function endHolds(services: Services): Promise<void> {
  const calls = await takeEndedHolds(services, WAKE_BATCH_SIZE);
  if (calls.length > 0) await nudgeAll(services.database.sql, calls, 'recheck');
}

/** A workflow that is older than the child's row is left from before a restore. */
async function startChild(services: Services, temporal: Client, id: string): Promise<void> {
  const { sql } = services.database;
  const task = await findTask(sql, id);
  if (task?.state !== 'running') return;
  if (task.stop && (await finish(services)({ taskId: id, stop: task.stop })).status === 'ended') return;
  const started = await startTask(temporal, services, task, 'ifMissing');
  const earlier = started ? undefined : await describe(temporal, id);
  if (earlier && earlier.startTime < task.createdAt) await startTask(temporal, services, task, 'afresh');
  await markStarted(sql, id, !started);
}

/** Children start a few at a time, so that a large mailbox fills neither Temporal's queue nor the outbox of nudges. */
async function tendChildren(services: Services, temporal: Client): Promise<void> {
  const { sql } = services.database;
  await wakeParents(sql, WAKE_BATCH_SIZE);
  const due = await childrenToStart(sql, limits.childrenAtOnce, WAKE_BATCH_SIZE);
  await pMap(due, ({ id }) => startChild(services, temporal, id), AT_ONCE);
}

const reviewBatches = ({ database }: Services): Promise<void> => announceBatches(database, BATCH_SIZE);

/**
 * Each waker passes on one kind of change in the rows. They run as separate chores, so that the failure of one delays
 * no other.
 */
export const WAKERS = [judgeLists, redeliverDecisions, endHolds, tendChildren, deliverNudges, reviewBatches];
