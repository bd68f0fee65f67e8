import { CountersignError } from '../../protocol/errors.js';
import type { Someone } from '../../protocol/identity.js';
import { DEFAULT_EXPIRY_MS, OPERATOR } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { loadCallRows } from '../../store/call-rows.js';
import type { Database } from '../../store/database.js';
import { closeRequest, findRequest, hasExpired, openRequest } from '../../store/requests.js';
import { withTask } from '../../store/tasks.js';
import { aboutEffect } from '../calls/doubt.js';
import type { CallReport } from '../reports.js';
import type { Services } from '../services.js';
import { reportRequest } from './report.js';

/** Opens the request that frees an applied effect's business key, and returns its ID. */
export function requestRelease(
  database: Database,
  taskId: string,
  key: string,
  reason: string,
  { subject: askedBy, verified }: Someone,
): Promise<string> {
  return withTask(database, taskId, async (locked) => {
    const { call, effect, requests } = await loadCallRows(locked.sql, taskId, key);
    if (effect?.state !== 'applied') {
      const state = effect?.state.replace('_', ' ') ?? 'not in the ledger';
      throw new CountersignError('refused', `Only an applied effect can be released, and this one is ${state}.`);
    }
    const open = requests.find(({ outcome }) => outcome === null);
    if (open) throw new CountersignError('conflict', `Its release is already asked for, as ${open.id}.`);
    const rules = effect.rules ?? OPERATOR;
    return openRequest(locked, key, {
      ...aboutEffect({ call, requests }, effect),
      kind: 'release',
      detail: `Approving says that this was undone, and lets it happen again. Asked for by ${askedBy}. The reason given: ${excerpt(reason)}`,
      askedBy,
      ...(!verified && { unverified: true }),
      policy: { approve: rules, reject: rules },
      expiresInMs: DEFAULT_EXPIRY_MS,
    });
  });
}

/** Says how a release request stands. The signature that decides it is what frees the business key. */
export const awaitRelease =
  (services: Services) =>
  async ({ taskId, requestId }: { taskId: string; requestId: string }): Promise<CallReport> => {
    const { request, ...moment } = await withTask(services.database, taskId, async (locked) => {
      const { sql, task, now } = locked;
      const found = await findRequest(sql, taskId, requestId);
      if (found?.kind !== 'release') return { task, now, request: undefined };
      if (found.outcome || !hasExpired(found, now)) return { task, now, request: found };
      await closeRequest(locked, found.topic, { outcome: 'expired' });
      return { task, now, request: undefined };
    });
    if (request && !request.outcome) return reportRequest(services, moment, request);
    if (request?.outcome === 'approve') return { status: 'ok' };
    return { status: request?.outcome === 'reject' ? 'rejected' : 'expired' };
  };
