// Reads the witness's records. Anyone who reaches Temporal can write one, so each is held to what the ledger can store.
import { z } from 'zod';
import { belongsTo } from '../protocol/ids.js';
import { byteLength } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { type Money, toMoney } from '../protocol/money.js';
import { normalKey } from '../protocol/names.js';
import type { Stop } from '../protocol/task.js';
import type { Mark, Send, StopDetails } from '../protocol/witness.js';

const storable = z.string().refine((value) => !value.includes('\0') && value.isWellFormed());
/** Short enough for an index. */
const text = storable.refine((value) => byteLength(value) <= 1000);
const time = z.iso.datetime({ offset: true }).startsWith('2');
const span = z.number().min(0).max(1e15);
const money = z.custom<Money>((value) => {
  try {
    return toMoney(value as Money) !== undefined;
  } catch {
    return false;
  }
});

const queued = z
  .object({ taskId: text, tenant: text, agent: text, fingerprint: text })
  .refine(({ taskId, tenant }) => tenant.isWellFormed() && belongsTo(taskId, tenant));

const task = queued
  .safeExtend({ subject: text, undoes: text.nullable(), parent: text.nullish() })
  .refine(({ parent, tenant }) => !parent || (tenant.isWellFormed() && belongsTo(parent, tenant)));

const call = z.object({
  key: z.string().regex(/^[\da-f]{64}$/),
  step: z.int32().min(1),
  tool: text,
  label: storable,
  argsHash: text,
  businessKey: text.nullable(),
  businessKeys: z
    .array(text)
    .max(limits.businessKeys)
    .refine((keys) => new Set(keys.map(normalKey)).size === keys.length)
    .nullish(),
  amount: money.nullable(),
  payee: text.nullable(),
  payeeId: text.nullish(),
  account: text.nullish(),
});

const watched = z.object({
  settlement: z.object({ expectWithinMs: span, watchForMs: span, wait: z.boolean() }),
  definition: text.nullable(),
  proposed: z.json(),
  args: z.record(z.string(), z.json()),
  preview: z.json(),
  input: z.json(),
  scopes: z.array(z.string()),
  scheduledAt: time.nullable(),
});

const send = task.and(
  call.extend({ sentAt: time, quietAt: time, mandateId: text.nullish(), watched: watched.nullish().catch(null) }),
);

const stop = z.object({
  code: text.transform((code) => code as Stop['code']),
  message: storable,
  by: text.optional(),
});

const stopDetails = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('freeze'),
    id: z.string().regex(/^freeze-[\da-f]{8}$/),
    tenant: text.nullable(),
    tool: text.nullable(),
    reason: storable,
    setBy: text,
  }),
  z.object({ kind: z.literal('loss') }),
  z.object({ kind: z.literal('unjudged') }),
  z.object({ kind: z.literal('revocation'), tenant: text, subject: text, by: text.nullable(), at: time }),
  z.object({ kind: z.literal('task'), task, stop }),
  z.object({ kind: z.literal('submission'), task: queued, stop }),
  z.object({
    kind: z.literal('mandate'),
    id: text,
    ending: z.object({
      cause: z.enum(['expired', 'ended', 'signers', 'definition', 'restore']),
      reason: storable,
      by: text.optional(),
    }),
  }),
  z.object({ kind: z.literal('schedule'), id: text, grantId: text, deleted: z.boolean() }),
  z.object({
    kind: z.literal('rejection'),
    of: z.enum(['approval', 'release', 'mandate']),
    task,
    call,
    requestId: text,
    name: text,
    reason: z.string().nullable(),
    at: time,
  }),
]);

/** `said` is all that the mark's signal held. */
const recordOf = ({ key }: Mark, said: unknown): unknown =>
  [said].flat().find((each) => (each as Mark | null)?.key === key);

/** Undefined if the record makes no sense. */
export function sendIn(mark: Mark, said: unknown): Send | undefined {
  const { data } = send.safeParse(recordOf(mark, said));
  return data && { ...data, fence: mark.fence };
}

export function stopIn(mark: Mark, said: unknown): StopDetails | undefined {
  return z.object({ details: stopDetails }).safeParse(recordOf(mark, said)).data?.details;
}
