import { CountersignError } from '../../protocol/errors.js';
import { isInDoubt, NO_USAGE, type Stop } from '../../protocol/task.js';
import { endTask, openCalls } from '../../store/ending.js';
import { voidRequests } from '../../store/requests.js';
import { statusOf } from '../../store/status.js';
import { stopTask, withTask } from '../../store/tasks.js';
import type { Ended, Unfinished } from '../reports.js';
import { refTo, type Services } from '../services.js';

/** A task that the database has lost ends as a refusal, which leaves its ID free. */
function unknownTask(taskId: string, error: unknown): Ended {
  if (!(error instanceof CountersignError && error.code === 'not_found')) throw error;
  const message = `${error.message} If it has been restored, run \`countersign recover\`, and start the task again.`;
  const incomplete = 'They were lost with its rows. `countersign recover` enters any that was sent.';
  return {
    status: 'ended',
    result: { taskId, status: 'failed', error: { code: 'refused', message }, effects: [], usage: NO_USAGE, incomplete },
  };
}

/** Stops a task, and ends it once no effect is in doubt and no child runs. An abort waits only for what is being sent right now. */
export const finish =
  (services: Services) =>
  ({ taskId, stop: asked }: { taskId: string; stop: Stop }): Promise<Ended | Unfinished> =>
    withTask<Ended | Unfinished>(services.database, taskId, async (locked) => {
      const { sql, task } = locked;
      if (task.state !== 'running') return { status: 'ended', result: await statusOf(sql, task) };
      const stop = task.stop ?? asked;
      if (stop.code === asked.code) await stopTask(sql, taskId, asked);

      const calls = await openCalls(sql, taskId);
      const awaited = calls.filter((call) =>
        stop.code === 'aborted' ? call.state === 'in_flight' : isInDoubt(call.state) || call.delegating,
      );
      if (awaited.length === 0)
        return { status: 'ended', result: await statusOf(sql, await endTask(locked, stop, calls)) };
      await voidRequests(locked);
      return { status: 'unfinished', calls: awaited.map((call) => refTo(services, call)) };
    }).catch((error: unknown) => unknownTask(taskId, error));
