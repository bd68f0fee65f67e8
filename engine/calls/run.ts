import type { Activities, CallReport } from '../../protocol/messages.js';
import { excerpt } from '../../protocol/text.js';
import { type CallRows, loadCallRows } from '../../store/call-rows.js';
import { effectOf } from '../../store/calls.js';
import { isUnsettled } from '../../store/ledger.js';
import { hasExpired } from '../../store/requests.js';
import { mayAct } from '../../store/tasks.js';
import { questionOf } from '../requests/question.js';
import type { Services } from '../services.js';
import { advance } from './advance.js';

/** How a call stands by its rows, or nothing if there is work to do. A timer set after `since` is the workflow's to wait. */
async function standing(services: Services, rows: CallRows, since: Date): Promise<CallReport | undefined> {
  const { task, call, effect, requests, now } = rows;
  if (call.status) return { status: call.status, excerpt: excerpt(call.shown ?? '', 200) };
  if (effect?.state === 'in_flight') return undefined;
  // A stopped task still sees its effects settled, unless it was aborted: then they get a workflow of their own.
  const abandoned = task.stop?.code === 'aborted' && task.state === 'running';
  if (isUnsettled(effect) ? abandoned : !mayAct(task)) return { status: 'stopped' };

  const due = call.retryAt !== null && call.retryAt <= since;
  const request = requests.at(-1);
  if (request && !request.outcome) {
    const inDoubt = request.kind === 'unknown_outcome';
    return hasExpired(request, now) || (inDoubt && due)
      ? undefined
      : questionOf(services, rows, request, inDoubt ? call.retryAt : null);
  }
  if (due || !call.delay || !call.retryAt) return undefined;
  return { ...call.delay, retryAfterMs: Math.max(call.retryAt.getTime() - now.getTime(), 0) + 1 };
}

/** Takes a call as far as it can go now. It may run any number of times, on any worker, even at once. */
export const runTool =
  (services: Services): Activities['runTool'] =>
  async ({ taskId, key }) => {
    for (let since: Date | undefined; ; ) {
      const rows = await loadCallRows(services.database.sql, taskId, key);
      since ??= rows.now;
      const report = await standing(services, rows, since);
      const { call, effect } = rows;
      if (report)
        return call.mutating ? { ...report, label: call.label, effect: effectOf(call, effect?.state) } : report;
      // An attempt that Temporal has given up on must not cut across the one that replaced it.
      services.host.signal().throwIfAborted();
      await advance(services, rows);
    }
  };
