// The ledger's side of a reconciliation. Statements stay with whoever reads them.
import { z } from 'zod';
import { limits } from '../../protocol/limits.js';
import * as shapes from '../../protocol/shapes.js';
import { keysOfPeriod, paymentsStartingWith } from '../../store/payments.js';
import { reaches } from '../caller.js';
import { instant, moment, operation, scopeOf, tenant, text } from '../operation.js';
import { ledgerEntry } from './ledger.js';

const { status: state } = ledgerEntry.shape;
const orNull = z.string().nullable();

const payment = z.object({
  key: z.string(),
  reference: z.string(),
  taskId: z.string(),
  batch: orNull,
  businessKey: orNull,
  businessKeys: z.array(z.string()).nullish().describe('Set only where there are several.'),
  payee: orNull,
  account: orNull,
  amount: shapes.money.nullable(),
  state,
  settlement: shapes.settlement.nullable(),
  sentAt: moment,
  settledAt: moment.nullable(),
  releasedAt: moment.nullable(),
  undoes: orNull.describe('The reference of the effect that it undoes.'),
  rivals: z
    .array(z.object({ reference: z.string(), businessKey: z.string(), state, sentAt: moment }))
    .describe('The other effects that have one of its business keys.'),
});

export const PAYMENT_OPERATIONS = {
  listPaymentKeys: operation({
    summary: 'Give the keys of the payments that went out or came back in a period, oldest first',
    route: 'POST /v1/payments/keys',
    who: 'readers',
    input: z.strictObject({
      tenant,
      since: instant.optional(),
      until: instant.optional(),
      tool: z.array(text).optional(),
      currency: text.optional(),
    }),
    output: z.object({ keys: z.array(z.string()) }),
    async run({ database }, caller, query) {
      return {
        keys: reaches(caller, query.tenant)
          ? await keysOfPeriod(database.sql, { ...query, ...scopeOf(caller, query.tenant) })
          : [],
      };
    },
  }),

  findPayments: operation({
    summary: 'Give the payments whose keys or references start like these, and those that they undo',
    route: 'POST /v1/payments/find',
    who: 'readers',
    input: z.strictObject({
      tenant,
      starts: z.array(z.string().regex(/^[\da-f]{1,64}$/)).max(limits.referencesPerPost),
    }),
    output: z.object({ payments: z.array(payment) }),
    async run({ database }, caller, { tenant: named, starts }) {
      return {
        payments: reaches(caller, named)
          ? await paymentsStartingWith(database.sql, starts, caller.tenant ?? named)
          : [],
      };
    },
  }),
};
