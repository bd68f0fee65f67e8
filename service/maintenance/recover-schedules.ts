// Schedules after the loss of either store, compared in both directions.
import { findSchedules, markPaused } from '../../store/schedules.js';
import type { Link } from '../../temporal/link.js';
import { findTimer, isTimerOf, listTimers, putTimer } from '../../temporal/timers.js';

export interface ScheduleRecovery {
  /** The schedules that Temporal had lost, now created again. Firings missed meanwhile are not made up. */
  schedules: string[];
  /** The schedules that may have been deleted, replaced or paused since the backup. Each waits for a person. */
  pausedSchedules: string[];
  /** The schedules that Temporal fires and the ledger has no standing grant for, so that each firing is refused. */
  forgottenSchedules: string[];
}

export async function forgottenSchedules(link: Link): Promise<string[]> {
  const timers = await listTimers(link);
  // The rows are read second, since a schedule that is being created gets its row first.
  const grants = new Map((await findSchedules(link.sql)).map((schedule) => [schedule.id, schedule]));
  const forgotten = timers.filter((timer) => {
    const grant = grants.get(timer.scheduleId);
    return !grant || !isTimerOf(grant, timer) || (grant.state === 'paused' && !timer.state.paused);
  });
  return forgotten.map(({ scheduleId }) => scheduleId).sort();
}

/**
 * `restored`: the ledger has gone back in time, so what Temporal lacks may have been deleted on purpose. Such a schedule
 * is paused in its row, where a later run finds it and leaves it alone.
 */
export async function recoverSchedules(link: Link, restored: boolean): Promise<ScheduleRecovery> {
  const schedules: string[] = [];
  const pausedSchedules: string[] = [];
  for (const schedule of await findSchedules(link.sql)) {
    if (schedule.state === 'revoked') continue;
    const timer = await findTimer(link, schedule.id);
    const active = schedule.state === 'active';
    if (!timer && !restored) {
      if (!active) continue;
      await putTimer(link, schedule, false);
      schedules.push(schedule.id);
    } else if (!isTimerOf(schedule, timer) || (restored && active && timer.state.paused)) {
      await markPaused(link.sql, schedule, true);
      pausedSchedules.push(schedule.id);
    }
  }
  return { schedules, pausedSchedules, forgottenSchedules: await forgottenSchedules(link) };
}
