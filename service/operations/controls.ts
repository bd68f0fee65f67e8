import { z } from 'zod';
import {
  callsHeldBy,
  lacksOperator,
  liftFreeze,
  notInForce,
  setFreeze,
  unfreezingOf,
} from '../../engine/holds/freezes.js';
import { describeExcess, type Headroom, headroomOf } from '../../engine/holds/headroom.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { fromMinor } from '../../protocol/money.js';
import * as shapes from '../../protocol/shapes.js';
import { publishedConfig } from '../../store/configs.js';
import { coversAnyCall, type Freeze, freezesInForce } from '../../store/freezes.js';
import { spendingTenants } from '../../store/spending.js';
import { findTask } from '../../store/tasks.js';
import { type Asker, Denied, mayRead, reaches } from '../caller.js';
import { type Context, moment, operation, reason, tenant, tenantsToReport, text } from '../operation.js';

const freeze = z.object({
  id: z.string(),
  tenant: z.string().nullable(),
  tool: z.string().nullable(),
  reason: z.string(),
  setBy: z.string(),
  setAt: moment,
});

export const newFreeze = freeze.extend({
  inFlight: z
    .array(z.object({ key: z.string(), taskId: z.string(), label: z.string() }))
    .describe('These may still go out. It lists those that the token may read.'),
  othersInFlight: z.int().describe('How many more may still go out.'),
  warnings: z.array(z.string()),
});

const heldFreeze = freeze.extend({ held: z.int().describe('How many calls wait under it.') });

/** The freezes over the caller's tenant, including those over every tenant. */
async function freezesOver({ database: { sql } }: Context, caller: Asker): Promise<(Freeze & { held: number })[]> {
  const own = (await freezesInForce(sql)).filter((each) => reaches(caller, each.tenant ?? undefined));
  return Promise.all(
    own.map(async (each) => ({
      ...each,
      held: await callsHeldBy(sql, { ...each, tenant: caller.tenant ?? each.tenant }),
    })),
  );
}

async function findFreeze(
  context: Context,
  caller: Asker,
  { id }: { id: string },
): Promise<{ held: number; owner: null }> {
  const found = (await freezesOver(context, caller)).find((each) => each.id === id);
  if (found) return { held: found.held, owner: null };
  throw notInForce(id);
}

async function warningsAbout({ database: { sql }, link }: Context, frozen: Freeze): Promise<string[]> {
  const unliftable = await lacksOperator(sql, link.settings.taskQueue, frozen);
  const idle = (frozen.tenant ?? frozen.tool) !== null && !(await coversAnyCall(sql, frozen));
  return [
    ...(unliftable ? [unliftable] : []),
    ...(idle ? ['Check the spelling: no call so far has had this tenant and tool.'] : []),
  ];
}

const decimal = z.string().describe('A decimal.');
const headroom = z.object({
  tenant: z.string().describe('A star stands for any other tenant.'),
  currency: z.string(),
  max: decimal,
  per: z.string(),
  tools: z.array(z.string()).nullable(),
  by: z.string().nullable(),
  payee: z.string().nullable().describe('Under a limit by payee, null stands for any other.'),
  spent: decimal,
  reserved: decimal,
  left: decimal,
  held: decimal,
  whenExceeded: z.union([z.string(), z.array(shapes.rule)]),
  excess: z.string().describe('What becomes of a call that does not fit, in words.'),
});

function describeHeadroom(available: Headroom): z.input<typeof headroom> {
  const { max, per, tools, by, whenExceeded } = available.limit;
  const sum = (minor: bigint): string => fromMinor(minor, max.currency).value;
  return {
    tenant: available.tenant,
    currency: max.currency,
    max: max.value,
    per,
    tools,
    by,
    payee: available.payee,
    spent: sum(available.spent),
    reserved: sum(available.reserved),
    left: sum(available.left),
    held: sum(available.held),
    whenExceeded: typeof whenExceeded === 'string' ? whenExceeded : whenExceeded.rules,
    excess: describeExcess(available.limit),
  };
}

