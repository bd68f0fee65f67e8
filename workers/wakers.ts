// Tells workflows that their rows have changed, and starts those that the rows call for.

import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { takeEndedHolds } from '../engine/holds/lines.js';
import { judgeDecisions } from '../engine/requests/judge.js';
import { judgeLists } from '../engine/requests/lists.js';
import type { Services } from '../engine/services.js';
import { finish } from '../engine/tasks/finish.js';
import { limits } from '../protocol/limits.js';
import { CANCELLED } from '../protocol/task.js';
import { announceBatches } from '../store/batches.js';
import { childrenToStart, markStarted, wakeParents } from '../store/children.js';
import { takeOverdueDeliveries } from '../store/deliveries.js';
import { dueNudges, markNudged, type Nudge, nudgeAll } from '../store/nudges.js';
import { findRun, gatherNudges, leaveRun } from '../store/runs.js';
import { checkSoon } from '../store/sweeping.js';
import { findTask, stopTask, type Task } from '../store/tasks.js';
import { describe, newsIn } from '../temporal/inspect.js';
import { signalDecision, startRun, startTask, wake } from '../temporal/start.js';

const BATCH_SIZE = 20;
const MOST_BATCHES = 10;
const WAKE_BATCH_SIZE = 200;
const SIGNALS_AT_ONCE = 8;
const LINES_AT_ONCE = 2000;

/** Gives a line a workflow of its own, and takes along whatever has been done to its run in Temporal. */
export async function moveOut(services: Services, temporal: Client, task: Task): Promise<void> {
  const { sql } = services.database;
  if (!task.run || task.state !== 'running') return;
  const news = newsIn(await describe(temporal, task.run));
  if (news === 'closed') return;
  const [run, own] = await Promise.all([findRun(sql, task.run), describe(temporal, task.id)]);
  if (news === 'cancelled' || run?.cancelled) await stopTask(sql, task.id, CANCELLED);
  // The line may have left before a crash or a failover, and an operator may have terminated its workflow since.
  const isTerminated = run && own?.status.name === 'TERMINATED' && own.startTime >= run.createdAt;
  // The workflow is started first, so that the row never names one that is missing.
  if (!isTerminated) await startTask(temporal, services, task, 'unlessOpen');
  await leaveRun(sql, task.id);
  if (isTerminated) await checkSoon(sql, [task.id]);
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
