// One signal to the witness. The header names the marks in the clear, so that the check before a claim needs no key.
// The payload holds the records, sealed to the deployment's key.
import { type Client, defaultPayloadConverter, type Payload } from '@temporalio/client';
import { z } from 'zod';
import { type DeploymentKey, parsePublicKey } from '../auth/deployment-keys.js';
import { seal, unseal } from '../auth/envelope.js';
import type { Mark, WitnessRecord } from '../protocol/witness.js';

type History = Awaited<ReturnType<Client['workflowService']['getWorkflowExecutionHistory']>>['history'];
type HistoryEvent = NonNullable<NonNullable<History>['events']>[number];
export type Signal = NonNullable<HistoryEvent['workflowExecutionSignaledEventAttributes']>;

export const witnessId = (name: string): string => `witness:${name}`;

// Anyone who reaches Temporal can signal. What is no mark is passed over, and a forged one can only stop money.
const marks = z.array(
  z.object({
    key: z.string().regex(/^[\da-f]{64}$/),
    fence: z.int().min(1).max(1_000_000),
    isStop: z.literal(true).optional(),
  }),
);
const sealedRecords = z.object({ to: z.string().regex(/^cspk_[\w.-]{87}$/), sealed: z.string() });

function jsonIn(payload: Payload | undefined): unknown {
  try {
    return JSON.parse(Buffer.from(payload?.data ?? []).toString());
  } catch {
    return undefined;
  }
}

export const signalsIn = (history: History): Signal[] =>
  (history?.events ?? []).flatMap((event) => event.workflowExecutionSignaledEventAttributes ?? []);

export const marksIn = ({ header }: Signal): Mark[] => marks.safeParse(jsonIn(header?.fields?.marks)).data ?? [];

/** The first signal of a run names the run before it. */
export const previousRunIn = (signal: Signal | undefined): string | undefined =>
  z.guid().safeParse(jsonIn(signal?.header?.fields?.previous)).data;

export async function sealedSignal(
  records: WitnessRecord[],
  to: string,
): Promise<{ marks: Payload; payload: Payload }> {
  return {
    marks: defaultPayloadConverter.toPayload(records.map(({ key, fence, isStop }) => ({ key, fence, isStop }))),
    payload: defaultPayloadConverter.toPayload({ to, sealed: await seal(records, parsePublicKey(to)) }),
  };
}

/** `said` is untrusted, and undefined if the payload is garbled. `lacks` names the key that it would take to read it. */
interface Opened {
  said?: unknown;
  lacks?: string;
}

/** The records of format 2 are not sealed, and a payload key may have encrypted them. */
export async function openSignal({ options }: Client, { input }: Signal, keys: DeploymentKey[]): Promise<Opened> {
  const [payload] = input?.payloads ?? [];
  if (payload && Buffer.from(payload.metadata?.encoding ?? []).toString() === 'binary/encrypted') {
    const [codec] = options.loadedDataConverter.payloadCodecs;
    const decoded = await codec?.decode([payload]).catch(() => undefined);
    return decoded ? { said: jsonIn(decoded[0]) } : { lacks: 'a payload key, in COUNTERSIGN_PAYLOAD_KEYS' };
  }
  const said = jsonIn(payload);
  const { data } = sealedRecords.safeParse(said);
  if (!data) return { said };
  const key = keys.find(({ publicKey }) => publicKey === data.to);
  if (!key) return { lacks: `the secret of ${data.to}, in COUNTERSIGN_DEPLOYMENT_KEYS` };
  return { said: await unseal(data.sealed, [key]).catch(() => undefined) };
}
