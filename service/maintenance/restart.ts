// The workflows of formats 1 and 2 kept some things outside the rows. These are copied in, and each run is then replaced.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, defaultPayloadConverter, type Payload } from '@temporalio/client';
import pMap from 'p-map';
import { requestIn } from '../../auth/decision.js';
import { CountersignError } from '../../protocol/errors.js';
import { tenantOf } from '../../protocol/ids.js';
import { ATTRIBUTES, CHECK_WORKFLOW, EFFECT_WORKFLOW, GRANT_WORKFLOW, TASK_WORKFLOW } from '../../protocol/messages.js';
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
  noteOldRuns,
  type OldRun,
  oldRuns,
} from '../../store/old-runs.js';
import { addSubmission } from '../../store/submissions.js';
import { findTask } from '../../store/tasks.js';
import { describe, isOpen, lastPolls, unlessGone } from '../../temporal/inspect.js';
import type { Link } from '../../temporal/link.js';
import { startTask } from '../../temporal/start.js';

const AT_ONCE = 8;
const PROBE_MS = 3000;

/** Temporal lists a worker for minutes after it has stopped, so this offers the queue a task and sees whether it is taken. */
export function refuseOlderWorkers(link: Link): Promise<void> {
  const { taskQueue } = link.settings;
  return link.use(async (temporal) => {
    if ((await lastPolls(temporal, taskQueue, 'workflow')).length === 0) return;
    const options = { workflowId: `migrate:${randomUUID()}`, taskQueue, workflowExecutionTimeout: 2 * PROBE_MS };
    const probe = await temporal.workflow.start(CHECK_WORKFLOW, {
      ...options,
      args: [{ queue: taskQueue, watches: [] }],
    });
    await sleep(PROBE_MS);
    const { events } = await probe.fetchHistory();
    await probe.terminate().catch(unlessGone);
    const worker = events?.find(
      (event) => event.workflowTaskStartedEventAttributes,
    )?.workflowTaskStartedEventAttributes;
    if (!worker) return;
    throw new CountersignError(
      'refused',
      `A worker of an older release still polls "${taskQueue}" (${excerpt(worker.identity ?? '')}). Stop every worker, and run this again. Nothing was changed.`,
    );
  });
}

interface Kept {
  taskId?: string;
  envelope?: string;
  decisions: unknown[];
  stop?: Stop;
}

/** What only a run's history has. */
async function keptIn(temporal: Client, { workflowId, runId }: OldRun): Promise<Kept> {
  const [codec] = temporal.options.loadedDataConverter.payloadCodecs;
  const firstOf = async (input: { payloads?: Payload[] | null } | null | undefined): Promise<unknown> => {
    const [payload] = (await codec?.decode(input?.payloads ?? [])) ?? [];
    return payload && defaultPayloadConverter.fromPayload(payload);
  };
  const events = (await temporal.workflow.getHandle(workflowId, runId).fetchHistory()).events ?? [];
  const input = await firstOf(events[0]?.workflowExecutionStartedEventAttributes?.input);
  const { taskId, envelope, handover } = Object(input) as Kept & { handover?: { unread: unknown[]; stop?: Stop } };
  const kept = { taskId, envelope, decisions: handover?.unread ?? [], stop: handover?.stop };
  let by: string | undefined;
  for (const {
    workflowExecutionSignaledEventAttributes: signal,
    workflowExecutionCancelRequestedEventAttributes: cancelled,
  } of events) {
    if (signal?.signalName === 'decision') kept.decisions.push(await firstOf(signal.input));
    if (signal?.signalName === 'canceller') by = excerpt(String(await firstOf(signal.input)), 200);
    if (cancelled || signal?.signalName === 'cancel') kept.stop ??= { ...CANCELLED, by };
  }
  return kept;
}

/** A run that this has replaced once already is read and replaced again, which changes nothing. */
async function restart(temporal: Client, link: Link, database: Database, run: OldRun): Promise<void> {
  const { sql } = database;
  const { workflowId: id, runId } = run;
  const handle = temporal.workflow.getHandle(id, runId);
  const { type, taskQueue, startTime, memo, typedSearchAttributes } = await handle.describe();
  const attribute = (name: string): string | undefined => typedSearchAttributes.get({ name, type: 'KEYWORD' });
  const labels = {
    id,
    tenant: tenantOf(id),
    agent: attribute(ATTRIBUTES.agent) ?? '',
    batch: attribute(ATTRIBUTES.batch) ?? null,
  };

  async function copy(): Promise<void> {
    const { taskId = id, envelope, decisions, stop } = await keptIn(temporal, run);
    const { fingerprint = '', subject = null } = (memo ?? {}) as { fingerprint?: string; subject?: string };
    if (typeof envelope === 'string')
      await addSubmission(database, { ...labels, subject, fingerprint, envelope, createdAt: startTime });
    for (const jws of decisions.filter((each) => typeof each === 'string')) {
      const requestId = requestIn(jws);
      if (requestId && (await isNewDecision(sql, taskId, requestId, jws))) await addDelivery(sql, requestId, jws);
    }
    if (stop) await cancel(database, taskId, stop);
  }

  await copy();
  const task = type === TASK_WORKFLOW && ((await findTask(sql, id)) ?? labels);
  // The sweeper starts the others again where they are still needed.
  if (task) await startTask(temporal, { ...link.settings, taskQueue }, task, 'afresh');
  else await handle.terminate('Started again from the rows by `countersign migrate`.').catch(unlessGone);
  // A signal may have come between the reading and the replacing.
  await copy();
  await forgetOldRun(sql, run);
}

/** Schedules and the witness go on as they are. Returns how many runs it replaced. */
export function restartWorkflows(link: Link, database: Database): Promise<number> {
  const { sql } = database;
  return link.use(async (temporal) => {
    const types = [TASK_WORKFLOW, EFFECT_WORKFLOW, CHECK_WORKFLOW, GRANT_WORKFLOW]
      .map((type) => `'${type}'`)
      .join(', ');
    const listed = await pMap(
      temporal.workflow.list({ query: `WorkflowType IN (${types}) AND ExecutionStatus = 'Running'` }),
      ({ workflowId }) => workflowId,
    );
    // Temporal's index can lag, so the rows are asked too, and each workflow says for itself which run is open.
    const found = await pMap(new Set([...listed, ...(await runningTasks(sql))]), (id) => describe(temporal, id), {
      concurrency: AT_ONCE,
    });
    await noteOldRuns(
      sql,
      found.flatMap((workflow) => (workflow && isOpen(workflow) ? workflow : [])),
    );

    const runs = await oldRuns(sql);
    await pMap(runs, (run) => restart(temporal, link, database, run), { concurrency: AT_ONCE });
    await finishRestarts(sql);
    return runs.length;
  });
}
