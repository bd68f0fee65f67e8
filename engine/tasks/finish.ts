import type { Activities } from '../../protocol/messages.js';
import { endTask, openCalls } from '../../store/ending.js';
import { isUnsettled } from '../../store/ledger.js';
import { voidRequests } from '../../store/requests.js';
import { statusOf } from '../../store/status.js';
import { stopTask, withTask } from '../../store/tasks.js';
import { refTo, type Services } from '../services.js';

/** Stops a task, and ends it once no effect is unsettled. An abort waits only for what is being sent right now. */
export const finish =
  (services: Services): Activities['finish'] =>
  ({ taskId, stop: asked }) =>
    withTask(services.database, taskId, async (locked) => {
      const { sql, task } = locked;
      if (task.state !== 'running') return { status: 'ended', result: await statusOf(sql, task) };
      const stop = task.stop ?? asked;
      if (!task.stop) await stopTask(sql, taskId, stop);

      const calls = await openCalls(sql, taskId);
      const awaited = calls.filter((call) =>
        stop.code === 'aborted' ? call.state === 'in_flight' : isUnsettled(call),
      );
      if (awaited.length === 0)
        return { status: 'ended', result: await statusOf(sql, await endTask(locked, stop, calls)) };
      await voidRequests(locked);
      return { status: 'unsettled', calls: awaited.map((call) => refTo(services, call)) };
    });
