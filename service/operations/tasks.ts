import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { StoredReply } from '../../models/transcript.js';
import { checkLabel } from '../../protocol/ids.js';
import { fromMinor, type Money, toMinor } from '../../protocol/money.js';
import * as shapes from '../../protocol/shapes.js';
import { CANCELLED, NO_USAGE, notDone } from '../../protocol/task.js';
import { workOf } from '../../protocol/work.js';
import { isServed } from '../../store/configs.js';
import { cancel, revoke } from '../../store/ending.js';
import { type MutatingCall, stepsOfTask } from '../../store/status.js';
import { taskRows } from '../../store/task-list.js';
import { Denied, mayRead, reaches } from '../caller.js';
import {
  flag,
  invalid,
  moment,
  operation,
  PAGING,
  pageOf,
  readPage,
  tellTemporal,
  tenant,
  text,
  waitMs,
} from '../operation.js';
import { findFor, readStatus, readStatuses } from '../status.js';
import { submit } from '../submit.js';

const labels = {
  id: z
    .string()
    .optional()
    .describe('Unique within the tenant. Sending it again gives the first task. A direct call needs one.'),
  batch: z.string().optional(),
};
export const agentTask = z.strictObject({
  agent: z.string(),
  goal: z.string(),
  input: z.unknown().optional(),
  files: z.array(shapes.file).optional().describe('As `POST /v1/files` gave them, or others that the caller may read.'),
  ...labels,
});
export const directCall = z.strictObject({
  tool: z.string(),
  args: z.unknown().optional().meta({ type: 'object', additionalProperties: true }),
  ...labels,
});

export const aboutTask = { id: text.describe("The task's ID without its tenant, percent-encoded."), tenant };

export const taskListing = z.object({
  taskId: z.string(),
  tenant: z.string(),
  agent: z.string(),
  batch: z.string().nullable(),
  status: shapes.taskState,
  startedAt: moment,
  lost: z.boolean().optional(),
  notDone: z.boolean().optional().describe('It has completed, and left a mutating call or a child not done.'),
  amount: shapes.money
    .nullable()
    .describe('What it has paid or may yet pay, or else last asked to. Null in several currencies.'),
  payee: z.string().nullable().describe('Null if it has several.'),
  ...shapes.taskStatus.pick({ waitingFor: true, error: true, incomplete: true, parent: true, children: true }).shape,
  effects: z.array(shapes.effect).optional().describe('Only if asked for.'),
});

function moneyIn(calls: MutatingCall[]): { amount: Money | null; payee: string | null } {
  const paying = calls.filter((call): call is MutatingCall & { amount: Money } => call.amount !== null);
  const live = paying.filter(({ status, replays }) => !replays && (status === null || status === 'ok'));
  const counted = live.length > 0 ? live : paying.slice(-1);
  const [currency, other] = new Set(counted.map(({ amount }) => amount.currency));
  const payees = [...new Set(counted.map(({ payee }) => payee))];
  const total = counted.reduce((sum, { amount }) => sum + toMinor(amount), 0n);
  return {
    amount: currency && !other ? fromMinor(total, currency) : null,
    payee: (payees.length === 1 && payees[0]) || null,
  };
}

const UNREADABLE = 'The token may not read this task.';

