// How long the tasks of a killed worker stand still, by Temporal's own account of them.
import { setTimeout as sleep } from 'node:timers/promises';
import proto from '@temporalio/proto';

const { PENDING_ACTIVITY_STATE_STARTED } = proto.temporal.api.enums.v1.PendingActivityState;
const POLL_MS = 200;

const millisecondsOf = (timestamp) => Number(timestamp?.seconds ?? 0) * 1000 + (timestamp?.nanos ?? 0) / 1e6;

/**
 * Milliseconds from `killedAt` until a living worker has started the last of the activities that died with the
 * process, and of the workflow tasks that were pending. It polls, so it errs on the long side. Undefined if there were none.
 */
export async function timeTakeover({ temporal, taskIds, pid, killedAt, signal }) {
  const running = ({ state }) => state === PENDING_ACTIVITY_STATE_STARTED;
  const byVictim = ({ lastWorkerIdentity }) => lastWorkerIdentity?.startsWith(`${pid}@`);

  async function follow(taskId) {
    const look = async () => (await temporal.workflow.getHandle(taskId).describe()).raw;
    let seen = await look();
    const orphans = seen.pendingActivities
      .filter((each) => running(each) && byVictim(each))
      .map((each) => each.activityId);
    const stuck = ({ pendingActivities, pendingWorkflowTask }) =>
      pendingActivities.some((each) => orphans.includes(each.activityId) && (!running(each) || byVictim(each))) ||
      (pendingWorkflowTask && millisecondsOf(pendingWorkflowTask.startedTime) < killedAt);
    if (!stuck(seen)) return [];
    while (stuck(seen)) seen = await sleep(POLL_MS, undefined, { signal }).then(look);
    return [Date.now() - killedAt];
  }

  const times = (await Promise.all(taskIds.map(follow))).flat();
  return times.length > 0 ? Math.max(...times) : undefined;
}
