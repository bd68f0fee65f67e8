import pMap from 'p-map';
import { z } from 'zod';
import { CountersignError } from '../../protocol/errors.js';
import * as shapes from '../../protocol/shapes.js';
import { excerpt } from '../../protocol/text.js';
import { directWork } from '../../protocol/work.js';
import { findSchedules, type Schedule } from '../../store/schedules.js';
import type { ScheduleListing } from '../calendars.js';
import { type Asker, mayRead, reaches, sees } from '../caller.js';
import { type Context, invalid, operation, text } from '../operation.js';
import { agentTask, directCall } from './tasks.js';

const state = shapes.oneOf<ScheduleListing['state'] | 'deleted'>(
  'active, paused, revoked, deleted, or missing if Temporal has lost it',
);

export const schedule = z.object({
  id: z.string(),
  state,
  agent: z.string(),
  goal: z.string(),
  cron: z.string(),
  timeZone: z.string(),
  nextFiring: z.string().nullable(),
});

const changed = schedule
  .partial()
  .extend({ id: z.string(), state })
  .describe('The other fields are there if the token may read it.');
const named = z.strictObject({ name: text.describe('Its name, or its ID such as acme/daily, percent-encoded.') });

const timing = { name: z.string(), cron: z.string(), timeZone: z.string().default('UTC') };

/** Loaded on first use, since it brings Temporal's client with it. */
const calendars = () => import('../calendars.js');

async function visible({ database }: Context, caller: Asker, name?: string): Promise<Schedule[]> {
  return (await findSchedules(database.sql, name)).filter(
    ({ tenant, subject }) => reaches(caller, tenant) && sees(caller, subject),
  );
}

async function find(
  context: Context,
  caller: Asker,
  { name }: { name: string },
): Promise<Schedule & { owner: string }> {
  const found = await visible(context, caller, name);
  if (found.length > 1) throw invalid(`Say which schedule: ${found.map(({ id }) => id).join(', ')}.`);
  if (found[0]) return { ...found[0], owner: found[0].subject };
  throw new CountersignError('not_found', `There is no schedule ${excerpt(name)}. See \`countersign schedule list\`.`);
}

const pausing = (verb: 'pause' | 'resume', summary: string) =>
  operation({
    summary,
    route: `POST /v1/schedules/{name}/${verb}`,
    stops: true,
    who: 'owners',
    needsTemporal: true,
    input: named,
    output: changed,
    find,
    async run({ link }, caller, _input, found) {
      const listing = await (await calendars()).pauseSchedule(link, found, verb === 'pause');
      return mayRead(caller, found.owner) ? listing : { id: listing.id, state: listing.state };
    },
  });

export const SCHEDULE_OPERATIONS = {
  createSchedule: operation({
    summary: 'Turn the token into a standing grant for this work and calendar',
    route: 'POST /v1/schedules',
    who: 'callers',
    needsTemporal: true,
    input: z.union([
      agentTask.omit({ id: true, batch: true }).extend(timing),
      directCall.omit({ id: true, batch: true }).extend(timing),
    ]),
    output: schedule,
    async run(context, caller, asked) {
      const work = 'tool' in asked ? directWork(asked) : asked;
      return (await calendars()).createSchedule(context, caller, { ...asked, ...work });
    },
  }),

  listSchedules: operation({
    summary: 'List schedules, with their next firings',
    route: 'GET /v1/schedules',
    who: 'callers',
    needsTemporal: true,
    input: z.strictObject({}),
    output: z.object({ schedules: z.array(schedule) }),
    async run(context, caller) {
      const { describeSchedule } = await calendars();
      return {
        schedules: await pMap(await visible(context, caller), (each) => describeSchedule(context.link, each), {
          concurrency: 8,
        }),
      };
    },
  }),

  pauseSchedule: pausing('pause', "Skip a schedule's firings until it is resumed"),
  resumeSchedule: pausing('resume', 'Have a schedule fire again from now on'),

  triggerSchedule: operation({
    summary: "Run a schedule's work now, under the caller's own token",
    route: 'POST /v1/schedules/{name}/trigger',
    who: 'callers',
    needsTemporal: true,
    once: true,
    input: named,
    output: shapes.taskStatus,
    find,
    run: async (context, caller, _input, found) => (await calendars()).triggerSchedule(context, caller, found),
  }),

  deleteSchedule: operation({
    summary: 'End a schedule and its grant. Tasks that it has started run on',
    route: 'POST /v1/schedules/{name}/delete',
    stops: true,
    who: 'owners',
    needsTemporal: true,
    input: named,
    output: changed,
    async find(context, caller, input): Promise<{ id: string; owner: string | null; row?: Schedule }> {
      const forgotten =
        caller.only === undefined && (await (await calendars()).isForgotten(context.link, input.name, caller.tenant));
      if (forgotten) return { id: input.name, owner: null };
      const row = await find(context, caller, input);
      return { id: row.id, owner: row.owner, row };
    },
    async run({ link }, _caller, _input, { id, row }) {
      await (await calendars()).deleteSchedule(link, id, row);
      return { id, state: 'deleted' as const };
    },
  }),
};
