// One schedule, which fires on the hour.
import { clock, HOUR, MINUTE } from '../clock.js';
import { callerOf, callOf } from './callers.js';
import { awayOf } from './targets.js';

const NAME = 'hourly';
const ID = `acme/${NAME}`;
const MOST_FIRINGS = 6;

export const noteHalt = (world) => world.schedule.halts.push({ at: ++world.tick, on: clock.now });

const noteStart = (world) => world.schedule.starts.push({ at: ++world.tick, on: clock.now });

/** A later call may repeat the schedule's. */
function noteAsked({ schedule: { work }, asked }, task) {
  if (task && work.tool) asked.push({ task, call: work, at: clock.now });
}

const commanding = (weight, make) => ({
  weight,
  draw: (world, random) => world.schedule.work && { ...awayOf(world, random) },
  make: (world) => (world.schedule.work ? make(world, { name: ID }, callerOf('acme')) : false),
});

export const SCHEDULES = {
  'create a schedule': {
    weight: 1.5,
    draw(world, random) {
      const { features, schedule } = world;
      if (!features.schedules) return undefined;
      if (schedule.work) return { work: schedule.work };
      const call = callOf(world, random);
      const direct = features.direct && random.chance(0.5);
      return { work: direct ? call : { agent: 'payables', goal: 'Pay.', input: { steps: [call] } } };
    },
    async make(world, { work }) {
      const created = await world.perform('createSchedule', { ...work, name: NAME, cron: '@hourly' }, callerOf('acme'));
      if (created) world.schedule.work = work;
      if (created?.state === 'active') noteStart(world);
    },
  },
  'pause the schedule': commanding(0.6, async (world, input, caller) => {
    if (await world.perform('pauseSchedule', input, caller)) noteHalt(world);
  }),
  /** With Temporal away the command fails, but the grant has been resumed. */
  'resume the schedule': commanding(1, async (world, input, caller) => {
    if ((await world.perform('resumeSchedule', input, caller)) || world.way.away) noteStart(world);
  }),
  'delete the schedule': commanding(0.4, async (world, input, caller) => {
    if (await world.perform('deleteSchedule', input, caller)) noteHalt(world);
  }),
  'trigger the schedule': commanding(0.3, async (world, input, caller) => {
    noteAsked(world, (await world.perform('triggerSchedule', input, caller))?.taskId);
  }),
  'list the schedules': commanding(0.3, (world, _, caller) => world.perform('listSchedules', {}, caller)),
  /** Temporal fires for the last full hour. Whoever reaches Temporal can start a firing too, for any time. */
  fire: {
    weight: 4,
    draw: ({ schedule }, random) =>
      schedule.work &&
      schedule.firings.length < MOST_FIRINGS &&
      (random.chance(0.2) ? { forgedMinutes: random.pick([0, 0, -60, 1, 60]) } : {}),
    make(world, { forgedMinutes }) {
      const { temporal, schedule } = world;
      const time = clock.now - (clock.now % HOUR) + (forgedMinutes ?? 0) * MINUTE;
      const scheduledAt = new Date(time).toJSON();
      const taskId = `${ID}-${scheduledAt.replace('.000', '')}`;
      if (!schedule.work) return false;
      const earlier = temporal.workflows.get(taskId);
      const isDue = !earlier && temporal.timers.get(ID)?.state.paused === false && time > schedule.starts.at(-1)?.on;
      if (forgedMinutes === undefined ? !isDue : earlier?.status === 'RUNNING') return false;
      schedule.firings.push({ taskId, time, scheduledAt, at: ++world.tick });
      noteAsked(world, taskId);
      temporal.start('agentTask', { workflowId: taskId, args: [] });
    },
  },
};
