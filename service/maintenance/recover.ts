// After the loss of either store, each is brought up to what the other still has. Recovery can be run any number of
// times.

import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { enterLost, type Lost } from '../../engine/restore.js';
import { isBehind } from '../../engine/witness.js';
import { CountersignError } from '../../protocol/errors.js';
import type { Mark, Send, StopDetails } from '../../protocol/witness.js';
import type { Database, Sql } from '../../store/database.js';
import { allWitnessNames, checkNamespace } from '../../store/deployment.js';
import { endTerminated } from '../../store/ending.js';
import { freezeForLoss } from '../../store/freezes.js';
import { markRecovered, missingFrom, tasksWithOwnWorkflow, unrecoveredLoss } from '../../store/losses.js';
import { endRun, findRun, openRuns, wakeAllLines } from '../../store/runs.js';
import { queuedSubmissions } from '../../store/submissions.js';
import { markLost } from '../../store/sweeping.js';
import { findTask } from '../../store/tasks.js';
import { addSearchAttributes } from '../../temporal/attributes.js';
import { describe, isOpen } from '../../temporal/inspect.js';
import type { Link } from '../../temporal/link.js';
import { startTask, whyClosed } from '../../temporal/start.js';
import { unlessMissing } from '../../temporal/timers.js';
import { witnessRuns } from '../../temporal/witness.js';
import { marksIn, openSignal } from '../../temporal/witness-signals.js';
import { restartRun } from '../submit.js';
import { findForgotten } from './recover-forgotten.js';
import { recoverSchedules, type ScheduleRecovery } from './recover-schedules.js';

export interface Recovery extends ScheduleRecovery {
  /** The sends that the ledger had forgotten, now in it as unknown. */
  entered: Pick<Send, 'key' | 'taskId' | 'tool' | 'businessKey' | 'businessKeys' | 'amount' | 'payee' | 'sentAt'>[];
  /** The stops that the ledger had forgotten, now in force again. `id` is that of what each stops or is. */
  stops: { kind: Exclude<StopDetails['kind'], 'loss' | 'unjudged' | 'submission'>; id: string }[];
  /** Records that could not be read. A send among them holds no business key, and a stop is not in force. */
  unreadable: Mark[];
  /** Set if the oldest record that Temporal remembers was forgotten too, so earlier ones may be. */
  blindBefore: string | null;
  /** Tasks that the database has forgotten, and whose workflows end for that reason. They can be started again. */
  forgotten: string[];
  /** Tasks whose workflows had ended, which the database had forgotten. */
  ended: string[];
  /** Tasks whose workflows Temporal had lost. */
  restarted: string[];
  /** The freeze that the loss set. An operator can lift it now. */
  freeze: string | null;
}

const AT_ONCE = 8;

export interface RecoverOptions {
  /** The operator knows of a restore, which the witness cannot see if it lost no send and no stop. */
  restored?: boolean;
  /** A key that some records need is gone for good. */
  keyLost?: boolean;
}

/**
 * The witness's records that the ledger lacks, oldest first. Every run of the witness is read, since what the ledger
 * has made after a loss says nothing of what came before.
 */
async function lostRecords(
  temporal: Client,
  { settings }: Link,
  sql: Sql,
): Promise<{ lost: Lost[]; lacking: string[]; blindBefore: string | null }> {
  const keys = settings.deploymentKeys ? parseDeploymentKeys(settings.deploymentKeys) : [];
  const lost: Lost[] = [];
  const lacking = new Set<string>();
  let blindBefore: string | null | undefined;
  for await (const { since, signals } of witnessRuns(temporal, await allWitnessNames(sql, settings.taskQueue))) {
    const marks = signals.map(marksIn);
    const missing = new Set(await missingFrom(sql, marks.flat()));
    const [oldest] = marks.flat();
    if (oldest && blindBefore === undefined) blindBefore = missing.has(oldest) ? since.toISOString() : null;
    for (const [index, signal] of signals.entries()) {
      const own = marks[index]?.filter((mark) => missing.has(mark)) ?? [];
      if (own.length === 0) continue;
      const { said, lacks } = await openSignal(temporal, signal, keys);
      if (lacks) lacking.add(lacks);
      lost.push(...own.map((mark) => ({ ...mark, said })));
    }
  }
  return { lost, lacking: [...lacking], blindBefore: blindBefore ?? null };
}

