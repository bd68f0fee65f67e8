// A record of every send, outside PostgreSQL. It is the history of a workflow that no worker ever runs, so a signal is
// in it the moment that Temporal acknowledges it, and costs no workflow task.
import { randomUUID } from 'node:crypto';
import { type Client, defaultPayloadConverter, type Payload } from '@temporalio/client';
import { z } from 'zod';
import type { Mark, Send } from '../protocol/witness.js';
import { describe, hasCode } from './inspect.js';

type HistoryEvent = NonNullable<
  NonNullable<Awaited<ReturnType<Client['workflowService']['getWorkflowExecutionHistory']>>['history']>['events']
>[number];

export interface Witness {
  /** The claims in its latest signals. */
  latest(): Promise<Mark[]>;
  record(send: Send): Promise<void>;
}

const NOT_FOUND = 5;
const [USE_EXISTING, TERMINATE_EXISTING] = [2, 3];
const SUMMARY = 'The record of sends that `countersign recover` reads. No worker runs it. Leave it as it is.';
const DEADLINE_MS = 5000;
/** Each worker has one signal under way, so the newest claim is among these unless so many others overtook it. */
const SIGNALS_READ = 8;
/** Temporal takes 10,000 signals in a run. */
const SIGNALS_PER_RUN = 2000;
const SENDS_PER_SIGNAL = 200;

const witnessId = (taskQueue: string): string => `witness:${taskQueue}`;

// Anyone who reaches Temporal can signal. What is no claim is passed over, and a forged one can only add doubt.
const marks = z.array(z.object({ key: z.string().regex(/^[\da-f]{64}$/), fence: z.int().min(1).max(1_000_000) }));

/** From the signal's header, which no payload key encrypts, so that retiring a key cannot blind the check. */
function marksIn({ workflowExecutionSignaledEventAttributes: signal }: HistoryEvent): Mark[] {
  try {
    return marks.parse(JSON.parse(Buffer.from(signal?.header?.fields?.marks?.data ?? []).toString()));
  } catch {
    return [];
  }
}

/** One call of `work` at a time. It serves all who came before it began, and nobody who came later. */
function batched<Item, Result>(work: (items: Item[]) => Promise<Result>): (item: Item) => Promise<Result> {
  let next: { items: Item[]; result: Promise<Result> } | undefined;
  let previous: Promise<unknown> = Promise.resolve();
  return (item) => {
    if (!next || next.items.length >= SENDS_PER_SIGNAL) {
      const items: Item[] = [];
      const result = previous.then(() => {
        if (next?.items === items) next = undefined;
        return work(items);
      });
      [next, previous] = [{ items, result }, result.catch(() => {})];
    }
    next.items.push(item);
    return next.result;
  };
}

async function encode({ options }: Client, value: unknown): Promise<Payload> {
  const plain = defaultPayloadConverter.toPayload(value);
  return (await options.loadedDataConverter.payloadCodecs[0]?.encode([plain]))?.[0] ?? plain;
}

export function openWitness(temporal: Client, taskQueue: string): Witness {
  const { workflowService, options } = temporal;
  const { namespace } = options;
  const workflowId = witnessId(taskQueue);
  const inTime = <Answer>(ask: () => Promise<Answer>): Promise<Answer> =>
    temporal.withDeadline(Date.now() + DEADLINE_MS, ask);
  let full = false;

  async function latest(): Promise<Mark[]> {
    const request = { namespace, execution: { workflowId }, maximumPageSize: SIGNALS_READ };
    const answer = await inTime(() => workflowService.getWorkflowExecutionHistoryReverse(request)).catch(
      (error: unknown) => (hasCode(error, NOT_FOUND) ? undefined : Promise.reject(error)),
    );
    const events = answer?.history?.events ?? [];
    full = Number(events[0]?.eventId) > SIGNALS_PER_RUN;
    return events.flatMap(marksIn);
  }

  async function record(sends: Send[]): Promise<void> {
    const header = defaultPayloadConverter.toPayload(sends.map(({ key, fence }) => ({ key, fence })));
    const request = {
      ...{ namespace, workflowId, requestId: randomUUID(), identity: options.identity },
      ...{ workflowType: { name: 'witness' }, taskQueue: { name: workflowId }, signalName: 'sent' },
      workflowIdConflictPolicy: full ? TERMINATE_EXISTING : USE_EXISTING,
      header: { fields: { marks: header } },
      signalInput: { payloads: [await encode(temporal, sends)] },
      userMetadata: { summary: await encode(temporal, SUMMARY) },
    };
    full = false;
    await inTime(() => workflowService.signalWithStartWorkflowExecution(request));
  }

  return { latest: batched<void, Mark[]>(latest), record: batched(record) };
}

/** A signal's claims, and the means to read what else it says of them, which may take a payload key. */
interface Testimony {
  marks: Mark[];
  details(): Promise<unknown>;
}

/** Each run that Temporal still keeps, newest first, with its signals in order. */
export async function* testimonies(
  temporal: Client,
  taskQueue: string,
): AsyncGenerator<{ since: Date; signals: Testimony[] }> {
  const workflowId = witnessId(taskQueue);
  // The list can lag behind the newest run.
  const newest = await describe(temporal, workflowId);
  const runs = new Map(newest && [[newest.runId, newest.startTime]]);
  for await (const run of temporal.workflow.list({ query: "WorkflowType = 'witness'" }))
    if (run.workflowId === workflowId) runs.set(run.runId, run.startTime);

  const [codec] = temporal.options.loadedDataConverter.payloadCodecs;
  const detailsOf = async ({ workflowExecutionSignaledEventAttributes: signal }: HistoryEvent): Promise<unknown> => {
    const payloads = signal?.input?.payloads ?? [];
    const [payload] = (await codec?.decode(payloads)) ?? payloads;
    return payload && defaultPayloadConverter.fromPayload(payload);
  };
  for (const [runId, since] of [...runs].sort(([, a], [, b]) => b.getTime() - a.getTime())) {
    const { events } = await temporal.workflow.getHandle(workflowId, runId).fetchHistory();
    yield {
      since,
      signals: (events ?? []).map((event) => ({ marks: marksIn(event), details: () => detailsOf(event) })),
    };
  }
}
