// The workflows of formats 1 and 2 kept some things outside the rows. These are copied in, and each run is then replaced.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Client,
  defaultPayloadConverter,
  type Payload,
  type WorkflowExecutionDescription,
} from '@temporalio/client';
import pMap from 'p-map';
import { requestIn } from '../../auth/decision.js';
import { CountersignError } from '../../protocol/errors.js';
import { tenantOf } from '../../protocol/ids.js';
import {
  ATTRIBUTES,
  CHECK_WORKFLOW,
  EFFECT_WORKFLOW,
  FORMAT,
  GRANT_WORKFLOW,
  TASK_WORKFLOW,
} from '../../protocol/messages.js';
import { CANCELLED, type Stop } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import type { Database } from '../../store/database.js';
import { addDelivery } from '../../store/deliveries.js';
import { cancel } from '../../store/ending.js';
import { runningTasks } from '../../store/losses.js';
import {
  finishRestarts,
  forgetOldRun,
  isNewDecision,
  ledgerQueues,
  noteOldRuns,
  type OldRun,
  oldRuns,
} from '../../store/old-runs.js';
import { addSubmission } from '../../store/submissions.js';
import { findTask } from '../../store/tasks.js';
import { describe, isOpen, lastPolls, unlessGone } from '../../temporal/inspect.js';
import type { Link } from '../../temporal/link.js';
import { cancelWorkflow, startTask } from '../../temporal/start.js';

const AT_ONCE = 8;
const PROBE_MS = 3000;
const TYPES = [TASK_WORKFLOW, EFFECT_WORKFLOW, CHECK_WORKFLOW, GRANT_WORKFLOW];

async function describeAll(temporal: Client, ids: string[]): Promise<WorkflowExecutionDescription[]> {
  const found = await pMap(new Set(ids), (id) => describe(temporal, id), { concurrency: AT_ONCE });
  return found.flatMap((workflow) => workflow ?? []);
}

/** Temporal lists a worker for minutes after it has stopped, so this offers the queue a task and sees whether it is taken. */
async function refuseOlderWorkers(temporal: Client, taskQueue: string): Promise<void> {
  if ((await lastPolls(temporal, taskQueue, 'workflow')).length === 0) return;
  const probe = await temporal.workflow.start(CHECK_WORKFLOW, {
    workflowId: `migrate:${randomUUID()}`,
    taskQueue,
    workflowExecutionTimeout: 2 * PROBE_MS,
    args: [{ queue: taskQueue, watches: [] }],
  });
  await sleep(PROBE_MS);
  const { events } = await probe.fetchHistory();
  await probe.terminate().catch(unlessGone);
  const worker = events?.find((event) => event.workflowTaskStartedEventAttributes)?.workflowTaskStartedEventAttributes;
  if (!worker) return;
  throw new CountersignError(
    'refused',
    `A worker of an older release still polls "${taskQueue}" (${excerpt(worker.identity ?? '')}). Stop every worker, and run this again. Nothing was changed.`,
  );
}

/**
 * Refuses an upgrade that could not be finished, before the schema changes. Returns this ledger's task queues, since
 * the namespace may have another deployment's too. `placed` says that the namespace is known to be the right one.
 */
export function prepareRestarts({ sql, settings, use }: Link, placed: boolean): Promise<string[]> {
  return use(async (temporal) => {
    const running = await runningTasks(sql);
    // Describing the workflows reads their memos, so it also finds a payload key that is missing.
    const workflows = await describeAll(temporal, running);
    if (!placed && running.length > 0 && workflows.length === 0) {
      throw new CountersignError(
        'invalid_config',
        `The namespace "${temporal.options.namespace}" has no workflow of any running task. Check TEMPORAL_NAMESPACE. If they are lost, or are to stay in another namespace, run \`countersign migrate --from-namespace NAME\`. Nothing was changed.`,
      );
    }
    const served = await ledgerQueues(sql);
    const queues = new Set([
      ...(served.length > 0 ? served : [settings.taskQueue]),
      ...workflows.filter(isOpen).map(({ taskQueue }) => taskQueue),
    ]);
    await pMap(queues, (queue) => refuseOlderWorkers(temporal, queue));
    return [...queues];
  });
}

interface Kept {
  /** False for a run that `migrate` has started. */
  old: boolean;
  /** Set for an effect's workflow. */
  taskId?: string;
  envelope?: string;
  decisions: unknown[];
  stop?: Stop;
}