function idOf(stop: Exclude<StopDetails, { kind: 'loss' | 'unjudged' }>): string {
  switch (stop.kind) {
    case 'freeze':
    case 'mandate':
    case 'schedule':
      return stop.id;
    case 'revocation':
      return `${stop.subject} of ${stop.tenant}`;
    case 'task':
    case 'submission':
      return stop.task.taskId;
    case 'rejection':
      return stop.requestId;
  }
}

function listed(stops: StopDetails[]): Recovery['stops'] {
  const all: Recovery['stops'] = stops.flatMap((stop) =>
    stop.kind === 'loss' || stop.kind === 'unjudged'
      ? []
      : { kind: stop.kind === 'submission' ? 'task' : stop.kind, id: idOf(stop) },
  );
  return [...new Map(all.map((stop) => [`${stop.kind} ${stop.id}`, stop])).values()];
}

async function matchWorkflows(
  temporal: Client,
  database: Database,
  { settings }: Link,
): Promise<Pick<Recovery, 'ended' | 'restarted'>> {
  const { sql } = database;
  const ended: string[] = [];
  const restarted: string[] = [];
  async function match(taskId: string): Promise<void> {
    const workflow = await describe(temporal, taskId);
    if (workflow && !isOpen(workflow) && (await endTerminated(database, taskId, whyClosed(workflow))))
      ended.push(taskId);
    const task = workflow ? undefined : await findTask(sql, taskId);
    if (task?.state !== 'running') return;
    if (await startTask(temporal, settings, task, 'ifMissing')) restarted.push(taskId);
    await markLost(database, [taskId], false);
  }
  async function matchRun(id: string): Promise<void> {
    const workflow = await describe(temporal, id);
    const run = await findRun(sql, id);
    if (run && workflow && !isOpen(workflow))
      for (const taskId of await endRun(database, run, whyClosed(workflow))) ended.push(taskId);
    if (run && !workflow && (await restartRun(temporal, database, run))) restarted.push(id);
  }
  await pMap(await tasksWithOwnWorkflow(sql), match, { concurrency: AT_ONCE });
  await pMap(await openRuns(sql), matchRun, { concurrency: AT_ONCE });
  await wakeAllLines(sql);
  for (const queued of await queuedSubmissions(sql))
    if (await startTask(temporal, settings, queued, 'ifMissing')) restarted.push(queued.id);
  return { ended: ended.sort(), restarted: restarted.sort() };
}

export async function recover(link: Link, database: Database, options: RecoverOptions = {}): Promise<Recovery> {
  const { sql } = database;
  await link.use((temporal) => checkNamespace(sql, temporal.options.namespace));
  if (options.restored) await freezeForLoss(database, undefined, 'recover');
  await addSearchAttributes(link);
  return link.use(async (temporal) => {
    const { lost, lacking, blindBefore } = await lostRecords(temporal, link, sql);
    const behind = await isBehind(database, lost);
    if (lacking.length > 0 && !options.keyLost) {
      throw new CountersignError(
        'invalid_config',
        `Nothing was entered, and payments stay frozen. Reading what the database has lost takes ${lacking.slice(0, 3).join(', and ')}. If that key is gone for good, add --key-lost.`,
      );
    }
    const { sends, stops, unreadable } = await enterLost(database, lost);
    // A schedule that was resumed after its pause is paused again in both stores.
    for (const stop of stops)
      if (stop.kind === 'schedule' && !stop.deleted)
        await temporal.schedule.getHandle(stop.id).pause().catch(unlessMissing);
    const entered = sends.map(({ key, taskId, tool, businessKey, businessKeys, amount, payee, sentAt }) => ({
      key,
      taskId,
      tool,
      businessKey,
      ...(businessKeys && { businessKeys }),
      amount,
      payee,
      sentAt,
    }));
    const matched = await matchWorkflows(temporal, database, link);
    const forgotten = await findForgotten(temporal, sql, behind);
    const schedules = await recoverSchedules(link, behind);
    const freeze = (behind && (await unrecoveredLoss(sql))) || null;
    await markRecovered(sql);
    return { entered, stops: listed(stops), unreadable, blindBefore, forgotten, ...matched, ...schedules, freeze };
  });
}
