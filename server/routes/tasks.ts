import { randomUUID } from 'node:crypto';
import { z } from '@hono/zod-openapi';
import { describe } from '../../activities/inspect.js';
import { workOf } from '../../client/start.js';
import { cancelTask } from '../../client/temporal/cancel.js';
import { startWork, takenId } from '../../client/temporal/start.js';
import { taskStatus } from '../../client/temporal/status.js';
import { statusFromRows, unknownTask } from '../../engine/queries/tasks.js';
import { taskIdOf } from '../../protocol/ids.js';
import type { Memo } from '../../protocol/messages.js';
import { hasEnded, type TaskStatus } from '../../protocol/task.js';
import { fingerprintOf, reusedId } from '../../protocol/work.js';
import { statusOf } from '../../store/status.js';
import { taskRows } from '../../store/task-list.js';
import { findTask, type Task } from '../../store/tasks.js';
import { type Caller, checkRevocation, covers, isOwnTenant, notOperator } from '../caller.js';
import type { Context } from '../context.js';
import { PAGING, pageOf, readPage } from '../pages.js';
import { Problem } from '../problem.js';
import { route } from '../route.js';
import * as schemas from '../schemas.js';

const { text, tenant } = schemas;

const labels = {
  id: z
    .string()
    .optional()
    .describe('Unique within the tenant. Sending it again gives the first task. A direct call needs one.'),
  batch: z.string().optional(),
};
const submission = z.union([
  z
    .strictObject({ agent: z.string(), goal: z.string(), input: z.unknown().optional(), ...labels })
    .openapi('AgentTask'),
  z
    .strictObject({
      tool: z.string(),
      args: z.unknown().optional().openapi({ type: 'object', additionalProperties: true }),
      ...labels,
    })
    .openapi('DirectCall'),
]);

const params = z.object({ id: text.describe("The task's ID without its tenant, percent-encoded.") });

