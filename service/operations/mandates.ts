import { z } from 'zod';
import { askedBounds, readBounds } from '../../config/bounds.js';
import { exposureOf } from '../../engine/mandates/exposure.js';
import { endingInRows, untilOf } from '../../engine/mandates/force.js';
import { CountersignError } from '../../protocol/errors.js';
import { hashOf } from '../../protocol/hash.js';
import { limits } from '../../protocol/limits.js';
import { minorOf } from '../../protocol/mandate.js';
import { fromMinor } from '../../protocol/money.js';
import * as shapes from '../../protocol/shapes.js';
import { CANCELLED } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { mandateWork, oneCallOf } from '../../protocol/work.js';
import { publishedConfigs } from '../../store/configs.js';
import { clockOf, type Sql } from '../../store/database.js';
import { countedDecisions } from '../../store/decisions.js';
import { cancel } from '../../store/ending.js';
import { endMandate, findMandates, type Mandate, usedOf } from '../../store/mandates.js';
import { activeTenants } from '../../store/spending.js';
import { type Asker, reaches, sees } from '../caller.js';
import { type Context, flag, invalid, moment, operation, reason, tenant, tenantsToReport, text } from '../operation.js';
import { type Found, findFor } from '../status.js';
import { submit } from '../submit.js';

const decimal = z.string().describe('A decimal.');

const mandate = shapes.bounds.extend({
  id: z.string(),
  tenant: z.string(),
  state: shapes.oneOf<'active' | 'ended'>('active, ended'),
  limits: z.array(z.object({ max: decimal, per: z.string(), used: decimal, left: decimal })),
  most: shapes.money.describe('The most that it could ever pay, as its signers were told.'),
  askedBy: z.string(),
  signers: z.array(z.string()),
  grantedAt: moment,
  ending: shapes.mandateEnding.nullable(),
});

async function listingOf(sql: Sql, found: Mandate): Promise<z.input<typeof mandate>> {
  const { id, bounds, request, grantedAt } = found;
  const [sums, decisions] = await Promise.all([usedOf(sql, found), countedDecisions(sql, request.id)]);
  const ending = endingInRows(found) ?? null;
  const written = (minor: bigint): string => fromMinor(minor > 0n ? minor : 0n, bounds.currency).value;
  return {
    ...bounds,
    id,
    tenant: found.tenant,
    state: ending ? 'ended' : 'active',
    limits: bounds.limits.map((limit, index) => {
      const used = sums[index] ?? 0n;
      return { ...limit, used: written(used), left: written(ending ? 0n : minorOf(bounds, limit.max) - used) };
    }),
    until: untilOf(found).toISOString(),
    askedBy: request.body.requester,
    signers: [...new Set(decisions.map(({ subject }) => subject))],
    grantedAt,
    ending,
  };
}

/** The task that asked for a mandate, which exists before the mandate does. */
async function findAsking(context: Context, caller: Asker, input: { id: string; tenant?: string }): Promise<Found> {
  const found = await findFor(context, caller, input).catch((error: unknown) => {
    if (!(error instanceof CountersignError && error.code === 'not_found')) throw error;
  });
  if (found && oneCallOf(found.agent)?.kind === 'mandate') return found;
  throw new CountersignError(
    'not_found',
    `There is no mandate ${excerpt(input.id)}. See \`countersign mandate list\`.`,
  );
}

const bounded = decimal.nullable().describe('A decimal, or null if nothing bounds it.');
const exposure = z.object({
  tenant: z.string().describe('A star stands for any other tenant.'),
  currency: z.string().describe('A star stands for any currency.'),
  max: bounded,
  sources: z
    .array(
      z.object({
        kind: shapes.oneOf<'mandate' | 'tool' | 'signed'>('mandate, tool for one that may ask nobody, or signed'),
        id: z.string().describe("The mandate's ID, or else the tool's name."),
        tool: z.string(),
        max: bounded,
      }),
    )
    .describe('Where they share a limit, they add up to more than `max`.'),
});

export const MANDATE_OPERATIONS = {
  createMandate: operation({
    summary: 'Ask people to sign bounds, inside which payments need no signature of their own',
    route: 'POST /v1/mandates',
    who: 'callers',
    needsTemporal: true,
    input: askedBounds.extend({
      id: z.string().describe("Unique among the tenant's tasks, since a task of this ID asks for it."),
    }),
    output: shapes.taskStatus,
    async run(context, caller, { id, ...asked }) {
      if (id === '.' || id === '..') throw invalid(`No URL could name a mandate with the ID "${id}".`);
      return submit(context, caller, id, mandateWork(readBounds(asked, await clockOf(context.database.sql))));
    },
  }),

  listMandates: operation({
    summary: 'List the mandates that are in force, with what each has left. Its requesters see one too',
    route: 'GET /v1/mandates',
    who: 'approvers',
    input: z.strictObject({ tenant, all: flag.optional().describe('Also those that have ended.') }),
    output: z.object({ mandates: z.array(mandate) }),
    async run({ database: { sql } }, caller, { tenant: named = caller.tenant, all }) {
      const found = reaches(caller, named) ? await findMandates(sql, { tenant: named, all }) : [];
      const visible = found.filter(
        (each) =>
          (all || !endingInRows(each)) &&
          [each.request.body.requester, ...each.bounds.requesters].some((subject) => sees(caller, subject)),
      );
      return { mandates: await Promise.all(visible.map((each) => listingOf(sql, each))) };
    },
  }),

  endMandate: operation({
    summary: 'End a mandate, or withdraw one that is not granted yet. A send that has begun still ends',
    route: 'POST /v1/mandates/{id}/end',
    who: 'stewards',
    stops: true,
    input: z.strictObject({ id: text.describe('Its ID without its tenant, percent-encoded.'), tenant, reason }),
    output: z.object({ id: z.string(), granted: z.boolean().describe('False if it was never in force.') }),
    find: findAsking,
    async run({ database }, caller, input, { id }) {
      const why = excerpt(input.reason.trim(), limits.reasonChars);
      if (!why) throw invalid('"reason": say why the mandate ends. It has not been ended.');
      const by = caller.subject;
      // The asking task is cancelled first: either that prevents the grant, or the grant is there to be ended.
      await cancel(database, id, { ...CANCELLED, by });
      await database.transaction((sql) => endMandate(sql, id, { cause: 'ended', reason: why, by }));
      return { id, granted: (await findMandates(database.sql, { id, all: true })).length > 0 };
    },
  }),

  getExposure: operation({
    summary: 'Say the most that could leave in the next 24 hours with no new signature, if the model were hostile',
    route: 'GET /v1/exposure',
    who: 'readers',
    input: z.strictObject({ tenant }),
    output: z.object({ exposure: z.array(exposure) }),
    async run({ database: { sql } }, caller, { tenant: named }) {
      const configs = await publishedConfigs(sql);
      const [first] = configs;
      if (!first) throw new CountersignError('unavailable', 'No worker has published its tools yet. Start one.');
      // A limit binds only the workers that have it.
      const all = configs.every((each) => hashOf(each.limits) === hashOf(first.limits)) ? first.limits : [];
      const unsignedTools = [...new Set(configs.flatMap((each) => each.unsignedTools))];
      const tenants = await tenantsToReport(caller, named, all, () => activeTenants(sql));
      const found = [];
      for (const each of tenants) found.push(...(await exposureOf(sql, each, all, unsignedTools)));
      return { exposure: found };
    },
  }),
};
