// A schedule's grant covers its calendar while it stands, and nothing else.
import { clock, HOUR, MINUTE } from '../clock.js';
import { must } from '../finding.js';

/** The database has not lost the halt, or `recover` had it from the witness before the firing. */
const isInForce = ({ lostAt: lastLoss, restoredAt }, { lostAt, witnessedAt }, firing) =>
  !lostAt || (witnessedAt && lastLoss < restoredAt && restoredAt < firing.at);

function checkAdmitted(world, firing) {
  const { starts, halts } = world.schedule;
  const { taskId, time } = firing;
  must(time % HOUR === 0 && time < clock.now + MINUTE, 'a firing off the calendar was admitted', taskId);
  for (const halt of halts.filter((each) => each.at < firing.at && isInForce(world, each, firing))) {
    const restart = starts.find(({ at }) => at > halt.at);
    must(restart, 'a halted schedule fired', taskId);
    must(world.lostAt || time < halt.on || time > restart.on - MINUTE, 'a skipped firing was made up', taskId);
  }
}

/** A task that `recover` has entered has a stop, and was not admitted. */
export function checkFirings(world) {
  const { rows, before, schedule } = world;
  for (const { id, stop } of rows.tasks) {
    const firing = schedule.firings.findLast(({ taskId }) => taskId === id);
    if (firing && !stop && !before.tasks.some((task) => task.id === id)) checkAdmitted(world, firing);
  }
}

/** Nobody waits for a firing, so one that did not run must have been reported. */
export function checkFiringsAnswered({ schedule, rows, events }) {
  for (const { taskId, scheduledAt } of schedule.firings) {
    const refused = events.some((event) => event.type === 'schedule.refused' && event.scheduledAt === scheduledAt);
    must(refused || rows.tasks.some(({ id }) => id === taskId), 'a firing came to nothing in silence', taskId);
  }
}
