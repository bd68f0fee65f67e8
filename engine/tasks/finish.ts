import { CountersignError } from '../../protocol/errors.js';
import { FORGOTTEN, isInDoubt, NO_USAGE, type Stop } from '../../protocol/task.js';
import type { Sql } from '../../store/database.js';
import { endTask, openCalls } from '../../store/ending.js';
import { publishUnadmitted } from '../../store/events.js';
import { voidRequests } from '../../store/requests.js';
import { statusOf } from '../../store/status.js';
import { findSubmission } from '../../store/submissions.js';
import { stopTask, withTask } from '../../store/tasks.js';
import type { Ended, Unfinished } from '../reports.js';
import { refTo, type Services } from '../services.js';

/** A task that the database has lost leaves its ID free. If it is queued again, the sweeper reports it instead. */
async function unknownTask(sql: Sql, taskId: string, error: unknown): Promise<Ended> {
  if (!(error instanceof CountersignError && error.code === 'not_found')) throw error;
  if (!(await findSubmission(sql, taskId))?.envelope) await publishUnadmitted(sql, [taskId], FORGOTTEN);
  const incomplete = 'They were lost with its rows. `countersign recover` enters any that was sent.';
  return {
    status: 'ended',
    result: { taskId, status: 'failed', error: FORGOTTEN, effects: [], usage: NO_USAGE, incomplete },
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
    }).catch((error: unknown) => unknownTask(services.database.sql, taskId, error));
