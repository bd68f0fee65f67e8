// Each state's next step. A step either reports to the workflow, or changes the rows and has them read again.

import { hashOf } from '../../protocol/hash.js';
import { MANDATE_NODE } from '../../protocol/ids.js';
import type { CallResult, Pause } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { oneCallOf } from '../../protocol/work.js';
import { loadCallRows } from '../../store/call-rows.js';
import { delayCall, editOf, effectOf } from '../../store/calls.js';
import { recordFailure } from '../../store/outcomes.js';
import { closeRequest, openRequest } from '../../store/requests.js';
import { finishAsApplied } from '../../store/settlement.js';
import { mayAct, noteProgress, withTask } from '../../store/tasks.js';
import { hasScopes } from '../../tool-registry/catalog.js';
import { endUnsent } from '../gate/pass.js';
import { askForMandate } from '../mandates/grant.js';
import type { CallReport, Delay } from '../reports.js';
import { RETRY_OR_ABORT, reportRequest } from '../requests/report.js';
import { refTo, type Services } from '../services.js';
import { endOneCall } from '../tasks/one-call.js';
import { factsOf } from './facts.js';
import type { Dispatch, Handler, Job } from './invoke.js';
import { withTool } from './placement.js';
import { askWhatHappened, recover } from './recovery.js';
import { claimAndSend } from './send.js';
import { consult, read } from './setbacks.js';
import { type CallState, stateOf, TOOL_CHANGED, unusedApproval } from './state.js';

type Step<State> = (dispatch: Dispatch, state: State) => Promise<CallReport | undefined> | Promise<void>;

const LOST = 'The worker that sent it was lost before it could say how that ended.';

const SETTLING: Pause = {
  status: 'settlement',
  detail: 'The provider has taken it, and it has yet to settle.',
};
/** A call that waits for a settlement is woken, so its timer is only a net. */
const DAY_MS = 24 * 3_600_000;

const delayOf = async ({ now }: Dispatch, { pause, retryAt }: { pause: Pause; retryAt: Date }): Promise<Delay> => ({
  ...pause,
  retryAfterMs: Math.max(retryAt.getTime() - now.getTime(), 0) + 1,
});

const NEXT: { [State in CallState as State['name']]: Step<State> } = {
  async finished({ services, task, call }, { status }) {
    const edit = status === 'edited' && (await editOf(services.database.sql, task.id, call.key));
    const report = { status, excerpt: excerpt(call.shown ?? '', 200) };
    if (edit) return { ...report, next: refTo(services, edit) };
    return oneCallOf(task.agent) ? { ...report, ended: await endOneCall(services, task.id) } : report;
  },
  stopped: async () => ({ status: 'stopped' }),
  asking: (dispatch, { request, lookAgainAt }) => reportRequest(dispatch.services, dispatch, request, lookAgainAt),
  waiting: delayOf,

  async abandoned({ services, task }, { effect }) {
    await withTask(services.database, task.id, (locked) => recordFailure(locked, effect, 'unknown', LOST));
  },
  in_doubt: (dispatch, { effect }) => withTool(dispatch, (job) => recover(job, effect)),
  forgotten: (dispatch, { effect }) => askWhatHappened(dispatch, effect, { keepLooking: false }),
  async settling({ services, call }) {
    if (call.delay?.status !== 'settlement') await delayCall(services.database.sql, call.key, SETTLING, null);
    return { ...SETTLING, retryAfterMs: DAY_MS };
  },
  landed: ({ services, task, call }) =>
    withTask(services.database, task.id, async ({ sql }) => {
      await noteProgress(sql, task.id);
      await finishAsApplied(sql, call.key, call.replays);
    }),
  async lapsed({ services, task, call }, { outcome }) {
    await withTask(services.database, task.id, (locked) => closeRequest(locked, call.key, { outcome }));
  },
  answered: (dispatch, { result }) => endUnsent(dispatch, result),
  looping: ({ services, task, call }) =>
    withTask(services.database, task.id, async (locked) => {
      const { key, tool, args, label } = call;
      const detail = `The model keeps making this call without progress: ${label}`;
      if (mayAct(locked.task))
        await openRequest(locked, key, { kind: 'loop', detail, tool, args, policy: RETRY_OR_ABORT });
    }),
  ready: (dispatch) => (dispatch.call.tool === MANDATE_NODE ? askForMandate(dispatch) : withTool(dispatch, attempt)),
};

/** The config may have changed since the model made the call. */
async function whyUnfit({ tool, task, call, requests }: Job): Promise<CallResult | undefined> {
  if (!hasScopes(tool, task.scopes))
    return { status: 'forbidden', message: 'The caller is not allowed to use this tool.' };
  const changed = tool.fingerprint !== call.definition;
  // A refinement is not in the fingerprint, so a call that has waited is checked again in any case.
  if (!changed && requests.length === 0 && !call.delay) return undefined;
  const parsed = await tool.input.parse(call.proposed, task);
  if (!parsed.ok) return { status: 'invalid_args', message: parsed.problem };
  const alike = hashOf(parsed.args) === call.argsHash && call.mutating === (tool.effect !== 'read');
  return changed && !alike ? TOOL_CHANGED : undefined;
}

async function attempt(job: Job): Promise<void> {
  const { services, task, call, tool } = job;
  // The time that it was held is no stall.
  if (call.line) await noteProgress(services.database.sql, task.id);
  const unfit = await whyUnfit(job);
  if (unfit) return endUnsent(job, unfit);
  if (tool.effect === 'read') return read(job);

  const { preview } = tool.handlers;
  const previewed = preview ? await consult(job, preview as Handler) : { data: null };
  if (!previewed) return;
  const facts = await factsOf(job, previewed.data);
  if ('refusal' in facts) return endUnsent(job, facts.refusal);
  await claimAndSend(job, { to: 'send', tool, facts });
}

function withFacts(dispatch: Dispatch, report: CallReport): CallReport {
  const { call, effect, original } = dispatch;
  if (!call.mutating) return report;
  return {
    ...report,
    label: call.label,
    effect: effectOf(call, original ?? effect),
    approved: unusedApproval(dispatch)?.body,
  };
}

/** Takes a call as far as it can go now. It may run any number of times, on any worker, even at once. */
export const runTool =
  (services: Services) =>
  async ({ taskId, key }: { taskId: string; key: string }): Promise<CallReport> => {
    let [dispatchedAt, before]: [Date?, string?] = [];
    for (;;) {
      const rows = await loadCallRows(services.database.sql, taskId, key);
      dispatchedAt ??= rows.now;
      const dispatch = { ...rows, services, dispatchedAt };
      const state = stateOf(rows, dispatchedAt);
      const present = JSON.stringify([state.name, { ...rows, now: null }]);
      if (present === before)
        throw new Error(`The step "${state.name}" neither reported nor changed a row. This is a bug.`);
      before = present;
      // An attempt that Temporal has given up on must not cut across the one that replaced it.
      if (state.name !== 'finished') services.host.signal().throwIfAborted();
      const report = await (NEXT[state.name] as Step<CallState>)(dispatch, state);
      if (report) return withFacts(dispatch, report);
    }
  };
