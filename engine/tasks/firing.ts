import { isOnCalendar } from '../../auth/calendar.js';
import { formatDuration } from '../../protocol/duration.js';
import { CATCH_UP_MS, firingOf } from '../../protocol/schedule.js';
import { findSchedules, type Schedule } from '../../store/schedules.js';
import type { LoopServices } from '../services.js';
import { refusal } from './caller.js';

/** How far Temporal's clock may run ahead of the database's. */
const CLOCK_TOLERANCE_MS = 30_000;

function objectionTo(schedule: Schedule, time: Date): string | undefined {
  const lateMs = schedule.now.getTime() - time.getTime();
  if (schedule.state === 'revoked') return `the grant of ${schedule.subject} was revoked. Create it again`;
  if (schedule.state === 'paused') return 'it is paused. Run `countersign schedule resume`';
  if (!isOnCalendar(schedule, time)) return 'that is not on its calendar. Use `countersign schedule trigger`';
  if (lateMs < -CLOCK_TOLERANCE_MS) return 'that is in the future';
  if (time < schedule.activeAt) return 'that is before it was created or last resumed';
  return lateMs > CATCH_UP_MS ? `that is more than ${formatDuration(CATCH_UP_MS)} ago` : undefined;
}

/** Anyone with access to Temporal can start a firing. All that they choose is its ID, so that is checked in full. */
export async function checkFiring(
  { database }: LoopServices,
  taskId: string,
): Promise<{ schedule: Schedule; scheduledAt: Date }> {
  const firing = firingOf(taskId);
  const [schedule] = firing ? await findSchedules(database.sql, firing.scheduleId) : [];
  if (!firing || schedule?.id !== firing.scheduleId) {
    throw refusal('The task has neither a token nor a schedule. Start tasks through the client or `countersign run`.');
  }
  const { scheduledAt } = firing;
  const objection = objectionTo(schedule, scheduledAt);
  if (objection) throw refusal(`The schedule ${schedule.id} cannot fire at ${scheduledAt.toJSON()}: ${objection}.`);
  return { schedule, scheduledAt };
}
