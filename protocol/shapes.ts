// The shapes that programs outside the project read. Their types and the OpenAPI document both come from here.
// Later releases add fields, and values to the sets that are called open. Workflows import only the types.
import { z } from 'zod';
import type { Json, JsonObject } from './json.js';
import {
  type DelayStatus,
  type Hold,
  type LedgerState,
  REQUEST_KINDS,
  type RequestKind,
  type ResultStatus,
  type Settlement,
  type TaskErrorCode,
  type TaskState,
  type Verdict,
} from './statuses.js';

/** Text to a reader of the document, who must expect new values, and today's values to the compiler. */
export const oneOf = <Value extends string>(values: string): z.ZodType<Value, Value> =>
  z.string().describe(`An open set: ${values}.`) as unknown as z.ZodType<Value, Value>;

export const anyJson: z.ZodType<Json, Json> = z.custom<Json>();
const text = z.string();
const time = z.iso.datetime();

export const money = z.object({ value: text.describe('A decimal, such as 1250.00.'), currency: text });

export const file = z.object({
  name: text,
  type: text.describe('A media type, such as application/pdf.'),
  sha256: text.regex(/^[0-9a-f]{64}$/, 'expected a SHA-256 in lower-case hex'),
});

export const keyed = z.object({
  businessKey: text.nullable().describe('The first, where there are several.'),
  businessKeys: z.array(text).optional().describe('Absent unless there are several.'),
});

export const payee = z.object({
  payee: text.nullable().describe('The name.'),
  payeeId: text.optional(),
  account: text.optional(),
});

export const taskState = oneOf<TaskState>('running, waiting, completed, failed, cancelled');
export const settlement = oneOf<Settlement>('pending, settled, returned');

export const effect = keyed.extend({
  key: text,
  tool: text,
  amount: money.nullable(),
  status: oneOf<LedgerState | 'proposed' | 'replayed' | Exclude<ResultStatus, 'ok' | 'empty'>>(
    'applied, replayed, proposed, in_flight, unknown, released, or why it was not applied',
  ),
  approved: z
    .literal(true)
    .optional()
    .describe('Set on a proposed call that has its signatures, and waits to be sent.'),
  settlement: settlement
    .nullable()
    .optional()
    .describe('Null for a tool with no `settlement`, and until it is applied.'),
  mandate: text.optional().describe('The mandate under which it was sent, with no signature of its own.'),
});

export const wait = z.object({
  what: oneOf<RequestKind | DelayStatus | 'held' | 'settlement' | 'children' | 'worker' | 'lost' | 'retry'>(
    "a request's kind, held, settlement, children, worker, lost, retry, or the reason for a timer",
  ),
  label: text.describe('The call or step that waits.'),
  since: time,
  requestId: text.optional(),
  nextAttempt: time.optional(),
  lastError: text.optional(),
  hold: oneOf<Hold>('frozen, not_before, limit, breaker').optional(),
  detail: text.optional().describe('Why it is held and what ends that, or what is amiss with its request.'),
  until: time.optional().describe('When a hold ends, if that is known.'),
  approvedAs: text.optional().describe('The approval that it waits under, which can still be rejected.'),
});

export const usage = z.object({
  steps: z.number(),
  tokens: z.number(),
  inputTokens: z.number().optional().describe('Absent, like the next two, until the model has answered.'),
  outputTokens: z.number().optional(),
  cachedTokens: z.number().optional().describe('The part of `inputTokens` that the provider read from its cache.'),
  workingMs: z.number().describe('Time in the model and in tools. Waiting for people and polling do not count.'),
});

export const taskError = z.object({
  code: oneOf<TaskErrorCode>(
    "refused, aborted, revoked, terminated, and others. A task of one call has its result's status",
  ),
  message: text,
});

const taskCounts = z.object({
  tasks: z.int().describe('The sum of the other counts.'),
  queued: z.int().describe('No worker has admitted or started these yet.'),
  preparing: z.int(),
  asking: z.int().describe('A request is open.'),
  waiting: z.int().describe('Signed, held, being sent, or waiting for a bank.'),
  completed: z.int(),
  failed: z.int(),
  cancelled: z.int(),
  refused: z.int().describe('A worker did not admit these.'),
});

export const childCounts = taskCounts.extend({
  tasks: z.int().describe('The sum of the other counts, but for `notDone`.'),
  notDone: z.int().describe('Those that failed, were cancelled or refused, or completed with a call not done.'),
});

export const taskStatus = z.object({
  taskId: text.describe('The tenant, a slash, and the ID.'),
  status: taskState,
  effects: z.array(effect).describe('What happened. `completed` alone does not mean paid.'),
  usage,
  output: anyJson.optional(),
  error: taskError.optional(),
  waitingFor: z.array(wait).optional(),
  parent: text.optional().describe('The task that delegated it.'),
  children: childCounts.optional().describe('How its children stand. Their effects are not among its own.'),
  incomplete: text
    .optional()
    .describe('Why `effects` leaves some out. An empty list then does not mean that there are none.'),
});

export const rule = z.object({ role: text, quorum: z.int() });

