import { z } from '@hono/zod-openapi';
import { awaitReceipt, signalDecision, tooLate, UNJUDGED } from '../../client/temporal/decide.js';
import { isForRole, isLive, notOpen, readInbox, readRequest } from '../../engine/queries/requests.js';
import { belongsTo } from '../../protocol/ids.js';
import { limits } from '../../protocol/limits.js';
import { REQUEST_KINDS } from '../../protocol/request.js';
import { countedDecisions } from '../../store/decisions.js';
import { findRequest, type Request } from '../../store/requests.js';
import { findTask, type Task } from '../../store/tasks.js';
import { type Caller, covers, isOwnTenant } from '../caller.js';
import type { Context } from '../context.js';
import { PAGING, pageOf, readPage } from '../pages.js';
import { Problem, problemOf } from '../problem.js';
import { route } from '../route.js';
import * as schemas from '../schemas.js';

const { text, tenant } = schemas;

type Receipt = z.input<typeof schemas.receipt>;

const refused = (message: string, closed = false): Receipt => ({ counted: false, closed, message });

/** Undefined also if the caller may not see it. */
async function findFor(
  { database: { sql } }: Context,
  caller: Caller,
  id: string,
): Promise<{ task: Task; request: Request } | undefined> {
  const taskId = id.replace(/#\d+$/, '');
  const task = belongsTo(taskId, caller.tenant) ? await findTask(sql, taskId) : undefined;
  const request = task && covers(caller.requestsOf, task.subject) && (await findRequest(sql, taskId, id));
  return request ? { task, request } : undefined;
}

const list = route({
  method: 'get',
  path: '/v1/requests',
  operationId: 'listRequests',
  summary: 'List the requests that wait for a signature, oldest first',
  request: {
    query: z.strictObject({
      batch: text.optional(),
      kind: z.enum(REQUEST_KINDS).optional(),
      role: text
        .optional()
        .describe('Those that this role can sign. A page may then be short, or empty, before the last.'),
      ...PAGING,
    }),
  },
  answer: pageOf(schemas.openRequest),
  async serve({ database, approvers }, { caller, query }) {
    const filter = { ...query, tenant: caller.tenant, subject: caller.requestsOf };
    const { items, next } = await readPage(caller, query, (slice) => readInbox(database.sql, approvers, filter, slice));
    return { items: items.filter((request) => isForRole(request, query.role)), next };
  },
});

const read = route({
  method: 'get',
  path: '/v1/requests/{id}',
  operationId: 'getRequest',
  summary: 'Read an open request, or an approved one that can still be rejected',
  request: {
    params: z.object({ id: text.describe("The request's ID, with or without its tenant, percent-encoded.") }),
    query: z.strictObject({ tenant }),
  },
  answer: schemas.openRequest,
  async serve(context, { caller, params, query }) {
    const { database, approvers } = context;
    const id = `${encodeURIComponent(query.tenant ?? caller.tenant)}/${params.id}`;
    const found =
      isOwnTenant(caller, query.tenant) &&
      ((await findFor(context, caller, id)) ?? (await findFor(context, caller, params.id)));
    if (!found || !(await isLive(database.sql, found.request))) throw new Problem(404, 'not_found', notOpen(id));
    return readRequest(database.sql, approvers, found.task, found.request);
  },
});

/** Only to find its workflow. A worker verifies the signature. */
function requestIn(jws: string): string | undefined {
  try {
    return text.parse(JSON.parse(Buffer.from(jws.split('.')[1] ?? '', 'base64url').toString()).request);
  } catch {
    return undefined;
  }
}

/** Resolves once the decision is sent, with the means to wait for its receipt. */
async function send(context: Context, caller: Caller, jws: string): Promise<() => Promise<Receipt> | Receipt> {
  const { link, database } = context;
  const id = requestIn(jws);
  if (!id) return () => refused('This is not a signed decision.');
  const { request } = (await findFor(context, caller, id)) ?? {};
  if (!request) return () => tooLate(id);
  // Its workflow would answer with the first receipt or with a new one, by chance.
  if ((await countedDecisions(database.sql, id)).some((counted) => counted.jws === jws)) {
    return () => refused('This decision was already used. It counted when it first came.', request.outcome !== null);
  }
  const workflow = await signalDecision(link, id, jws);
  if (workflow)
    return async () => (await awaitReceipt(link, workflow, jws)) ?? { counted: null, closed: false, message: UNJUDGED };
  const open = (await findRequest(database.sql, request.body.taskId, id))?.outcome === null;
  return () =>
    open ? refused('No workflow waits for this request now. See `countersign status`, and sign again.') : tooLate(id);
}

const decide = route({
  method: 'post',
  path: '/v1/decisions',
  operationId: 'sendDecisions',
  summary: 'Send signed decisions, and hear of each whether it counted',
  request: {
    body: z.strictObject({
      decisions: z
        .array(z.string().max(limits.decisionBytes).describe('A compact JWS.'))
        .min(1)
        .max(limits.decisionsPerPost),
    }),
  },
  answer: z.object({ receipts: z.array(schemas.receipt).describe('One for each decision, in order.') }),
  async serve(context, { caller, body: { decisions } }) {
    context.quota.spend(caller.key, decisions.length - 1);
    const receipts: (Receipt | Promise<Receipt>)[] = [];
    // An error on the way must not hide what became of the others.
    const unconfirmed = (error: unknown): Receipt => ({
      counted: null,
      closed: false,
      message: problemOf(error, context.log).message,
    });
    try {
      for (const jws of decisions)
        receipts.push(Promise.resolve((await send(context, caller, jws))()).catch(unconfirmed));
    } catch (error) {
      if (receipts.length === 0) throw error;
      const rest = decisions.slice(receipts.length + 1);
      receipts.push(
        unconfirmed(error),
        ...rest.map(() => refused('It was not sent, because one before it could not be.')),
      );
    }
    return { receipts: await Promise.all(receipts) };
  },
});

export const REQUEST_ROUTES = [list, read, decide];
