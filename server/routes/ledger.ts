import { z } from '@hono/zod-openapi';
import { setFreeze } from '../../engine/freezes.js';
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
      task: text.optional().describe("A task's whole ID."),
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
    const filter = { ...query, tenant: caller.tenant, subject: caller.tasksOf };
    return readPage(caller, query, (slice) => effectRows(database.sql, filter, slice));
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
  serve({ database }, { caller, body }) {
    if (!caller.operates) throw notOperator('Freezing');
    // To a freeze, a star is every tenant.
    if (!isOwnTenant(caller, body.tenant) || caller.tenant === '*') {
      throw new Problem(403, 'refused', "Nothing was frozen: a token can freeze only its own tenant's payments.");
    }
    return setFreeze(database, { ...body, tenant: caller.tenant, by: caller.subject });
  },
});

export const LEDGER_ROUTES = [list, freeze];