/** The header's value is a quoted string, though most clients send it bare. */
function idOf(inBody: string | undefined, header: string | undefined): string | undefined {
  const inHeader = header?.replace(/^"(.*)"$/, (_, quoted: string) => quoted.replace(/\\(["\\])/g, '$1'));
  const id = inBody ?? inHeader;
  const refuse = (message: string): never => {
    throw new Problem(400, 'invalid_input', message);
  };
  // Clients encode other characters in different ways, so a retry might name another task.
  if (/[^ -~]/.test(inHeader ?? '')) refuse('Idempotency-Key takes only ASCII. Send this one as "id".');
  if ((inHeader ?? id) !== id) refuse('"id" and Idempotency-Key differ. Send one of them.');
  if (id === '.' || id === '..') refuse(`No URL could name a task with the ID "${id}".`);
  return id;
}

/** It may be this very caller's, so a new ID could pay twice. */
const unclaimedId = (taskId: string): Problem =>
  new Problem(
    409,
    'conflict',
    `The task ${taskId} was started through Temporal, and only a worker can say by whom. Keep the ID, and send it again once one runs.`,
  );

interface Found {
  taskId: string;
  /** Undefined until it is admitted. */
  task: Task | undefined;
  /** Undefined if nothing says whose it is, or if there is no such task. */
  owner: string | undefined;
}

async function find({ database, link, probes }: Context, taskId: string): Promise<Found> {
  const task = await findTask(database.sql, taskId);
  if (task) return { taskId, task, owner: task.subject };
  await probes.temporal();
  const memo: Memo | undefined = (await link.use((temporal) => describe(temporal, taskId)))?.memo;
  return { taskId, task, owner: memo?.subject };
}

async function statusFor({ database, link, probes }: Context, { taskId, task }: Found): Promise<TaskStatus> {
  const known = task && (await statusFromRows(database.sql, task));
  if (known) return known;
  await probes.temporal();
  return taskStatus(link, taskId);
}

/** A task that the caller may not see is answered exactly like one that does not exist. */
async function findFor(
  context: Context,
  caller: Caller,
  id: string,
  named: string | undefined,
  only: string | undefined,
): Promise<Found> {
  if (!isOwnTenant(caller, named)) throw unknownTask(`${encodeURIComponent(named ?? '')}/${id}`);
  const found = await find(context, taskIdOf(caller.tenant, id));
  if (covers(only, found.owner)) return found;
  throw unknownTask(found.taskId);
}

const start = route({
  method: 'post',
  path: '/v1/tasks',
  operationId: 'startTask',
  summary: "Start an agent's task or a direct call, and wait until it is admitted",
  request: {
    headers: z.object({ 'idempotency-key': z.string().optional().describe('Stands for `id`.') }),
    body: submission,
  },
  answer: schemas.taskStatus,
  async serve(context, { caller: { tenant, subject, token }, headers, body }) {
    const { sql } = context.database;
    const given = idOf(body.id, headers['idempotency-key']);
    const work = workOf({ ...body, id: given });
    const id = given ?? randomUUID();
    const taskId = taskIdOf(tenant, id);
    const first = await findTask(sql, taskId);
    if (first && first.subject !== subject) throw takenId(taskId);
    if (first && first.fingerprint !== fingerprintOf(work)) throw reusedId(taskId);
    if (first && first.state !== 'running') return statusOf(sql, first);

    const status = await startWork(context.link, { work, tenant, id, token, subject });
    // Someone with access to Temporal may have started it in the meantime, or before any worker ran.
    const { task, owner } = await find(context, taskId);
    if (owner === undefined) throw unclaimedId(taskId);
    if (owner !== subject) throw takenId(taskId);
    return task && task.state !== 'running' ? statusOf(sql, task) : status;
  },
});

const list = route({
  method: 'get',
  path: '/v1/tasks',
  operationId: 'listTasks',
  summary: 'List the tasks that were admitted, newest first',
  request: {
    query: z.strictObject({
      agent: text.optional(),
      batch: text.optional(),
      status: z.enum(['running', 'waiting', 'completed', 'failed', 'cancelled']).optional(),
      ended: z.enum(['true', 'false']).optional(),
      ...PAGING,
    }),
  },
  answer: pageOf(schemas.taskListing),
  serve({ database }, { caller, query }) {
    const ended = query.ended && query.ended === 'true';
    const filter = { ...query, ended, tenant: caller.tenant, subject: caller.tasksOf };
    return readPage(caller, query, (slice) => taskRows(database.sql, filter, slice));
  },
});

const read = route({
  method: 'get',
  path: '/v1/tasks/{id}',
  operationId: 'getTask',
  summary: 'Say what a task did and what it waits for',
  request: {
    params,
    query: z.strictObject({
      wait: schemas.waitMs.describe('Answer when the task has ended, or after this long, such as `30s`.'),
      tenant,
    }),
  },
  answer: schemas.taskStatus,
  async serve(context, { caller, params, query, left }) {
    const look = (): Promise<Found> => findFor(context, caller, params.id, query.tenant, caller.tasksOf);
    const found = await look();
    const { wait: waitMs = 0 } = query;
    if (!waitMs || found.task?.state !== 'running') {
      // A task with no row may have been refused, and then it never gets one.
      const status = await statusFor(context, found);
      if (!waitMs || hasEnded(status)) return status;
    }
    await context.quota.waiting(caller.key, () => context.endings.of(found.taskId, waitMs, left));
    await checkRevocation(context, caller);
    return statusFor(context, await look());
  },
});

const cancel = route({
  method: 'post',
  path: '/v1/tasks/{id}/cancel',
  operationId: 'cancelTask',
  summary: 'Have a task start nothing new. A send that has begun still ends',
  request: { params, query: z.strictObject({ tenant }) },
  answer: schemas.taskStatus,
  async serve(context, { caller, params, query }) {
    const { subject, operates, tasksOf } = caller;
    const { taskId, task, owner } = await findFor(
      context,
      caller,
      params.id,
      query.tenant,
      operates ? undefined : tasksOf,
    );
    if (!task && !owner && !operates) throw unknownTask(taskId);
    if (owner !== subject && !operates) throw notOperator("Cancelling another's task");
    return cancelTask(context.link, taskId, subject);
  },
});

export const TASK_ROUTES = [start, list, read, cancel];
