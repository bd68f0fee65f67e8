// What the door answers with. Later releases add fields, and values to the sets that are called open.
import { z } from '@hono/zod-openapi';
import { formatDuration, parseDuration } from '../protocol/duration.js';
import { limits } from '../protocol/limits.js';
import { type OpenRequest, REQUEST_KINDS } from '../protocol/request.js';
import type { Effect, TaskStatus, Wait } from '../protocol/task.js';
import type { ListedEffect } from '../store/effect-list.js';
import type { TaskListing } from '../store/task-list.js';

/** So that a new field does not compile until the document has it. */
type EachFieldOf<Type> = Record<keyof Type, z.ZodType>;

/** PostgreSQL's text cannot hold a NUL. */
export const text = z
  .string()
  .min(1)
  .max(1000)
  .refine((value) => !value.includes('\0'), 'it holds a NUL');
export const tenant = text.optional().describe("With another than the token's, nothing is found.");

export const waitMs = z
  .string()
  .transform((given) => parseDuration(given) ?? Infinity)
  .refine((ms) => ms <= limits.waitMs, `expected a duration such as 30s, of ${formatDuration(limits.waitMs)} at most`)
  .optional();

const anyJson = z.unknown();
const nullableText = z.string().nullable();
const optionalText = z.string().optional();
const time = z.iso.datetime();
const oneOf = (values: string): z.ZodString => z.string().describe(`An open set: ${values}.`);

const money = z
  .object({ value: z.string().describe('A decimal, such as 1250.00.'), currency: z.string() })
  .openapi('Money');

export const problem = z
  .object({
    type: z.string(),
    title: z.string(),
    status: z.int(),
    detail: z.string(),
    code: oneOf('invalid_input, refused, not_found, conflict, rate_limited, unavailable, internal'),
  })
  .openapi('Problem');

const taskState = oneOf('running, waiting, completed, failed, cancelled');
const keyed = { businessKey: nullableText, businessKeys: z.array(z.string()).optional() };
const payee = { payee: nullableText, payeeId: optionalText, account: optionalText };
const call = { key: z.string(), tool: z.string(), ...keyed, amount: money.nullable() };
const settlement = oneOf('pending, settled, returned').nullable();

const effect = z
  .object({
    ...call,
    status: oneOf('applied, replayed, proposed, in_flight, unknown, released, or why it was not applied'),
    settlement: settlement.optional(),
  } satisfies EachFieldOf<Effect>)
  .openapi('Effect');

const wait = z
  .object({
    what: oneOf("a request's kind, held, settlement, worker, lost, retry, or the reason for a timer"),
    label: z.string(),
    since: time,
    requestId: optionalText,
    nextAttempt: time.optional(),
    lastError: optionalText,
    hold: oneOf('frozen, not_before, limit, breaker').optional(),
    detail: optionalText,
    until: time.optional(),
    approvedAs: optionalText,
  } satisfies EachFieldOf<Wait>)
  .openapi('Wait');

export const taskStatus = z
  .object({
    taskId: z.string().describe('The tenant, a slash, and the ID.'),
    status: taskState,
    effects: z.array(effect).describe('What happened. `completed` alone does not mean paid.'),
    usage: z.object({
      steps: z.number(),
      tokens: z.number(),
      inputTokens: z.number().optional(),
      outputTokens: z.number().optional(),
      cachedTokens: z.number().optional(),
      workingMs: z.number(),
    }),
    output: anyJson.optional(),
    error: z.object({ code: z.string(), message: z.string() }).optional(),
    waitingFor: z.array(wait).optional(),
    incomplete: optionalText.describe('Why `effects` may leave some out.'),
  } satisfies EachFieldOf<TaskStatus>)
  .openapi('TaskStatus');

export const taskListing = z
  .object({
    taskId: z.string(),
    tenant: nullableText,
    agent: nullableText,
    batch: nullableText,
    status: taskState,
    startedAt: time,
    lost: z.boolean().optional(),
  } satisfies EachFieldOf<TaskListing>)
  .openapi('TaskListing');

export const openRequest = z
  .object({
    id: z.string(),
    kind: oneOf(REQUEST_KINDS.join(', ')),
    deployment: z.string(),
    taskId: z.string(),
    tenant: z.string(),
    requester: z.string(),
    detail: z.string(),
    tool: nullableText,
    definition: nullableText,
    args: anyJson,
    preview: anyJson,
    ...keyed,
    amount: money.nullable(),
    ...payee,
    newPayee: z.literal(true).optional(),
    policy: z.record(z.string(), z.array(z.object({ role: z.string(), quorum: z.int() }))),
    openedAt: time,
    deadline: time.nullable(),
    notBefore: time.nullable(),
    fence: z.int().nullable(),
    warnings: z.array(z.string()).optional(),
    dueAt: time.optional(),
    editable: z.array(z.string()).optional(),
    editors: z.array(z.string()).optional(),
    answer: anyJson.optional(),
    askedBy: optionalText,
    undo: z.object({ of: z.string(), askedBy: nullableText }).optional(),
    batch: nullableText,
    signatures: z.array(z.object({ subject: z.string(), name: z.string(), verdict: z.string() })),
    trail: z.array(z.string()).optional(),
  } satisfies EachFieldOf<OpenRequest>)
  .openapi('Request', {
    description: 'A decision signs every field as it came, unknown ones too, except `batch`, `signatures` and `trail`.',
    additionalProperties: true,
  });

export const receipt = z
  .object({
    counted: z.boolean().nullable().describe('Null if it is not known yet. The decision can still count.'),
    closed: z.boolean().describe('Whether the request is decided, by this signature or before it.'),
    message: z.string(),
  })
  .openapi('Receipt');

export const ledgerEntry = z
  .object({
    ...call,
    taskId: z.string(),
    tenant: z.string(),
    status: oneOf('in_flight, unknown, applied, not_applied, released'),
    ...payee,
    contradicted: z.boolean(),
    lastError: nullableText,
    firstSentAt: z.date(),
    sentAt: z.date(),
    reference: z.string(),
    settlement,
    settlementAt: z.date().nullable(),
    releasedAt: z.date().nullable(),
    undoes: nullableText,
  } satisfies EachFieldOf<ListedEffect>)
  .openapi('LedgerEntry');

export const freeze = z
  .object({
    id: z.string(),
    tenant: nullableText,
    tool: nullableText,
    reason: z.string(),
    setBy: z.string(),
    setAt: z.date(),
    inFlight: z
      .array(z.object({ key: z.string(), taskId: z.string(), label: z.string() }))
      .describe('These may still go out.'),
  })
  .openapi('Freeze');
