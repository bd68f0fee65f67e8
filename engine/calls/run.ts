// Each state's next step. A step either reports to the workflow, or changes the rows and has them read again.

import { isDeepStrictEqual } from 'node:util';
import { hashOf } from '../../protocol/hash.js';
import { MANDATE_NODE } from '../../protocol/ids.js';
import type { CallRef } from '../../protocol/messages.js';
import type { CallResult, Pause } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { oneCallOf } from '../../protocol/work.js';
import { type CallRows, loadCallRows } from '../../store/call-rows.js';
import { delayCall, editOf, effectOf } from '../../store/calls.js';
import { openCalls } from '../../store/ending.js';
import { recordFailure } from '../../store/outcomes.js';
import { closeRequest, openRequest } from '../../store/requests.js';
import { leaveRun } from '../../store/runs.js';
import { finishAsApplied } from '../../store/settlement.js';
import { mayAct, noteProgress, withTask } from '../../store/tasks.js';
import { hasScopes } from '../../tool-registry/catalog.js';
import { awaitChildren } from '../children/delegate.js';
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
import { claimAndSend, type Outgoing } from './send.js';
import { consult, read } from './setbacks.js';
import { type CallState, stateOf, TOOL_CHANGED, unusedApproval } from './state.js';

type Step<State> = (dispatch: Dispatch, state: State) => Promise<CallReport | undefined> | Promise<void>;

const LOST = 'The worker that sent it was lost before it could say how that ended.';

const SETTLING: Pause = {
  status: 'settlement',
  detail: 'The provider has taken it, and it has yet to settle.',
};
/** A settlement wakes the call that waits for it, so this timer only guards against a lost signal. */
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
  delegating: awaitChildren,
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
  landed: ({ services, task, call, dispatchedAt }) =>
    withTask(services.database, task.id, async ({ sql }) => {
      // A failover may have put the effect back in doubt, and the model must not hear that it was reversed.
      if (stateOf(await loadCallRows(sql, task.id, call.key), dispatchedAt).name !== 'landed') return;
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

/** Takes a call that is ready up to the gate. Undefined if it does not get there, and then its rows say why. */
export async function prepare(job: Job): Promise<Outgoing | undefined> {
  const { services, task, call, tool } = job;
  // The time that the call was held must not count as a stall.
  if (call.line) await noteProgress(services.database.sql, task.id);
  const unfit = await whyUnfit(job);
  if (unfit || tool.effect === 'read') {
    await (unfit ? endUnsent(job, unfit) : read(job));
    return undefined;
  }

  const { preview } = tool.handlers;
  const previewed = preview ? await consult(job, preview as Handler) : { data: null };
  if (!previewed) return undefined;
  const facts = await factsOf(job, previewed.data);
  if (!('refusal' in facts)) return { dispatch: job, wish: { to: 'send', tool, facts } };
  await endUnsent(job, facts.refusal);
  return undefined;
}

async function attempt(job: Job): Promise<void> {
  const outgoing = await prepare(job);
  if (outgoing) await claimAndSend(job.services, [outgoing]);
}

export const takeStep = async (dispatch: Dispatch, state: CallState): Promise<CallReport | undefined> =>
  (await (NEXT[state.name] as Step<CallState>)(dispatch, state)) ?? undefined;

/** Returns a check to make before each step, which throws if a call's rows are as they were before its last step. */
export function spinGuard(): (rows: CallRows, state: CallState) => void {
  const before = new Map<string, unknown[]>();
  return ({ task, call, effect, original, requests, restoredAt }, { name }) => {
    const present = [name, task, call, effect, original, requests, restoredAt];
    if (isDeepStrictEqual(present, before.get(call.key)))
      throw new Error(`The step "${name}" neither reported nor changed a row. This is a bug.`);
    before.set(call.key, present);
  };
}

/** A restore can open a call again that its workflow has seen finish, and a call that waits may be waiting for that one. */
async function othersOpen({ services, task, call, restoredAt }: Dispatch): Promise<CallRef[] | undefined> {
  if (!restoredAt || restoredAt < task.createdAt) return undefined;
  const open = await openCalls(services.database.sql, task.id);
  return open.flatMap((other) => (other.key === call.key ? [] : refTo(services, other)));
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

/** Takes a call as far as it can go now. This is safe to run any number of times, on any worker, even at once. */
export const runTool =
  (services: Services) =>
  async ({ taskId, key }: { taskId: string; key: string }): Promise<CallReport> => {
    const guard = spinGuard();
    for (let dispatchedAt: Date | undefined; ; ) {
      const rows = await loadCallRows(services.database.sql, taskId, key);
      if (rows.task.run) {
        // Only a task's own workflow dispatches a single call, so that workflow serves it from now on.
        await leaveRun(services.database.sql, taskId);
        continue;
      }
      dispatchedAt ??= rows.now;
      const dispatch = { ...rows, services, dispatchedAt };
      const state = stateOf(rows, dispatchedAt);
      guard(rows, state);
      // An attempt that Temporal has given up on must not cut across the one that replaced it.
      if (state.name !== 'finished') services.host.signal().throwIfAborted();
      const report = await takeStep(dispatch, state);
      if (!report) continue;
      const waits = 'request' in report || 'retryAfterMs' in report;
      return { ...withFacts(dispatch, report), ...(waits && { others: await othersOpen(dispatch) }) };
    }
  };
