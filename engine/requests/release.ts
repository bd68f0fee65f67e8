import type { Activities } from '../../protocol/messages.js';
import { closeRequest, findRequest, hasExpired } from '../../store/requests.js';
import { withTask } from '../../store/tasks.js';
import type { Services } from '../services.js';
import { questionOf } from './question.js';

/** Says how a release request stands. The signature that decides it is what frees the business key. */
export const awaitRelease =
  (services: Services): Activities['awaitRelease'] =>
  async ({ taskId, requestId }) => {
    const { request, ...moment } = await withTask(services.database, taskId, async (locked) => {
      const { sql, task, now } = locked;
      const found = await findRequest(sql, taskId, requestId);
      if (found?.kind !== 'release') return { task, now, request: undefined };
      if (found.outcome || !hasExpired(found, now)) return { task, now, request: found };
      await closeRequest(locked, found.topic, { outcome: 'expired' });
      return { task, now, request: undefined };
    });
    if (request && !request.outcome) return questionOf(services, moment, request);
    if (request?.outcome === 'approve') return { status: 'ok' };
    return { status: request?.outcome === 'reject' ? 'rejected' : 'expired' };
  };
