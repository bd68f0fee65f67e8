import { randomUUID } from 'node:crypto';
import { WorkflowFailedError } from '@temporalio/client';
import pMap from 'p-map';
import { checkCalendar, nextFiring } from '../auth/calendar.js';
import type { Envelope } from '../auth/envelope.js';
import { CountersignError } from '../protocol/errors.js';
import { belongsTo } from '../protocol/ids.js';
import { GRANT_WORKFLOW, type Granted, type Refused } from '../protocol/messages.js';
import { type Calendar, scheduleIdOf } from '../protocol/schedule.js';
import type { TaskStatus } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import { checkWork } from '../protocol/work.js';
import { findSchedules, markDeleted, markPaused, type Schedule } from '../store/schedules.js';
import type { Link } from './link.js';
import { type Submission, tenantIn } from './start.js';
import { findTimer, isTimerOf, putTimer, renewTimer, startsOurTasks, unlessMissing } from './temporal/schedules.js';
import { sealFor, startWork } from './temporal/start.js';
import { noWorker } from './temporal/status.js';

export interface ScheduleListing extends Calendar {
  id: string;
  /** `missing`: the grant stands, but Temporal has no schedule for it. */
  state: Schedule['state'] | 'missing';
  agent: string;
  goal: string;
  nextFiring: string | null;
}

const GRANT_DEADLINE = '15s';

function listingOf(
  schedule: Pick<Schedule, 'id' | 'work' | keyof Calendar>,
  state: ScheduleListing['state'],
): ScheduleListing {
  const { id, work, cron, timeZone } = schedule;
  const next = state === 'active' ? nextFiring(schedule, new Date()) : null;
  return { id, state, agent: work.agent, goal: work.goal, cron, timeZone, nextFiring: next?.toJSON() ?? null };
}

async function requestGrant(link: Link, contents: Omit<Envelope, 'taskId'>): Promise<Granted> {
  const { taskQueue } = link.settings;
  // No tenant's task has such an ID, so the envelope cannot be used to start one.
  const workflowId = `schedule:${randomUUID()}`;
  const args = [await sealFor(link.settings, { ...contents, taskId: workflowId })];
  const options = { workflowId, taskQueue, args, workflowExecutionTimeout: GRANT_DEADLINE } as const;
  const answer: Granted | Refused = await link
    .use((temporal) => temporal.workflow.execute(GRANT_WORKFLOW, options))
    .catch((error: unknown) => {
      if (!(error instanceof WorkflowFailedError)) throw error;
      throw new CountersignError(
        'unavailable',
        `The token could not be verified. ${noWorker(taskQueue, '').lastError}`,
      );
    });
  if (answer.status === 'granted') return answer;
  throw new CountersignError(answer.error.code === 'conflict' ? 'conflict' : 'refused', answer.error.message);
}

export async function renewSchedules(link: Link): Promise<void> {
  for (const schedule of await findSchedules(link.sql)) await renewTimer(link, schedule);
}

/** Creating the same schedule again changes nothing, and restores whatever Temporal has lost of it. */
export async function createSchedule(
  link: Link,
  { name, agent, goal, input, token, ...given }: Omit<Submission, 'id' | 'batch'> & Calendar & { name: string },
): Promise<ScheduleListing> {
  const work = { agent, goal, input };
  checkWork(work);
  const calendar = checkCalendar(given);
  scheduleIdOf(tenantIn(token, link.settings.tenantClaim), name);
  const { id, tenant, paused, grantId } = await requestGrant(link, { ...work, token, schedule: { name, ...calendar } });
  await putTimer(link, { id, name, tenant, work, grantId, ...calendar }, paused);
  return listingOf({ id, work, ...calendar }, paused ? 'paused' : 'active');
}

export async function describeSchedule(link: Link, schedule: Schedule): Promise<ScheduleListing> {
  if (schedule.state !== 'active') return listingOf(schedule, schedule.state);
  const found = await findTimer(link, schedule.id);
  if (!found) return listingOf(schedule, 'missing');
  return listingOf(schedule, found.state.paused ? 'paused' : 'active');
}

export async function listSchedules(link: Link): Promise<ScheduleListing[]> {
  return pMap(await findSchedules(link.sql), (schedule) => describeSchedule(link, schedule), { concurrency: 8 });
}

/** By its ID, or by its name if only one tenant uses that. */
export async function findSchedule(link: Link, idOrName: string): Promise<Schedule> {
  const found = await findSchedules(link.sql, idOrName);
  const [schedule] = found;
  if (schedule && found.length === 1) return schedule;
  throw schedule
    ? new CountersignError('invalid_input', `Say which schedule: ${found.map(({ id }) => id).join(', ')}.`)
    : new CountersignError(
        'not_found',
        `There is no schedule ${excerpt(idOrName)}. See \`countersign schedule list\`.`,
      );
}

export async function pauseSchedule(link: Link, schedule: Schedule, paused: boolean): Promise<ScheduleListing> {
  if (!paused) checkStanding(schedule);
  await markPaused(link.sql, schedule, paused);
  if (isTimerOf(schedule, await findTimer(link, schedule.id))) {
    await link.use((temporal) => temporal.schedule.getHandle(schedule.id)[paused ? 'pause' : 'unpause']());
  } else if (!paused) {
    await putTimer(link, schedule, false);
  }
  return describeSchedule(link, await findSchedule(link, schedule.id));
}

/** Tasks that it has started run on. */
export async function deleteSchedule(link: Link, schedule: Schedule): Promise<void> {
  // The row goes last, so that a failure in between can be mended by deleting again.
  await markPaused(link.sql, schedule, true);
  await link.use((temporal) => temporal.schedule.getHandle(schedule.id).delete().catch(unlessMissing));
  await markDeleted(link.sql, schedule);
}

/** Deletes one that only Temporal has, as after a restore. False if there is none such. */
export async function deleteForgotten(link: Link, id: string): Promise<boolean> {
  if ((await findSchedules(link.sql, id)).length > 0 || !startsOurTasks(link, await findTimer(link, id))) return false;
  await link.use((temporal) => temporal.schedule.getHandle(id).delete());
  return true;
}

function checkStanding({ id, state, subject }: Schedule): void {
  if (state !== 'revoked') return;
  throw new CountersignError('refused', `The grant of ${subject} for ${id} was revoked. Create the schedule again.`);
}

/** Runs a schedule's work now, as the token's holder: the standing grant covers nothing off its calendar. */
export async function triggerSchedule(link: Link, schedule: Schedule, token: string): Promise<TaskStatus> {
  const { id, name, work } = schedule;
  checkStanding(schedule);
  const tenant = tenantIn(token, link.settings.tenantClaim);
  if (!belongsTo(id, tenant)) {
    throw new CountersignError('refused', `The token is not for the tenant of the schedule ${id}.`);
  }
  return startWork(link, {
    work: { ...work, batch: name },
    tenant,
    token,
    id: `${name}-triggered-${new Date().toJSON()}`,
    triggered: true,
  });
}
