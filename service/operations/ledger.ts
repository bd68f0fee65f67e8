import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { CountersignError } from '../../protocol/errors.js';
import { belongsTo, KEY_START, taskIdOf } from '../../protocol/ids.js';
import { fromMinor, toMinor } from '../../protocol/money.js';
import * as shapes from '../../protocol/shapes.js';
import type { LedgerState } from '../../protocol/task.js';
import type { Sql } from '../../store/database.js';
import { effectRows, type ListedEffect, listEffects } from '../../store/effect-list.js';
import { hasStarted } from '../../store/sweeping.js';
import { findTask } from '../../store/tasks.js';
import { appliedEffects, findUndo } from '../../store/undos.js';
import { upcomingPayments } from '../../store/upcoming.js';
import { findWatch } from '../../store/watches.js';
import { type Asker, mayRead, reaches } from '../caller.js';
import {
  type Context,
  flag,
  instant,
  moment,
  operation,
  PAGING,
  pageOf,
  readPage,
  reason,
  scopeOf,
  tenant,
  text,
  waitMs,
} from '../operation.js';
import { findFor } from '../status.js';
import { aboutTask } from './tasks.js';

const POLL_MS = 100;
const UNDO_BEGINS_WITHIN_MS = 8000;

export const ledgerEntry = z.object({
  key: z.string(),
  taskId: z.string(),
  tenant: z.string(),
  tool: z.string(),
  ...shapes.keyed.shape,
  amount: shapes.money.nullable(),
  ...shapes.payee.shape,
  status: shapes.oneOf<LedgerState>('in_flight, unknown, applied, not_applied, released'),
  contradicted: z.boolean(),
  lastError: z.string().nullable(),
  firstSentAt: moment,
  sentAt: moment,
  reference: z.string(),
  settlement: shapes.settlement.nullable(),
  settlementAt: moment.nullable(),
  releasedAt: moment.nullable(),
  undoes: z.string().nullable(),
  mandate: z.string().nullable().describe('The mandate under which it was sent, with no signature of its own.'),
  people: z
    .object({
      requester: z.string(),
      batch: z.string().nullable(),
      signers: z.array(z.string()),
      requestedAt: moment,
      approvedAt: moment.nullable(),
    })
    .optional()
    .describe('Only in a report.'),
});

const key = z.string().regex(KEY_START).describe('Its key, its reference, or its first 12 digits.');

async function findEffect(
  { database: { sql } }: Context,
  caller: Asker,
  input: { key: string },
): Promise<ListedEffect & { owner: string }> {
  const start = input.key.toLowerCase();
  const [effect, other] = await listEffects(sql, { ...scopeOf(caller), key: start, limit: 2 });
  if (other)
    throw new CountersignError(
      'conflict',
      `Several keys start with ${start}. \`countersign effects --json\` has them whole.`,
    );
  const task = effect && (await findTask(sql, effect.taskId));
  if (effect && task) return { ...effect, owner: task.subject };
  throw new CountersignError('not_found', `The ledger has no effect ${start}. \`countersign effects\` lists them.`);
}

/** Reads again until `done` holds, the time is up or the caller has left. */
function pollFor<Value>(
  caller: Asker,
  ms: number,
  read: () => Promise<Value>,
  done: (value: Value) => boolean,
): Promise<Value> {
  return caller.waiting(async () => {
    for (const started = performance.now(); ; await sleep(POLL_MS)) {
      const value = await read();
      if (done(value) || performance.now() - started >= ms || caller.left.aborted) return value;
    }
  });
}

async function undoOnceBegun(
  sql: Sql,
  id: string,
): Promise<{ begun: boolean; stepId: string | null; problem: string | null }> {
  const { stepId, endedAt, problem } = await findUndo(sql, id);
  if (stepId) return { begun: await hasStarted(sql, stepId), stepId, problem: null };
  return {
    begun: endedAt !== null,
    stepId,
    problem: endedAt && (problem ?? 'None of its applied effects has a tool with `undo`.'),
  };
}

