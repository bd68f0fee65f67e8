import { z } from '@hono/zod-openapi';
import { setFreeze } from '../../engine/freezes.js';
import { checkEffect, findEffect, KEY_START } from '../../engine/queries/effects.js';
import { belongsTo, taskIdOf } from '../../protocol/ids.js';
import { limits } from '../../protocol/limits.js';
import { effectRows } from '../../store/effect-list.js';
import { isOwnTenant, notOperator } from '../caller.js';
import { PAGING, pageOf, readPage } from '../pages.js';
import { Problem } from '../problem.js';
import { route } from '../route.js';
import * as schemas from '../schemas.js';

const { text } = schemas;

const moment = z.iso.datetime({ offset: true }).transform((given) => new Date(given));

const list = route({
  method: 'get',
  path: '/v1/effects',
  operationId: 'listEffects',
  summary: 'List the ledger, newest first',
  request: {
    query: z.strictObject({
      task: text.optional().describe("A task's ID, with or without its tenant."),
      state: z.enum(['in_flight', 'unknown', 'applied', 'not_applied', 'released']).optional(),
      tool: text.optional(),
      businessKey: text.optional(),
      since: moment.optional(),
      until: moment.optional(),
      ...PAGING,
    }),
  },
  answer: pageOf(schemas.ledgerEntry),
  serve({ database }, { caller, query }) {
    const { tenant, tasksOf: subject } = caller;
    // Paths take an ID with no tenant, and an empty list for one here would read as "nothing was paid".
    const task = query.task && (belongsTo(query.task, tenant) ? query.task : taskIdOf(tenant, query.task));
    const filter = { ...query, task, tenant, subject };
    return readPage(caller, query, (slice) => effectRows(database.sql, filter, slice));
  },
});

const check = route({
  method: 'post',
  path: '/v1/effects/{key}/check',
  operationId: 'checkEffect',
  summary: 'Have the provider asked now whether an effect has settled or come back',
  request: {
    params: z.object({ key: z.string().regex(KEY_START).describe('Its key, its reference, or its first 12 digits.') }),
    query: z.strictObject({ wait: schemas.waitMs.describe('Answer when the check has run, or after this long.') }),
  },
  answer: z.object({
    ...schemas.ledgerEntry.shape,
    checked: z.boolean().describe('False if this is how it stood before: the check has yet to run, or has failed.'),
    problem: z.string().nullable(),
  }),
  async serve({ database, quota, endings }, { caller, params, query: { wait = 0 }, left }) {
    const { tenant, operates, tasksOf } = caller;
    const { key } = await findEffect(database.sql, params.key.toLowerCase(), {
      tenant,
      subject: operates ? undefined : tasksOf,
    });
    if (!operates) throw notOperator('Checking');
    const deadline = Date.now() + wait;
    const patient = (): boolean => Date.now() < deadline && !left.aborted && !endings.closed;
    return quota.waiting(caller.key, () => checkEffect(database, key, patient));
  },
});

const freeze = route({
  method: 'post',
  path: '/v1/freezes',
  operationId: 'freeze',
  summary: "Have nothing more sent for the token's tenant, until an operator signs to lift it",
  request: {
    body: z.strictObject({
      reason: z.string().max(limits.reasonChars),
      tool: text.optional().describe('A name, or a pattern such as `pay_*`. Default: all.'),
      tenant: text.optional().describe("It must be the token's."),
    }),
  },
  answer: schemas.freeze,
  // Payments resume the moment that Temporal is back, so stopping them cannot wait for that.
  despiteTemporal: true,
  serve({ database }, { caller, body }) {
    if (!caller.operates) throw notOperator('Freezing');
    // To a freeze, a star is every tenant.
    if (!isOwnTenant(caller, body.tenant) || caller.tenant === '*') {
      throw new Problem(403, 'refused', "Nothing was frozen: a token can freeze only its own tenant's payments.");
    }
    return setFreeze(database, { ...body, tenant: caller.tenant, by: caller.subject });
  },
});

export const LEDGER_ROUTES = [list, check, freeze];
