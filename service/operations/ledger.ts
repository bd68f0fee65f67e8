import { z } from 'zod';
import { CountersignError } from '../../protocol/errors.js';
import { belongsTo, KEY_START, taskIdOf } from '../../protocol/ids.js';
import * as shapes from '../../protocol/shapes.js';
import type { LedgerState } from '../../protocol/task.js';
import { effectRows, type ListedEffect, listEffects } from '../../store/effect-list.js';
import { findTask } from '../../store/tasks.js';
import { findWatch } from '../../store/watches.js';
import { type Asker, mayRead } from '../caller.js';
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
  text,
  waitMs,
} from '../operation.js';
import { pollFor } from '../watcher.js';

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
      // Asking for a check sets its due time to the epoch, where it stays until the check has run.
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
};
