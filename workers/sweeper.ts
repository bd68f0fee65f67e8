// What no workflow can do for itself: notice that one is gone, or tell one that its rows have changed.

import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { describe, isOpen, unlessGone } from '../activities/inspect.js';
import { startFromRows, unlessStarted, whyClosed } from '../activities/resume.js';
import { takeEndedHolds } from '../engine/holds.js';
import { isBehind } from '../engine/restore.js';
import { refTo, type Services } from '../engine/services.js';
import { dueChecks } from '../engine/settlement/check.js';
import { advanceUndos } from '../engine/settlement/undo.js';
import { settlementId } from '../protocol/ids.js';
import {
  type CallRef,
  CHECK_WORKFLOW,
  RECHECK_SIGNAL,
  SETTLE_WORKFLOW,
  type SettleInput,
  TASK_WORKFLOW,
} from '../protocol/messages.js';
import { startOptions, URGENT } from '../protocol/workflow-options.js';
import { endTerminated } from '../store/ending.js';
import {
  checkSoon,
  dueNudges,
  markAnnounced,
  markLost,
  markNudged,
  type Nudge,
  reportStalls,
  takeOrphans,
  takeReleases,
  takeTasksToCheck,
  unannouncedRequests,
} from '../store/sweeping.js';
import { findTask, type Task } from '../store/tasks.js';
import { reportOverdue } from '../store/watches.js';

const BATCH_SIZE = 20;
const MOST_BATCHES = 10;
const INDEX_LAG_MS = 120_000;
const WAKE_BATCH_SIZE = 200;
const SIGNALS_AT_ONCE = 8;
const CHECKS_PER_ROUND = 100;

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
  const options = startOptions(`${release ? 'release' : 'resolve'} ${call.label}`, task);
  const starting = temporal.workflow.start(SETTLE_WORKFLOW, {
    ...options,
    priority: { ...options.priority, ...URGENT },
    workflowId: settlementId(taskId, call.key),
    taskQueue: services.taskQueue,
    args: [{ taskId, call: refTo(services, call), release } satisfies SettleInput],
  });
  await starting.catch(unlessStarted);
}

/** Whichever of the two workflows waits for the call. */
async function wake(temporal: Client, taskId: string, key: string): Promise<void> {
  for (const workflowId of [taskId, settlementId(taskId, key)])
    await temporal.workflow.getHandle(workflowId).signal(RECHECK_SIGNAL).catch(unlessGone);
}

/**
 * Only a workflow that is seen closed ends its task. One that is missing can be started again from the rows.
 * True if the rows were wrong about it.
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
    if (isNews) await markLost(database, taskId, !workflow);
    return isNews;
  }
  // Rows that have gone back in time would call a payment cancelled.
  if (await isBehind(database, await host.witnessed())) return false;
  const ended = await endTerminated(database, taskId, workflow && whyClosed(workflow));
  if (ended) log.warn({ taskId }, "A task's workflow was ended from outside.");
  return ended;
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
  const { database } = services;
  const { sql } = database;
  for (const { taskId, requestId, ...call } of await takeReleases(sql, BATCH_SIZE))
    await lookAfter(services, temporal, taskId, call, requestId);
  for (let routine = 1, rounds = 0; routine > 0 && rounds < MOST_BATCHES; rounds++) {
    const tasks = await takeTasksToCheck(sql, BATCH_SIZE, routine);
    const found = await pMap(tasks, (task) => checkWorkflow(services, temporal, task), { concurrency: 2 });
    routine = found.includes(true) ? BATCH_SIZE : 0;
  }
  for (const orphan of await takeOrphans(sql, BATCH_SIZE)) await lookAfter(services, temporal, orphan.taskId, orphan);
  await reportStalls(database, services.stalledAfterMs, BATCH_SIZE);
}

/** One round of checks runs on a queue at a time, so a slow provider gets no backlog of them. */
export async function afterTheSend(services: Services, temporal: Client): Promise<void> {
  const { database, taskQueue, stalledAfterMs } = services;
  for (const due of await dueChecks(services, CHECKS_PER_ROUND)) {
    const options = { workflowId: `checks:${due.queue}`, taskQueue, args: [due], workflowTaskTimeout: 6000 };
    await temporal.workflow.start(CHECK_WORKFLOW, options).catch(unlessStarted);
  }
  await reportOverdue(database, stalledAfterMs, WAKE_BATCH_SIZE);
  await advanceUndos(services);
}

async function deliver({ database: { sql }, taskQueue }: Services, temporal: Client, nudge: Nudge): Promise<void> {
  const task = nudge.what === 'start' && (await findTask(sql, nudge.taskId));
  if (task) await startFromRows(temporal, sql, taskQueue, task);
  else await temporal.workflow.getHandle(nudge.taskId).signal(RECHECK_SIGNAL).catch(unlessGone);
  await markNudged(sql, nudge.id);
}

const AT_ONCE = { concurrency: SIGNALS_AT_ONCE, stopOnError: false };

async function announceRequests({ database: { sql } }: Services, temporal: Client): Promise<void> {
  await pMap(
    await unannouncedRequests(sql, WAKE_BATCH_SIZE),
    ({ id, taskId, topic, outcome }) => wake(temporal, taskId, topic).then(() => markAnnounced(sql, id, outcome)),
    AT_ONCE,
  );
}

async function deliverNudges(services: Services, temporal: Client): Promise<void> {
  const nudges = await dueNudges(services.database.sql, WAKE_BATCH_SIZE);
  await pMap(nudges, (nudge) => deliver(services, temporal, nudge), AT_ONCE);
}

async function endHolds(services: Services, temporal: Client): Promise<void> {
  const calls = await takeEndedHolds(services, WAKE_BATCH_SIZE);
  await pMap(calls, ({ taskId, key }) => wake(temporal, taskId, key), AT_ONCE);
}

/** Each tells workflows that their rows have changed. They are chores apart, so that one's failure delays no other. */
export const WAKERS = [announceRequests, deliverNudges, endHolds];
