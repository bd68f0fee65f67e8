import { randomUUID } from 'node:crypto';
import { WorkflowFailedError } from '@temporalio/client';
import { checkCalendar, nextFiring } from '../auth/calendar.js';
import type { Envelope } from '../auth/envelope.js';
import { CountersignError } from '../protocol/errors.js';
import { belongsTo } from '../protocol/ids.js';
import { GRANT_WORKFLOW, type Granted, type Refused } from '../protocol/messages.js';
import { type Calendar, scheduleIdOf } from '../protocol/schedule.js';
import type { TaskStatus } from '../protocol/task.js';
import { checkWork } from '../protocol/work.js';
import { findSchedules, markDeleted, markPaused, type Schedule } from '../store/schedules.js';
import { removeSubmission } from '../store/submissions.js';
import type { Link } from '../temporal/link.js';
import { findTimer, isTimerOf, putTimer, renewTimer, startsOurTasks, unlessMissing } from '../temporal/timers.js';
import type { Caller } from './caller.js';
import type { Context } from './operation.js';
import { noWorker } from './status.js';
import { sealFor, submit, tenantOfCaller, tokenOf } from './submit.js';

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

async function requestGrant(context: Context, contents: Omit<Envelope, 'taskId'>): Promise<Granted> {
  const { link } = context;
  const { taskQueue } = link.settings;
  // No tenant's task has such an ID, so the envelope cannot be used to start one.
  const workflowId = `schedule:${randomUUID()}`;
  const args = [await sealFor(context, { ...contents, taskId: workflowId })];
  const options = { workflowId, taskQueue, args, workflowExecutionTimeout: GRANT_DEADLINE } as const;
  const answer: Granted | Refused = await link
    .use((temporal) => temporal.workflow.execute(GRANT_WORKFLOW, options))
    .catch((error: unknown) => {
      if (!(error instanceof WorkflowFailedError)) throw error;
      throw new CountersignError('unavailable', `The token could not be verified. ${noWorker(taskQueue).lastError}`);
    });
  if (answer.status === 'granted') return answer;
  const { code, message } = (await removeSubmission(link.sql, workflowId))?.error ?? answer.error;
  throw new CountersignError(code === 'conflict' ? 'conflict' : 'refused', message);
}

export async function renewSchedules(link: Link): Promise<void> {
  for (const schedule of await findSchedules(link.sql)) await renewTimer(link, schedule);
}

/** Creating the same schedule again changes nothing, and restores whatever Temporal has lost of it. */
export async function createSchedule(
  context: Context,
  caller: Caller,
  { name, agent, goal, input, ...given }: Calendar & { name: string; agent: string; goal: string; input?: unknown },
): Promise<ScheduleListing> {
  const work = { agent, goal, input };
  checkWork(work);
  const calendar = checkCalendar(given);
  scheduleIdOf(tenantOfCaller(context, caller), name);
  const { id, tenant, paused, grantId } = await requestGrant(context, {
    ...work,
    token: tokenOf(caller),
    schedule: { name, ...calendar },
  });
  await putTimer(context.link, { id, name, tenant, work, grantId, ...calendar }, paused);
  return listingOf({ id, work, ...calendar }, paused ? 'paused' : 'active');
}

export async function describeSchedule(link: Link, schedule: Schedule): Promise<ScheduleListing> {
  if (schedule.state !== 'active') return listingOf(schedule, schedule.state);
  const found = await findTimer(link, schedule.id);
  if (!found) return listingOf(schedule, 'missing');
  return listingOf(schedule, found.state.paused ? 'paused' : 'active');
}

export async function pauseSchedule(link: Link, schedule: Schedule, paused: boolean): Promise<ScheduleListing> {
  if (!paused) checkStanding(schedule);
  await markPaused(link.sql, schedule, paused);
  if (isTimerOf(schedule, await findTimer(link, schedule.id))) {
    await link.use((temporal) => temporal.schedule.getHandle(schedule.id)[paused ? 'pause' : 'unpause']());
  } else if (!paused) {
    await putTimer(link, schedule, false);
  }
  return describeSchedule(link, (await findSchedules(link.sql, schedule.id))[0] ?? schedule);
}

/**
 * Deletes a schedule, and lets the tasks that it has started run on. There is no `row` if only Temporal has the
 * schedule.
 */
export async function deleteSchedule(link: Link, id: string, row?: Schedule): Promise<void> {
  // The row goes last, so that a failure in between can be mended by deleting again.
  if (row) await markPaused(link.sql, row, true);
  await link.use((temporal) => temporal.schedule.getHandle(id).delete().catch(unlessMissing));
  if (row) await markDeleted(link.sql, row);
}

/** Whether only Temporal has the schedule, as after a restore. */
export async function isForgotten(link: Link, id: string, tenant: string | undefined): Promise<boolean> {
  if (tenant !== undefined && !belongsTo(id, tenant)) return false;
  return (await findSchedules(link.sql, id)).length === 0 && startsOurTasks(link, await findTimer(link, id));
}

function checkStanding({ id, state, subject }: Schedule): void {
  if (state !== 'revoked') return;
  throw new CountersignError('refused', `The grant of ${subject} for ${id} was revoked. Create the schedule again.`);
}

/** Runs a schedule's work now, as the token's holder: the standing grant covers nothing off its calendar. */
export async function triggerSchedule(context: Context, caller: Caller, schedule: Schedule): Promise<TaskStatus> {
  const { id, name, work } = schedule;
  checkStanding(schedule);
  if (!belongsTo(id, tenantOfCaller(context, caller)))
    throw new CountersignError('refused', `The token is not for the tenant of the schedule ${id}.`);
  return submit(context, caller, `${name}-triggered-${new Date().toJSON()}`, { ...work, batch: name }, true);
}