/** What only a run's history has. */
async function keptIn(temporal: Client, { workflowId, runId }: OldRun): Promise<Kept> {
  const [codec] = temporal.options.loadedDataConverter.payloadCodecs;
  // A missing key throws, because the payload may be a rejection. A payload that is not JSON cannot be one.
  const firstOf = async (input: { payloads?: Payload[] | null } | null | undefined): Promise<unknown> => {
    const [payload] = (await codec?.decode(input?.payloads ?? [])) ?? [];
    try {
      return payload && defaultPayloadConverter.fromPayload(payload);
    } catch {
      return undefined;
    }
  };
  const events = (await temporal.workflow.getHandle(workflowId, runId).fetchHistory()).events ?? [];
  const input = await firstOf(events[0]?.workflowExecutionStartedEventAttributes?.input);
  const { taskId, envelope, handover } = Object(input) as Kept & { handover?: { unread: unknown[]; stop?: Stop } };
  const decisions = new Set(handover?.unread);
  let stop = handover?.stop;
  let by: string | undefined;
  for (const {
    workflowExecutionSignaledEventAttributes: signal,
    workflowExecutionCancelRequestedEventAttributes: cancelled,
    activityTaskCompletedEventAttributes: completed,
  } of events) {
    if (signal?.signalName === 'decision') decisions.add(await firstOf(signal.input));
    if (signal?.signalName === 'canceller') by = excerpt(String(await firstOf(signal.input)), 200);
    if (cancelled || signal?.signalName === 'cancel') stop ??= { ...CANCELLED, by };

    // The rows keep only a task's first refusals, and a decision that was refused as too early would count now.
    const activity = completed && events[Number(completed.scheduledEventId) - 1]?.activityTaskScheduledEventAttributes;
    if (activity?.activityType?.name !== 'judgeDecisions') continue;
    const { decisions: judged = [] } = Object(await firstOf(activity.input)) as Partial<Kept>;
    const { elsewhere = [] } = Object(await firstOf(completed?.result)) as { elsewhere?: { index: number }[] };
    for (const [at, jws] of judged.entries()) if (!elsewhere.some(({ index }) => index === at)) decisions.delete(jws);
  }
  return { old: input !== FORMAT, taskId, envelope, decisions: [...decisions], stop };
}

/** Any step may be the last before a crash, so each can be repeated. False if the run needed no replacing. */
async function restart(temporal: Client, link: Link, database: Database, run: OldRun): Promise<boolean> {
  const { sql } = database;
  const { workflowId: id, runId } = run;
  const handle = temporal.workflow.getHandle(id, runId);
  const workflow = await handle.describe().catch(unlessGone);
  if (!workflow) return false;
  const { type, taskQueue, startTime, memo, typedSearchAttributes } = workflow;
  const isTask = type === TASK_WORKFLOW;
  const attribute = (name: string): string | undefined => typedSearchAttributes.get({ name, type: 'KEYWORD' });
  const labels = {
    id,
    tenant: tenantOf(id),
    agent: attribute(ATTRIBUTES.agent) ?? '',
    batch: attribute(ATTRIBUTES.batch) ?? null,
  };

  async function copy(): Promise<Kept> {
    const kept = await keptIn(temporal, run);
    const { envelope, decisions, stop } = kept;
    const taskId = isTask ? id : (kept.taskId ?? id);
    const { fingerprint = '', subject = null } = (memo ?? {}) as { fingerprint?: string; subject?: string };
    if (isTask && typeof envelope === 'string')
      await addSubmission(database, { ...labels, taskQueue, subject, fingerprint, envelope, createdAt: startTime });
    for (const jws of decisions.filter((each) => typeof each === 'string')) {
      const requestId = requestIn(jws);
      if (requestId && (await isNewDecision(sql, taskId, requestId, jws))) await addDelivery(sql, requestId, jws);
    }
    if (stop) await cancel(database, taskId, stop);
    return kept;
  }

  // A run that has closed was replaced before a crash, or was terminated on purpose and must stay so.
  const replacing = (await copy()).old && (await handle.describe()).status.name === 'RUNNING';
  if (replacing && isTask)
    await startTask(temporal, { ...link.settings, taskQueue }, (await findTask(sql, id)) ?? labels, 'afresh');
  // The sweeper starts the others again where they are still needed.
  else if (replacing) await handle.terminate('Started again from the rows by `countersign migrate`.').catch(unlessGone);
  // A signal may have come between the reading and the replacing.
  const { stop } = await copy();
  // A firing that is not yet admitted has no row that could hold its cancellation.
  if (isTask && stop && !(await findTask(sql, id))) await cancelWorkflow(temporal, id);
  return replacing;
}

/** Schedules and the witness go on as they are. Returns how many runs it replaced. */
export function restartWorkflows(link: Link, database: Database, queues: string[]): Promise<number> {
  const { sql } = database;
  const among = (names: string[]): string => `IN (${names.map((name) => JSON.stringify(name)).join(', ')})`;
  const query = `WorkflowType ${among(TYPES)} AND TaskQueue ${among(queues)} AND ExecutionStatus = 'Running'`;
  return link.use(async (temporal) => {
    const listed = await pMap(temporal.workflow.list({ query }), ({ workflowId }) => workflowId);
    // Temporal's index can lag, so the rows are asked too, and each workflow says for itself which run is open.
    await noteOldRuns(sql, (await describeAll(temporal, [...listed, ...(await runningTasks(sql))])).filter(isOpen));

    let replaced = 0;
    const replace = async (run: OldRun): Promise<void> => {
      if (await restart(temporal, link, database, run)) replaced++;
      await forgetOldRun(sql, run);
    };
    await pMap(await oldRuns(sql), replace, { concurrency: AT_ONCE });
    await finishRestarts(sql);
    return replaced;
  });
}