export const CONTROL_OPERATIONS = {
  freeze: operation({
    summary: "Have nothing more sent for the token's tenant, until an operator signs to lift it",
    route: 'POST /v1/freezes',
    stops: true,
    who: 'operators',
    once: true,
    input: z.strictObject({
      reason,
      tool: text.optional().describe('A name, or a pattern such as `pay_*`. Default: all.'),
      tenant: text.optional().describe("It must be the token's."),
    }),
    output: newFreeze,
    async run(context, caller, order) {
      // To a freeze, a star is every tenant.
      if (!reaches(caller, order.tenant) || caller.tenant === '*')
        throw new Denied(
          'insufficient_scope',
          "Nothing was frozen: a token can freeze only its own tenant's payments.",
        );
      const { database } = context;
      const { inFlight, ...frozen } = await setFreeze(database, {
        ...order,
        tenant: caller.tenant ?? order.tenant,
        by: caller.subject,
      });
      // The freeze stands by now, so a failure to work out its warnings must not read as a failure to freeze.
      const warnings = await warningsAbout(context, frozen).catch((error: unknown) => [messageOf(error)]);
      const owners = await Promise.all(
        inFlight.map(({ taskId }) => findTask(database.sql, taskId).catch(() => undefined)),
      );
      const readable = inFlight.filter((_, index) => mayRead(caller, owners[index]?.subject));
      return { ...frozen, inFlight: readable, othersInFlight: inFlight.length - readable.length, warnings };
    },
  }),

  listFreezes: operation({
    summary: "List the freezes that are in force over the token's tenant",
    route: 'GET /v1/freezes',
    who: 'callers',
    input: z.strictObject({}),
    output: z.object({ freezes: z.array(heldFreeze) }),
    run: async (context, caller) => ({ freezes: await freezesOver(context, caller) }),
  }),

  getUnfreezing: operation({
    summary: 'Read what an operator signs, with the verdict approve, to lift a freeze',
    route: 'GET /v1/freezes/{id}',
    who: 'callers',
    input: z.strictObject({ id: text }),
    output: z.object({
      unfreezing: freeze.extend({ kind: z.string(), deployment: z.string(), setAt: z.iso.datetime() }),
      held: z.int(),
    }),
    find: findFreeze,
    run: async ({ database }, _caller, { id }, { held }) => ({
      unfreezing: await unfreezingOf(database.sql, id),
      held,
    }),
  }),

  unfreeze: operation({
    summary: "Lift a freeze. Only the operator's signature decides whether that counts",
    route: 'POST /v1/freezes/{id}/lift',
    who: 'callers',
    once: true,
    input: z.strictObject({ id: text, decision: z.string().max(limits.decisionBytes).describe('A compact JWS.') }),
    output: z.object({ id: z.string(), liftedBy: z.string(), held: z.int(), remaining: z.array(heldFreeze) }),
    find: findFreeze,
    async run(context, caller, { id, decision }, { held }) {
      const { subject } = await liftFreeze(context.database, context.link.settings.taskQueue, id, decision);
      return { id, liftedBy: subject, held, remaining: await freezesOver(context, caller) };
    },
  }),

  listLimits: operation({
    summary: 'Say what each money limit has left. Only whoever sees the whole tenant is shown its payees',
    route: 'GET /v1/limits',
    who: 'approvers',
    input: z.strictObject({ tenant }),
    output: z.object({ limits: z.array(headroom) }),
    async run({ database: { sql }, link }, caller, { tenant: named }) {
      const config = await publishedConfig(sql, link.settings.taskQueue);
      if (!config) throw new CountersignError('unavailable', 'No worker has published its limits yet. Start one.');
      const longestMs = Math.max(0, ...config.limits.map(({ windowMs }) => windowMs));
      const tenants = await tenantsToReport(caller, named, config.limits, () => spendingTenants(sql, longestMs));
      const headrooms = await headroomOf(sql, config.limits, tenants);
      return {
        limits: headrooms.filter(({ payee }) => payee === null || caller.only === undefined).map(describeHeadroom),
      };
    },
  }),
};