export const TASK_OPERATIONS = {
  startTask: operation({
    summary: "Start an agent's task or a direct call, and wait until it is admitted",
    route: 'POST /v1/tasks',
    who: 'callers',
    needsTemporal: true,
    input: z.union([agentTask, directCall]),
    output: shapes.taskStatus,
    run(context, caller, asked) {
      const { id = randomUUID() } = asked;
      if (id === '.' || id === '..') throw invalid(`No URL could name a task with the ID "${id}".`);
      return submit(context, caller, id, workOf(asked));
    },
  }),

  listTasks: operation({
    summary: 'List tasks, newest first',
    route: 'GET /v1/tasks',
    who: 'callers',
    input: z.strictObject({
      agent: text.optional(),
      batch: text.optional(),
      parent: text.optional().describe('The children of this task, by its whole ID.'),
      status: z.enum(['running', 'waiting', 'completed', 'failed', 'cancelled']).optional(),
      ended: flag.optional(),
      skipAsking: flag
        .optional()
        .describe('Leave out each task that waits for an approval, and has sent or ended no mutating call.'),
      effects: flag.optional().describe('Give each task with its effects.'),
      ...PAGING,
    }),
    output: pageOf(taskListing),
    async run(context, caller, query) {
      const { sql } = context.database;
      const served = await isServed(sql, context.link.settings.taskQueue);
      const page = await readPage(caller, query, (scope, slice) =>
        taskRows(sql, { ...query, ...scope }, served, slice),
      );
      const statuses = await readStatuses(context, page.items, served);
      const items = page.items.flatMap(({ tenant: owner, agent, batch, createdAt }, index) =>
        statuses.slice(index, index + 1).map(({ status: { usage, effects, ...status }, calls }) => ({
          ...status,
          tenant: owner,
          agent,
          batch,
          startedAt: createdAt,
          ...moneyIn(calls),
          ...(status.waitingFor?.some(({ what }) => what === 'lost') && { lost: true }),
          ...(status.status === 'completed' &&
            (notDone(effects).length > 0 || Boolean(status.children?.notDone)) && { notDone: true }),
          ...(query.effects && { effects }),
        })),
      );
      return { ...page, items };
    },
  }),

  getTask: operation({
    summary: 'Say what a task did and what it waits for',
    route: 'GET /v1/tasks/{id}',
    who: 'callers',
    input: z.strictObject({
      ...aboutTask,
      wait: waitMs.describe('Answer when the task has ended, or after this long, such as `30s`.'),
    }),
    output: shapes.taskStatus,
    find: findFor,
    async run(context, caller, input, { id, row }) {
      const { wait } = input;
      if (!wait || row.state !== 'running') return readStatus(context, row);
      await caller.waiting(() => context.endings.until(id, wait, caller.left));
      return readStatus(context, (await findFor(context, caller, input)).row);
    },
  }),

  getSteps: operation({
    summary: "List a task's turns, each with its calls and their results",
    route: 'GET /v1/tasks/{id}/steps',
    who: 'callers',
    input: z.strictObject(aboutTask),
    output: z.object({
      steps: z.array(
        z.object({
          step: z.int(),
          at: moment,
          offered: z.array(z.string()),
          said: z.string(),
          note: z.string().nullable().describe("What the model was told after this step's results."),
          calls: z.array(
            z.object({
              key: z.string(),
              tool: z.string(),
              proposed: shapes.anyJson,
              args: shapes.anyJson,
              status: z.string().nullable(),
              result: shapes.anyJson,
            }),
          ),
        }),
      ),
    }),
    find: findFor,
    async run({ database }, _caller, _input, { id }) {
      const textOf = (reply: StoredReply | null): string =>
        (reply?.parts ?? []).map((part) => (part.type === 'text' ? part.text : '')).join('');
      const steps = await stepsOfTask(database.sql, id);
      return { steps: steps.map(({ content, ...step }) => ({ ...step, said: textOf(content as StoredReply | null) })) };
    },
  }),

  cancelTask: operation({
    summary: 'Have a task start nothing new. A send that has begun still ends',
    route: 'POST /v1/tasks/{id}/cancel',
    stops: true,
    inQuery: ['tenant'],
    who: 'owners',
    input: z.strictObject(aboutTask),
    output: shapes.taskStatus,
    find: findFor,
    async run(context, caller, input, { id, owner }) {
      await cancel(context.database, id, { ...CANCELLED, by: caller.subject });
      await tellTemporal(context, ({ cancelWorkflow }, temporal) => cancelWorkflow(temporal, id));
      const { row } = await findFor(context, caller, input);
      if (mayRead(caller, owner)) return readStatus(context, row);
      return { taskId: id, status: row.state, effects: [], usage: NO_USAGE, incomplete: UNREADABLE };
    },
  }),

  revoke: operation({
    summary: "Stop a subject's tasks and schedules, and refuse the tokens that they have been given so far",
    route: 'POST /v1/revocations',
    stops: true,
    who: 'operators',
    once: true,
    input: z.strictObject({ subject: z.string(), tenant: text.optional().describe("It must be the token's.") }),
    output: z.object({
      tenant: z.string(),
      subject: z.string(),
      stopped: z
        .array(z.string())
        .nullable()
        .describe('The tasks that could still have acted. Null if the token may not read them.'),
    }),
    async run({ database }, caller, { subject, tenant: named = caller.tenant }) {
      if (!reaches(caller, named))
        throw new Denied('insufficient_scope', 'Nothing was revoked: a token reaches only its own tenant.');
      checkLabel('subject', subject);
      checkLabel('tenant', named);
      const stopped = await revoke(database, named, subject, caller.subject);
      return { tenant: named, subject, stopped: mayRead(caller, subject) ? stopped : null };
    },
  }),
};
