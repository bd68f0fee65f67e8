import { z } from 'zod';
import { addTo } from '../../protocol/groups.js';
import { fromMinor, toMinor } from '../../protocol/money.js';
import * as shapes from '../../protocol/shapes.js';
import { upcomingPayments } from '../../store/upcoming.js';
import { reaches } from '../caller.js';
import { flag, operation, scopeOf, tenant, text } from '../operation.js';

/** Swedish writes a date as ISO 8601 does. `Intl.supportedValuesOf` lacks current names such as Asia/Kolkata. */
const calendarOf = z.string().transform((timeZone, context) => {
  try {
    return new Intl.DateTimeFormat('sv', { timeZone });
  } catch {
    context.addIssue('expected a time zone such as Europe/Berlin');
    return z.NEVER;
  }
});

export const UPCOMING_OPERATIONS = {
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
                requestId: z.string().nullable().describe('Its latest request, if people have been asked.'),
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
      for (const { dueAt, ...payment } of all)
        addTo(groups, `${query.timeZone.format(dueAt)} ${payment.amount.currency}`, payment);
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
};
