// The state of a call, from its rows alone. `run.ts` has each state's next step.
import { KINDS } from '../../protocol/request-kinds.js';
import { type CallResult, dependsOnOthers, type Pause, type ResultStatus } from '../../protocol/task.js';
import type { CallRows } from '../../store/call-rows.js';
import type { Call, Standing } from '../../store/calls.js';
import type { LedgerRow } from '../../store/ledger.js';
import { hasExpired, type Request } from '../../store/requests.js';
import { mayAct } from '../../store/tasks.js';

export type CallState =
  /** The call has its result. */
  | { name: 'finished'; status: ResultStatus }
  /** A read that has recorded its children, and waits for them even if its task is stopped. */
  | { name: 'delegating' }
  /** The call's task may start nothing new. */
  | { name: 'stopped' }
  /** A request is open. For a doubt, a lookup may be due meanwhile. */
  | { name: 'asking'; request: Request; lookAgainAt: Date | null }
  /** The call waits for a timer, a hold, another call or a worker. */
  | { name: 'waiting'; pause: Pause; retryAt: Date }
  /** Another attempt claimed the send and is gone, since a live sender records its outcome before it looks again. */
  | { name: 'abandoned'; effect: LedgerRow }
  /** Nobody knows how the call's last send ended. */
  | { name: 'in_doubt'; effect: LedgerRow }
  /** A send that the ledger had forgotten. Only a person can say what became of it. */
  | { name: 'forgotten'; effect: LedgerRow }
  /** The bank has taken the call's effect, or the one that it replays, and the model waits to read how that settles. */
  | { name: 'settling' }
  /** The effect is applied, and the call waits for no settlement. */
  | { name: 'landed' }
  /** The call's open request has passed its deadline, or asks for an approval or a mandate from before a restore. */
  | { name: 'lapsed'; outcome: 'expired' | 'void' }
  /** A request has closed in a way that ends the call. */
  | { name: 'answered'; result: CallResult }
  /** The call repeats earlier calls, and nobody has been asked yet. */
  | { name: 'looping' }
  /** A read may run, and a mutating call may try the gate. */
  | { name: 'ready' };

export const TOOL_CHANGED: CallResult = {
  status: 'invalid_args',
  message: 'The tool has changed. Nothing was done: call it again.',
};

export const rejected = (reason: string | null | undefined): CallResult => ({
  status: 'rejected',
  message: `An approver rejected this: ${reason ?? 'no reason was given.'}`,
});

/** The result that a closed request gives its call, or undefined if the call goes on. */
function resultOf({ kind, outcome, reason }: Request): CallResult | undefined {
  const { verdicts, fallback } = KINDS[kind];
  if (!fallback) return undefined;
  if (!verdicts.includes('approve')) return fallback;
  // The gate sends a call that is approved, and asks again for one whose request was withdrawn.
  if (outcome === 'approve' || outcome === 'void') return undefined;
  return outcome === 'reject' ? rejected(reason) : fallback;
}

/**
 * Whether a pause is over. A call's own timer must run out, but a call that waits for another looks again at each
 * dispatch.
 */
function isDue({ delay, retryAt, delayedAt }: Call, dispatchedAt: Date): boolean {
  if (retryAt === null) return false;
  return retryAt <= dispatchedAt || (dependsOnOthers(delay) && (delayedAt === null || delayedAt < dispatchedAt));
}

function paused(call: Call, dispatchedAt: Date): CallState | undefined {
  const { delay: pause, retryAt } = call;
  if (!pause || !retryAt || isDue(call, dispatchedAt)) return undefined;
  return { name: 'waiting', pause, retryAt };
}

/** A stopped task still sees its doubts resolved, unless it was aborted: then they get a workflow of their own. */
function stateInDoubt({ task, call, requests }: CallRows, effect: LedgerRow, dispatchedAt: Date): CallState {
  if (task.stop?.code === 'aborted' && task.state === 'running') return { name: 'stopped' };
  const request = requests.at(-1);
  if (request?.outcome === null && !isDue(call, dispatchedAt))
    return { name: 'asking', request, lookAgainAt: call.retryAt };
  if (effect.stub) return { name: 'forgotten', effect };
  return paused(call, dispatchedAt) ?? { name: 'in_doubt', effect };
}

function stateApplied({ task }: CallRows, { state, settlement }: Standing): CallState {
  return { name: state === 'applied' && settlement === 'pending' && mayAct(task) ? 'settling' : 'landed' };
}

/** A request from before a restore is not trusted, because the database may have lost its rejection. */
export const predatesRestore = ({ restoredAt }: CallRows, { body }: Request): boolean =>
  restoredAt !== null && new Date(body.openedAt) < restoredAt;

/** The call's line has been run again since the request opened, so the request's expiry no longer ends the call. */
export const predatesRenewal = ({ call }: CallRows, { body }: Request): boolean =>
  call.renewedAt !== null && new Date(body.openedAt) < call.renewedAt;

/** Nothing has been sent, or nothing that was sent changed anything. */
function stateUnsent(rows: CallRows, dispatchedAt: Date): CallState {
  const { task, call, original, requests, now } = rows;
  if (original) return stateApplied(rows, original);
  if (!mayAct(task)) return { name: 'stopped' };
  const request = requests.at(-1);
  if (request?.outcome === null) {
    if (hasExpired(request, now)) return { name: 'lapsed', outcome: 'expired' };
    if (request.body.policy.approve && predatesRestore(rows, request)) return { name: 'lapsed', outcome: 'void' };
    return { name: 'asking', request, lookAgainAt: null };
  }
  const pause = paused(call, dispatchedAt);
  if (pause) return pause;
  const result = request?.outcome && !predatesRenewal(rows, request) && resultOf(request);
  if (result) return { name: 'answered', result };
  return call.looping ? { name: 'looping' } : { name: 'ready' };
}

/** A pause that began after `dispatchedAt` is the workflow's to wait out, however short it is. */
export function stateOf(rows: CallRows, dispatchedAt: Date): CallState {
  const { call, effect } = rows;
  if (call.status) return { name: 'finished', status: call.status };
  if (call.delegating) return { name: 'delegating' };
  if (!effect) return stateUnsent(rows, dispatchedAt);
  switch (effect.state) {
    case 'not_applied':
      return stateUnsent(rows, dispatchedAt);
    case 'in_flight':
      return { name: 'abandoned', effect };
    case 'unknown':
      return stateInDoubt(rows, effect, dispatchedAt);
    case 'applied':
    case 'released':
      return stateApplied(rows, effect);
  }
}

export const lastApproval = ({ requests }: Pick<CallRows, 'requests'>): Request | undefined =>
  requests.findLast(({ kind }) => kind === 'approval');

/** The call's approval, for as long as nothing may have been applied under it. Until then, a rejection counts. */
export function unusedApproval(rows: CallRows): Request | undefined {
  const approval = lastApproval(rows);
  const unsent = rows.call.status === null && (rows.effect?.state ?? 'not_applied') === 'not_applied';
  return unsent && approval?.outcome === 'approve' ? approval : undefined;
}