export const bounds = z.object({
  tool: text,
  requesters: z.array(text).describe('The subjects whose tasks may pay under it. None of them can sign it.'),
  accounts: z.array(text),
  currency: text,
  each: text.describe('The most for one payment, as a decimal.'),
  limits: z.array(z.object({ max: text, per: text })).describe('The most in each rolling window.'),
  until: time,
});

export const mandateEnding = z.object({
  cause: oneOf<'expired' | 'ended' | 'signers' | 'definition' | 'restore'>(
    'expired, ended, signers, definition, restore',
  ),
  reason: text,
  by: text.optional().describe('Who ended it.'),
});

const asker = {
  askedBy: text.nullable(),
  unverified: z.literal(true).optional().describe('No token was checked, so the name is in their own words.'),
};

/** Each optional field is absent unless it has something to say, so that other requests keep their digests. */
export const requestBody = z.object({
  id: text,
  kind: oneOf<RequestKind>(REQUEST_KINDS.join(', ')),
  deployment: text,
  taskId: text,
  tenant: text,
  requester: text,
  detail: text.describe('Why a person is asked.'),
  tool: text.nullable(),
  definition: text.nullable().describe("A hash of the tool's name, effect and input schema."),
  args: anyJson,
  preview: anyJson,
  ...keyed.shape,
  amount: money.nullable(),
  ...payee.shape,
  policy: z
    .partialRecord(oneOf<Verdict>('the verdicts'), z.array(rule))
    .describe('The verdicts that this request takes, and who must sign each.'),
  openedAt: time,
  deadline: time.nullable(),
  notBefore: time
    .nullable()
    .describe('Until then a lost attempt may still land, so not_applied and retry do not count.'),
  fence: z.int().nullable().describe('The attempt that the request is about.'),
  warnings: z.array(text).optional().describe('What a signer must weigh first. A batch never signs such a request.'),
  files: z.array(file).optional().describe('Those that its task had when it opened.'),
  parent: text.optional().describe('The task that delegated its task.'),
  newPayee: z.literal(true).optional().describe('The ledger has no account on record for this payee.'),
  dueAt: time.optional().describe('The call is not sent before then.'),
  editable: z.array(text).optional().describe('The arguments that an edit may set.'),
  editors: z.array(text).optional().describe('Those who have edited the call, and so cannot sign it.'),
  answer: z.custom<JsonObject>().optional().describe('The JSON Schema that the answer to a question must fit.'),
  mandate: bounds
    .extend({ most: money })
    .optional()
    .describe('The bounds to grant, and the most that they can ever pay.'),
  askedBy: text.optional().describe('Who asked for a release.'),
  unverified: asker.unverified,
  undo: z
    .object({ of: text, ...asker })
    .optional()
    .describe('The effect that the call undoes, and whoever asked for that, who cannot sign it.'),
});

export const signature = z.object({ subject: text, name: text, verdict: oneOf<Verdict>('the verdicts') });

export const openRequest = requestBody
  .extend({
    batch: text.nullable(),
    signatures: z.array(signature).describe('The signatures that count so far.'),
    trail: z.array(text).optional().describe('How the task got here. In a list, only what is amiss with the request.'),
  })
  .meta({ additionalProperties: true })
  .describe('A decision signs every field as it came, unknown ones too, except `batch`, `signatures` and `trail`.');

export const receipt = z.object({
  counted: z.boolean().nullable().describe('Null if it is not known yet. The decision can still count.'),
  closed: z.boolean().describe('Whether the request is decided, by this signature or before it.'),
  message: text,
});

export const listEntry = z.object({
  request: text.describe('Its whole ID.'),
  digest: text,
  verdict: oneOf<Verdict>('the verdicts'),
  amount: money.nullable().describe("The request's."),
});

export const listOutcome = z.object({
  id: text,
  judging: z.boolean().describe('Some entries are not judged yet, and a worker is there to do so. Ask again.'),
  receipts: z
    .array(receipt.extend({ places: z.array(z.int()).describe('The entries that got it, counted from 0.') }))
    .describe('Each receipt once.'),
});

export const batchTally = z.object({
  batch: text,
  counts: taskCounts.describe('Of tasks.'),
  totals: z
    .array(
      z.object({
        currency: text,
        asking: text.describe('Waits for a signature or an answer.'),
        waiting: text.describe('Needs nobody, and is not sent yet.'),
        inDoubt: text.describe('Is being sent, or nobody knows how its send ended.'),
        paid: text,
        paidBefore: text.describe('Was not sent, because an earlier call had paid it.'),
        notDone: text.describe('Was rejected, refused, declined or cancelled, or came back.'),
      }),
    )
    .describe('Decimals, of the calls whose amounts are known.'),
});

const lineNumber = z.int().describe('Its place among the calls, from 1.');

export const runReport = z.object({
  batch: text,
  tasks: z.array(z.object({ line: lineNumber, taskId: text, status: taskState })),
  refused: z.array(z.object({ line: lineNumber, code: text, message: text })),
  unpaid: z.array(text).describe('The tasks that had ended with no effect applied, and are not started anew.'),
  lost: z.array(text).describe('The tasks whose workflows Temporal had lost, and that are started again.'),
});
