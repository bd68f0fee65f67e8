// How long tasks stand still after a worker is killed, by the times in Temporal's histories.
import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 3000;

/** An undo has its row before it has a workflow. */
const unlessUnstarted = (error) =>
  error.name === 'WorkflowNotFoundError' || error.cause?.code === 5 ? {} : Promise.reject(error);

const timeOf = ({ eventTime }) => Number(eventTime.seconds) * 1000 + eventTime.nanos / 1e6;

/** For each piece of work that was scheduled before the kill, the event that shows it going ahead, if there is one yet. */
function sequels(events, killedAt) {
  const before = events.filter((event) => timeOf(event) <= killedAt);
  // Only an activity's last attempt is recorded, so one that died with the worker has a start after the kill.
  const activities = before
    .filter((event) => event.activityTaskScheduledEventAttributes)
    .map(({ eventId }) =>
      // One that times out unstarted was left on a queue that a deploy has removed.
      events.find((event) =>
        (
          event.activityTaskStartedEventAttributes ?? event.activityTaskTimedOutEventAttributes
        )?.scheduledEventId.equals(eventId),
      ),
    );
  const latest = before.findLastIndex((event) => event.workflowTaskScheduledEventAttributes);
  return [...activities, events.slice(Math.max(latest, 0)).find((event) => event.workflowTaskCompletedEventAttributes)];
}

/** Milliseconds from the kill until the last work that these tasks had pending went ahead. */
export async function timeTakeover(temporal, taskIds, killedAt, signal) {
  async function follow(taskId) {
    for (;;) {
      await sleep(POLL_MS, undefined, { signal });
      const { events } = await temporal.workflow.getHandle(taskId).fetchHistory().catch(unlessUnstarted);
      if (!events) return [];
      const found = sequels(events, killedAt);
      if (found.every(Boolean)) return found.filter((event) => !event.activityTaskTimedOutEventAttributes).map(timeOf);
    }
  }
  return Math.round(Math.max(killedAt, ...(await Promise.all(taskIds.map(follow))).flat()) - killedAt);
}
