import { CountersignError } from './errors.js';
import { taskIdOf } from './ids.js';
import { excerpt } from './text.js';

export interface Calendar {
  cron: string;
  timeZone: string;
}

/** A firing that no worker has admitted by then is too stale to act on. */
export const CATCH_UP_MS = 7 * 24 * 3_600_000;

/** Temporal makes a firing's task ID by adding its time to the schedule's ID. */
const FIRING = /^(.+)-(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)$/;

export function scheduleIdOf(tenant: string, name: unknown): string {
  if (typeof name !== 'string' || !/^\w[\w.-]{0,63}$/.test(name)) {
    throw new CountersignError(
      'invalid_input',
      `"${excerpt(String(name))}" cannot name a schedule. Use up to 64 letters, digits, dots, dashes and underscores.`,
    );
  }
  return taskIdOf(tenant, name);
}

/** Undefined unless the ID spells a real time in the one way that Temporal does, so that a time has one task. */
export function firingOf(taskId: string): { scheduleId: string; scheduledAt: Date } | undefined {
  const [, scheduleId, time = ''] = FIRING.exec(taskId) ?? [];
  const scheduledAt = new Date(time);
  return scheduleId && scheduledAt.toJSON()?.replace('.000', '') === time ? { scheduleId, scheduledAt } : undefined;
}
