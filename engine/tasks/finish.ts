import type { Activities } from '../../protocol/messages.js';
import { isInDoubt } from '../../protocol/task.js';
import { endTask, openCalls } from '../../store/ending.js';
import { voidRequests } from '../../store/requests.js';
import { statusOf } from '../../store/status.js';
import { stopTask, withTask } from '../../store/tasks.js';
import { refTo, type Services } from '../services.js';

/** Stops a task, and ends it once no effect is in doubt. An abort waits only for what is being sent right now. */
export const finish =
  (services: Services): Activities['finish'] =>
  ({ taskId, stop: asked }) =>
    withTask(services.database, taskId, async (locked) => {
      const { sql, task } = locked;
      if (task.state !== 'running') return { status: 'ended', result: await statusOf(sql, task) };
      const stop = task.stop ?? asked;
      if (stop.code === asked.code) await stopTask(sql, taskId, asked);

      const calls = await openCalls(sql, taskId);
      const awaited = calls.filter((call) =>
        stop.code === 'aborted' ? call.state === 'in_flight' : isInDoubt(call.state),
      );
      if (awaited.length === 0)
        return { status: 'ended', result: await statusOf(sql, await endTask(locked, stop, calls)) };
      await voidRequests(locked);
      return { status: 'unsettled', calls: awaited.map((call) => refTo(services, call)) };
    });
