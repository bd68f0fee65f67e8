// A record of every send and every stop, outside PostgreSQL. The record is the history of a workflow that no worker
// ever runs, so a signal is in it the moment that Temporal acknowledges it, and costs no workflow task.

import { randomUUID } from 'node:crypto';
import { type Client, defaultPayloadConverter, type Payload } from '@temporalio/client';
import { batched } from '../protocol/groups.js';
import { byteLength } from '../protocol/json.js';
import type { Mark, Reach, WitnessRecord } from '../protocol/witness.js';
import { describe, isOpen, unlessGone, unlessNotFound } from './inspect.js';
import { marksIn, previousRunIn, type Signal, sealedSignal, signalsIn, witnessId } from './witness-signals.js';

export interface Witness {
  marks(reach: Reach): Promise<Mark[]>;
  record(record: WitnessRecord): Promise<void>;
}

const USE_EXISTING = 2;
const SUMMARY = 'The record of sends and stops that `countersign recover` reads. No worker runs it. Leave it as it is.';
const DEADLINE_MS = 5000;
const LATEST_SIGNALS = 8;
/** A lost send is missed only if this many signals, all of claims that came before it, reach the witness after it. */
const FAR_SIGNALS = 500;
const RUN_DEADLINE_MS = 30_000;

interface Size {
  count: number;
  bytes: number;
}

/** Temporal takes 2 MB in a signal. A record that is larger than this goes alone, and none is half of that. */
const SIGNAL: Size = { count: 200, bytes: 128 * 1024 };
/** Temporal takes 10,000 signals and 50 MB in a run. */
const RUN: Size = { count: 2000, bytes: 8 * 1024 * 1024 };
/** A worker measures the run's size each time that it has added this much to the run. */
const UNMEASURED: Size = { count: 50, bytes: 512 * 1024 };

const exceeds = (size: Size, most: Size): boolean => size.count > most.count || size.bytes > most.bytes;
const grown = (size: Size, bytes: number): Size => ({ count: size.count + 1, bytes: size.bytes + bytes });

const inTime = <Answer>(temporal: Client, ask: () => Promise<Answer>): Promise<Answer> =>
  temporal.withDeadline(Date.now() + DEADLINE_MS, ask);

/** A run that has only just begun is read together with the end of the one before it. */
export async function latestMarks(temporal: Client, name: string): Promise<Mark[]> {
  const { workflowService, options } = temporal;
  const signals: Signal[] = [];
  let runId: string | undefined;
  do {
    const request = {
      namespace: options.namespace,
      execution: { workflowId: witnessId(name), runId },
      maximumPageSize: LATEST_SIGNALS - signals.length + (runId ? 1 : 0),
    };
    const reading = inTime(temporal, () => workflowService.getWorkflowExecutionHistoryReverse(request));
    const page = signalsIn((await reading.catch(unlessNotFound))?.history);
    signals.push(...page);
    runId = previousRunIn(page.at(-1));
  } while (runId && signals.length < LATEST_SIGNALS);
  return signals.flatMap(marksIn);
}

export async function farMarks(temporal: Client, name: string): Promise<Mark[]> {
  const bySignal: Mark[][] = [];
  let runId: string | undefined;
  do {
    const run = temporal.workflow.getHandle(witnessId(name), runId);
    const reading = temporal.withDeadline(Date.now() + RUN_DEADLINE_MS, () => run.fetchHistory());
    const signals = signalsIn(await reading.catch(unlessNotFound));
    bySignal.push(...signals.map(marksIn));
    runId = previousRunIn(signals[0]);
  } while (runId && bySignal.length < FAR_SIGNALS);
  return bySignal.flat();
}

async function encodedSummary({ options }: Client): Promise<Payload> {
  const plain = defaultPayloadConverter.toPayload(SUMMARY);
  return (await options.loadedDataConverter.payloadCodecs[0]?.encode([plain]))?.[0] ?? plain;
}

/** `publicKey` gives the deployment's public key, to which each signal is sealed. */
export function openWitness(temporal: Client, name: string, publicKey: () => Promise<string>): Witness {
  const { workflowService, options } = temporal;
  const { namespace, identity } = options;
  const workflowId = witnessId(name);
  let unmeasured: Size = { count: Infinity, bytes: 0 };

  /** Ends the very run that was measured, so two workers that both find it full do not end its successor. */
  async function endFullRun(): Promise<void> {
    const run = await describe(temporal, workflowId);
    if (run && isOpen(run) && exceeds({ count: run.historyLength, bytes: run.historySize ?? 0 }, RUN))
      await temporal.workflow.getHandle(workflowId, run.runId).terminate('The run is full.').catch(unlessGone);
    unmeasured = { count: 0, bytes: 0 };
  }

  async function record(records: WitnessRecord[]): Promise<void> {
    const { marks, payload } = await sealedSignal(records, await publicKey());
    const common = { namespace, identity, requestId: randomUUID(), signalName: 'sent' };
    const input = { payloads: [payload] };
    await inTime(temporal, async () => {
      if (exceeds(unmeasured, UNMEASURED)) await endFullRun();
      unmeasured = grown(unmeasured, payload.data?.length ?? 0);
      const signal = { ...common, workflowExecution: { workflowId }, header: { fields: { marks } }, input };
      if (await workflowService.signalWorkflowExecution(signal).catch(unlessNotFound)) return;

      const ended = await describe(temporal, workflowId);
      const previous = defaultPayloadConverter.toPayload(ended && !isOpen(ended) ? ended.runId : null);
      await workflowService.signalWithStartWorkflowExecution({
        ...common,
        workflowId,
        workflowType: { name: 'witness' },
        taskQueue: { name: workflowId },
        workflowIdConflictPolicy: USE_EXISTING,
        header: { fields: { marks, previous } },
        signalInput: input,
        userMetadata: { summary: await encodedSummary(temporal) },
      });
    });
  }

  const latest = batched<void, Mark[]>(() => latestMarks(temporal, name));
  return {
    marks: (reach) => (reach === 'far' ? farMarks(temporal, name) : latest()),
    record: batched(record, { ...SIGNAL, bytesOf: (each) => byteLength(JSON.stringify(each)) }),
  };
}

/** The signals of each run that Temporal still keeps, oldest first. */
export async function* witnessRuns(
  temporal: Client,
  names: string[],
): AsyncGenerator<{ since: Date; signals: Signal[] }> {
  const workflowIds = names.map(witnessId);
  const runs = new Map<string, { workflowId: string; since: Date }>();
  for await (const { workflowId, runId, startTime } of temporal.workflow.list({ query: "WorkflowType = 'witness'" }))
    if (workflowIds.includes(workflowId)) runs.set(runId, { workflowId, since: startTime });
  // The list can lag behind the newest run.
  for (const workflowId of workflowIds) {
    const newest = await describe(temporal, workflowId);
    if (newest) runs.set(newest.runId, { workflowId, since: newest.startTime });
  }
  for (const [runId, { workflowId, since }] of [...runs].sort(
    ([, a], [, b]) => a.since.getTime() - b.since.getTime(),
  )) {
    const history = await temporal.workflow.getHandle(workflowId, runId).fetchHistory().catch(unlessNotFound);
    yield { since, signals: signalsIn(history) };
  }
}
