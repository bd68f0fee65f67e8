// Temporal's half of a schedule: the timer that starts each firing. The grant in the ledger says what a firing may do.
import {
  ScheduleAlreadyRunning,
  type ScheduleDescription,
  ScheduleNotFoundError,
  type ScheduleOptions,
} from '@temporalio/client';
import pMap from 'p-map';
import { temporalSpec } from '../auth/calendar.js';
import { TASK_WORKFLOW } from '../protocol/messages.js';
import { CATCH_UP_MS, type Calendar } from '../protocol/schedule.js';
import { startOptions } from '../protocol/workflow-options.js';
import type { Schedule } from '../store/schedules.js';
import type { Link } from './link.js';

type Timer = ScheduleDescription;

type Terms = Pick<Schedule, 'id' | 'name' | 'tenant' | 'work' | keyof Calendar> & { grantId?: string };

export const unlessMissing = (error: unknown): undefined => {
  if (!(error instanceof ScheduleNotFoundError)) throw error;
};

export function findTimer(link: Link, id: string): Promise<Timer | undefined> {
  return link.use((temporal) => temporal.schedule.getHandle(id).describe().catch(unlessMissing));
}

export const startsOurTasks = ({ settings }: Link, timer: Timer | undefined): timer is Timer =>
  timer?.action.workflowType === TASK_WORKFLOW && timer.action.taskQueue === settings.taskQueue;

/** The timers that start tasks on this task queue. */
export async function listTimers(link: Link): Promise<Timer[]> {
  const timers = await link.use((temporal) =>
    pMap(temporal.schedule.list(), ({ scheduleId }) => findTimer(link, scheduleId), { concurrency: 8 }),
  );
  return timers.filter((timer) => startsOurTasks(link, timer));
}

/**
 * A timer names its grant in its comment, because a comment is no payload and so needs no key. An earlier release's
 * timer has its cron there instead.
 */
const commentOf = ({ spec }: Timer): string => spec.calendars?.[0]?.comment ?? '';

/** False if the schedule was deleted and created again, and a restore brought the older grant back. */
export function isTimerOf({ grantId, cron }: Schedule, timer: Timer | undefined): timer is Timer {
  return timer !== undefined && [grantId, cron].includes(commentOf(timer));
}

export async function putTimer(link: Link, terms: Terms, paused: boolean): Promise<void> {
  const { id, name, tenant, work, grantId, cron } = terms;
  // The action holds no payload, so no key that is later retired can break it.
  const { staticSummary, ...labels } = startOptions('', { tenant, agent: work.agent, batch: name });
  const { taskQueue } = link.settings;
  const options: ScheduleOptions = {
    scheduleId: id,
    spec: temporalSpec(terms, grantId ?? cron),
    action: { type: 'startWorkflow', workflowType: TASK_WORKFLOW, workflowId: id, taskQueue, ...labels },
    // By default Temporal would skip every firing while one waits for a signature.
    policies: { overlap: 'ALLOW_ALL', catchupWindow: CATCH_UP_MS },
    state: { paused },
  };
  await link.use(({ schedule }) =>
    schedule.create(options).then(
      () => {},
      (error: unknown) =>
        error instanceof ScheduleAlreadyRunning
          ? schedule.getHandle(id).update(() => ({ state: {}, ...options }))
          : Promise.reject(error),
    ),
  );
}

/** Names anew the firings around changes of the clocks, if it has any. */
export async function renewTimer(link: Link, schedule: Schedule): Promise<void> {
  const timer = await findTimer(link, schedule.id);
  if (!isTimerOf(schedule, timer) || timer.spec.timezone !== schedule.timeZone) return;
  const spec = temporalSpec(schedule, commentOf(timer));
  if (!spec.intervals?.length && !timer.spec.intervals?.length) return;
  await link.use((temporal) => temporal.schedule.getHandle(schedule.id).update((latest) => ({ ...latest, spec })));
}