/** Swedish writes a date as ISO 8601 does. `Intl.supportedValuesOf` lacks current names such as Asia/Kolkata. */
const calendarOf = z.string().transform((timeZone, context) => {
  try {
    return new Intl.DateTimeFormat('sv', { timeZone });
  } catch {
    context.addIssue('expected a time zone such as Europe/Berlin');
    return z.NEVER;
  }
});

export const LEDGER_OPERATIONS = {
  listEffects: operation({
    summary: 'List the ledger, newest first',
    route: 'GET /v1/effects',
    who: 'callers',
    input: z.strictObject({
      task: text.optional().describe("A task's ID, with or without its tenant."),
      state: z.enum(['in_flight', 'unknown', 'applied', 'not_applied', 'released']).optional(),
      tool: text.optional(),
      businessKey: text.optional(),
      since: instant.optional(),
      until: instant.optional(),
      report: flag.optional().describe('Oldest first, and with the people behind each effect.'),
      ...PAGING,
    }),
    output: pageOf(ledgerEntry),
    run({ database }, caller, query) {
      return readPage(caller, query, (scope, slice) => {
        // Paths take an ID with no tenant, and an empty list for one here would read as "nothing was paid".
        const bare = query.task && scope.tenant && !belongsTo(query.task, scope.tenant);
        const task = bare ? taskIdOf(scope.tenant ?? '', query.task ?? '') : query.task;
        return effectRows(database.sql, { ...query, ...scope, task }, slice);
      });
    },
  }),

  getUpcoming: operation({
    summary: 'Add up the payments that wait, by the day on which each is due',
    route: 'GET /v1/upcoming',
    who: 'approvers',
    input: z.strictObject({
      tenant,
      batch: text.optional(),
      timeZone: calendarOf.prefault('UTC'),
      payments: flag.optional().describe('Give the payments behind each figure.'),
    }),
    output: z.object({
      days: z.array(
        z.object({
          day: z.iso.date(),
          currency: z.string(),
          signed: z.string().describe('A decimal: what goes out with no further signature.'),
          unsigned: z.string().describe('A decimal: what waits for signatures.'),
          payments: z
            .array(
              z.object({
                taskId: z.string(),
                key: z.string(),
                tool: z.string(),
                businessKey: z.string().nullable(),
                amount: shapes.money,
                payee: z.string().nullable(),
                batch: z.string().nullable(),
                signed: z.boolean(),
                waitsFor: z.string(),
              }),
            )
            .optional(),
        }),
      ),
    }),
    async run({ database }, caller, query) {
      const all = reaches(caller, query.tenant)
        ? await upcomingPayments(database.sql, { ...query, ...scopeOf(caller, query.tenant) })
        : [];
      const groups = new Map<string, Omit<(typeof all)[number], 'dueAt'>[]>();
      for (const { dueAt, ...payment } of all) {
        const name = `${query.timeZone.format(dueAt)} ${payment.amount.currency}`;
        groups
          .set(name, groups.get(name) ?? [])
          .get(name)
          ?.push(payment);
      }
      const days = [...groups.keys()].sort().map((name) => {
        const [day = '', currency = ''] = name.split(' ');
        const payments = groups.get(name) ?? [];
        const sumOf = (signed: boolean): string => {
          const minor = payments.reduce((sum, each) => (each.signed === signed ? sum + toMinor(each.amount) : sum), 0n);
          return fromMinor(minor, currency).value;
        };
        return { day, currency, signed: sumOf(true), unsigned: sumOf(false), ...(query.payments && { payments }) };
      });
      return { days };
    },
  }),

  checkEffect: operation({
    summary: 'Have the provider asked now whether an effect has settled or come back',
    route: 'POST /v1/effects/{key}/check',
    inQuery: ['wait'],
    who: 'operators',
    input: z.strictObject({ key, wait: waitMs.describe('Answer when the check has run, or after this long.') }),
    output: ledgerEntry
      .partial()
      .extend({
        key: z.string(),
        checked: z.boolean().describe('False if this is how it stood before: the check has yet to run, or has failed.'),
        problem: z.string().nullable(),
      })
      .describe("The effect's other fields are there if the token may read it."),
    find: findEffect,
    async run(context, caller, { wait = 0 }, effect) {
      const { database } = context;
      await (await import('../../engine/settlement/check.js')).requestCheck(database, effect.key);
      // A check that is asked for is due at the start of time, until it has run.
      const isAskedFor = (watch: { dueAt: Date } | undefined): boolean => watch?.dueAt.getTime() === 0;
      const watch = await pollFor(
        caller,
        wait,
        () => findWatch(database.sql, effect.key),
        (each) => !isAskedFor(each),
      );
      const problem = isAskedFor(watch) ? null : (watch?.lastError ?? null);
      const checked = !isAskedFor(watch) && problem === null;
      if (!mayRead(caller, effect.owner)) return { key: effect.key, checked, problem: problem && 'The check failed.' };
      const { owner, ...now } = await findEffect(context, caller, effect);
      return { ...now, checked, problem };
    },
  }),

  releaseEffect: operation({
    summary: 'Ask approvers to free the business keys of an effect that was undone outside',
    route: 'POST /v1/effects/{key}/release',
    who: 'operators',
    once: true,
    input: z.strictObject({ key, reason: reason.trim().min(1, 'it must say how the effect was undone') }),
    output: z.object({
      key: z.string(),
      requestId: z.string().nullable().describe('Null if the token may not read the request.'),
    }),
    find: findEffect,
    async run({ database }, caller, input, effect) {
      const { requestRelease } = await import('../../engine/requests/release.js');
      const shown = caller.approves || mayRead(caller, effect.owner);
      const requestId = await requestRelease(database, effect.taskId, effect.key, input.reason, caller).catch(
        (error) => {
          if (shown || error.code !== 'conflict') throw error;
          throw new CountersignError('conflict', 'Its release is already asked for.');
        },
      );
      return { key: effect.key, requestId: shown ? requestId : null };
    },
  }),

  undoTask: operation({
    summary: "Reverse a task's effects, newest first. A task that still runs is cancelled",
    route: 'POST /v1/tasks/{id}/undo',
    stops: true,
    inQuery: ['tenant'],
    who: 'operators',
    once: true,
    input: z.strictObject({ ...aboutTask, reason }),
    output: z.object({
      taskId: z.string(),
      askedBy: z.string(),
      verified: z.boolean(),
      effects: z
        .array(z.object({ key: z.string(), label: z.string() }))
        .describe('Those that are applied, if the token may read them.'),
      undoTaskId: z.string().nullable().describe('The task of its first step, once that has begun.'),
      problem: z.string().nullable().describe('Why nothing was undone.'),
    }),
    find: findFor,
    async run({ database }, caller, input, { id, owner, admitted }) {
      if (!admitted) throw new CountersignError('refused', `${id} has not begun, so there is nothing to undo.`);
      const applied = await appliedEffects(database.sql, id);
      const undo = await (await import('../../engine/settlement/undo.js')).requestUndo(
        database,
        id,
        input.reason,
        caller,
      );
      const { stepId, problem } = await pollFor(
        caller,
        UNDO_BEGINS_WITHIN_MS,
        () => undoOnceBegun(database.sql, undo.id),
        ({ begun }) => begun,
      );
      const asked = { taskId: id, askedBy: caller.subject, verified: caller.verified };
      if (!mayRead(caller, owner))
        return { ...asked, effects: [], undoTaskId: null, problem: problem && 'It cannot be undone.' };
      return { ...asked, effects: applied.map(({ key, label }) => ({ key, label })), undoTaskId: stepId, problem };
    },
  }),
};
