// Resolving a doubt: by a lookup, by a resend that cannot pay twice, or by a person.
import { backoff } from '../../protocol/duration.js';
import { canonicalJson, fieldsThatDiffer } from '../../protocol/hash.js';
import { isObject, type JsonObject } from '../../protocol/json.js';
import { OPERATOR } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { delayCall } from '../../store/calls.js';
import { findDefinition } from '../../store/configs.js';
import { obstaclesTo } from '../../store/holds.js';
import {
  claimResend,
  isStillUnknown,
  type LedgerRow,
  mayUndo,
  type Resend,
  recordApplied,
  recordNotApplied,
  type Terms,
} from '../../store/ledger.js';
import { closeRequest, openRequest, type Request } from '../../store/requests.js';
import { withTask } from '../../store/tasks.js';
import { hasScopes, type Tool } from '../../tool-registry/catalog.js';
import { isOutcome, isSuccess } from '../../tool-registry/outcome.js';
import { frozenBy, holdCall } from '../holds.js';
import { stillCarries } from '../requests/state.js';
import { toolOf } from '../services.js';
import { moneyOf } from './facts.js';
import { type Dispatch, invoke, type Job } from './invoke.js';
import { claimAndSend, success } from './send.js';
import { lastApproval, predatesRestore } from './state.js';

/** What a lookup said, if the tool has one and it did not find the effect. */
type Finding = 'absent' | 'inconclusive' | undefined;

interface Doubt {
  effect: Pick<LedgerRow, 'firstSentAt' | 'quietAt' | 'resendRefused'>;
  tool: Pick<Tool, 'timeoutMs' | 'settleMs' | 'pollForMs'>;
  terms: Terms;
  finding: Finding;
  /** The database's clock from before the lookup began. */
  now: Date;
  /** The task was cancelled, aborted or revoked. */
  stopped: boolean;
}

type Plan =
  { next: 'resend'; resend: Resend } | { next: 'not_applied' } | { next: 'wait'; afterMs: number } | { next: 'ask' };

// A lookup that fails once is no reason to wake a person.
const LOOKUP_GRACE_MS = 10_000;
const MIN_LOOKUP_WHILE_ASKING_MS = 30_000;

/** A deploy can add `recovery`, but not to a request that has gone out without a key. So the weaker terms hold. */
export function termsOf({ resendWithinMs = 0, handlers, settlement }: Tool, earlier?: Terms): Terms {
  return {
    // JSON has no infinity.
    resendWithinMs: Math.min(resendWithinMs, earlier?.resendWithinMs ?? Number.MAX_SAFE_INTEGER),
    lookup: handlers.recovery?.lookup !== undefined && (earlier?.lookup ?? true),
    settlement: settlement ?? earlier?.settlement,
  };
}

/** The last moment for a resend: a tenth of the window is kept back for clocks, and the resend must land inside it. */
function resendDeadline({ effect, tool, terms }: Doubt): number {
  if (terms.resendWithinMs === 0) return -Infinity;
  const lastsMs = tool.timeoutMs + tool.settleMs;
  return effect.firstSentAt.getTime() + Math.min(terms.resendWithinMs * 0.9 - lastsMs, tool.pollForMs);
}

export function planRecovery(doubt: Doubt): Plan {
  const { effect, tool, terms } = doubt;
  const finding = terms.lookup ? doubt.finding : undefined;
  const now = doubt.now.getTime();
  const waitedMs = now - effect.firstSentAt.getTime();
  const untilQuietMs = effect.quietAt.getTime() - now;
  const quietInMs = tool.timeoutMs + tool.settleMs;
  const wanted = !doubt.stopped && !effect.resendRefused && waitedMs < tool.pollForMs;

  if (finding === 'absent' && untilQuietMs <= 0) {
    return wanted ? { next: 'resend', resend: { quietInMs, absentBy: 'lookup' } } : { next: 'not_applied' };
  }
  const deadline = resendDeadline(doubt);
  if (wanted && now < deadline) return { next: 'resend', resend: { quietInMs, until: new Date(deadline) } };
  if (finding === 'absent') return { next: 'wait', afterMs: Math.min(backoff(waitedMs), untilQuietMs) };
  if (finding === 'inconclusive' && untilQuietMs + LOOKUP_GRACE_MS > 0)
    return { next: 'wait', afterMs: backoff(waitedMs) };
  return { next: 'ask' };
}

interface Asking {
  /** Why the tool's own recovery does not do. */
  because?: string;
  /** How the tool differs from the one that sent it. Nothing can be sent again then. */
  changed?: string;
  /** A lookup that comes back to life, or a deploy that is rolled back, spares them the trouble. */
  keepLooking: boolean;
}

/** Hands a doubt to people. What could make it happen twice needs those who could make it happen once. */
export function askWhatHappened(
  dispatch: Dispatch,
  effect: LedgerRow,
  { because, changed, keepLooking }: Asking,
): Promise<void> {
  const { services, task, call, requests, now } = dispatch;
  const { key, tool, args, preview, businessKey, payee, fence } = effect;
  const rules = effect.rules ?? OPERATOR;
  const editors = lastApproval(dispatch)?.body.editors;
  const detail = [
    `Nobody knows whether this happened. Check with the provider, under the key ${key}.`,
    effect.lastError,
    because,
  ];
  const afterMs = Math.max(backoff(now.getTime() - effect.firstSentAt.getTime()), MIN_LOOKUP_WHILE_ASKING_MS);
  return withTask(services.database, task.id, async (locked) => {
    if (!(await isStillUnknown(locked.sql, effect))) return;
    if (changed && !requests.at(-1)?.body.warnings?.includes(changed))
      await closeRequest(locked, key, { outcome: 'void' });
    await openRequest(locked, key, {
      kind: 'unknown_outcome',
      detail: detail.filter(Boolean).join(' '),
      ...{ tool, args, preview, businessKey, payee, fence, definition: call.definition, amount: call.amount },
      policy: {
        applied: OPERATOR,
        not_applied: rules,
        ...(!changed && !effect.stub && { retry: rules }),
        abort: OPERATOR,
      },
      notBefore: effect.quietAt.toISOString(),
      warnings: changed ? [changed] : [],
      ...(editors && { editors }),
    });
    await delayCall(locked.sql, key, { status: 'recovering' }, keepLooking ? afterMs : null);
  });
}

const fieldsOf = ({ properties }: JsonObject): JsonObject => (isObject(properties) ? properties : {});

/** Stored arguments reach only the definition that parsed them, and only while they mean the same money to it. */
async function whatChanged(job: Job, effect: LedgerRow): Promise<string | undefined> {
  const { services, tool, call, requests } = job;
  const sentUnder = requests.find(({ id }) => id === effect.approvalId)?.body.definition ?? call.definition;
  const say = (what: string): string =>
    `The tool has changed since this was sent, so it is neither looked up nor sent again: ${what}.`;
  if (sentUnder === tool.fingerprint) {
    const today = await moneyOf(job, effect.preview).catch(() => undefined);
    // A deploy may add an `amount` or a `payee`, or drop one, without changing what is sent.
    const agrees = (was: unknown, is: unknown): boolean => !was || !is || canonicalJson(was) === canonicalJson(is);
    const same = today && agrees(call.amount, today.amount) && agrees(effect.payee, today.payee);
    return same ? undefined : say('it now reads another amount or payee from the same arguments');
  }
  const old = await findDefinition(services.database.sql, sentUnder);
  if (old && old.effect !== tool.effect) return say(`its effect was ${old.effect}, and is now ${tool.effect}`);
  const fields = old ? fieldsThatDiffer(fieldsOf(old.input), fieldsOf(tool.schema as JsonObject)) : [];
  return say(
    fields.length > 0 ? `its input schema differs in ${excerpt(fields.join(', '))}` : 'its definition is another',
  );
}

async function lookUp(job: Job, effect: LedgerRow): Promise<{ finding: Finding | 'found'; error?: string }> {
  const lookup = job.tool.handlers.recovery?.lookup;
  if (!lookup) return { finding: undefined };
  const invoked = await invoke(job, lookup, effect.preview);
  if ('error' in invoked) return { finding: 'inconclusive', error: `The lookup failed: ${excerpt(invoked.error)}` };
  const { value } = invoked;
  if (isOutcome(value) && value.status === 'not_applied') return { finding: 'absent' };
  if (!isSuccess(value)) return { finding: 'inconclusive', error: 'The lookup could not tell.' };
  await withTask(job.services.database, job.task.id, (locked) =>
    recordApplied(locked, effect, 'lookup', success(value.data)),
  );
  return { finding: 'found' };
}

/** The request on which people have signed for one more send of this attempt. */
export function signedRetry({ task, requests }: Dispatch, { fence }: LedgerRow): Request | undefined {
  const request = requests.at(-1);
  const signed = request?.kind === 'unknown_outcome' && request.outcome === 'retry' && request.body.fence === fence;
  return signed && !task.stop ? request : undefined;
}

/** A resend is checked under today's config, as a first send is. It stands on its retry, or else on its approval. */
async function whyNoResend(job: Job, signedOn: Request | undefined): Promise<string | undefined> {
  const { services, task, call, tool } = job;
  const { approvers, database } = services;
  if (!hasScopes(tool, task.scopes))
    return 'It is not sent again, because the caller is no longer allowed to use this tool.';
  if (!toolOf(services, task.agent, tool.name))
    return `It is not sent again, because the agent "${task.agent}" no longer has this tool.`;
  if (task.undoes && !(await mayUndo(database.sql, task.undoes, call.key)))
    return 'It is not sent again, because the effect that it undoes is no longer applied.';
  if (signedOn && predatesRestore(job, signedOn))
    return `It is not sent again, because the database has been restored since ${signedOn.id} was signed.`;
  const verdict = signedOn?.kind === 'approval' ? 'approve' : 'retry';
  if (!signedOn || (await stillCarries(database.sql, approvers, signedOn, verdict))) return undefined;
  return `It is not sent again, because the signatures on ${signedOn.id} no longer meet its policy.`;
}

/** Of all holds, only a freeze stops a resend. */
function resend(job: Job, effect: LedgerRow, how: Resend, terms: Terms): Promise<void> {
  return claimAndSend(job, effect.preview, async (locked) => {
    const { stop, undoes } = locked.task;
    if (stop || (undoes && !(await mayUndo(locked.sql, undoes, effect.key)))) return undefined;
    const { freeze } = await obstaclesTo(locked.sql, job.task.tenant, effect.tool);
    if (!freeze) return claimResend(locked, effect, how, terms);
    // The lost send may yet land, so there is one more lookup when it no longer can.
    const lookAgainAt = terms.lookup && effect.quietAt > locked.now ? effect.quietAt : null;
    return void (await holdCall(locked, job, frozenBy(freeze, job), lookAgainAt));
  });
}

/** Takes one step towards resolving a doubt, always with the stored arguments and preview. */
export async function recover(job: Job, effect: LedgerRow): Promise<void> {
  const { services, task, call, requests, tool, now } = job;
  const changed = await whatChanged(job, effect);
  if (changed) return askWhatHappened(job, effect, { changed, keepLooking: true });
  const { finding, error } = await lookUp(job, effect);
  if (finding === 'found') return;

  const terms = termsOf(tool, effect.terms);
  const retry = signedRetry(job, effect);
  const frozenMs = effect.pausedMs + (now.getTime() - (call.heldAt ?? now).getTime());
  const doubt = {
    effect,
    tool: { ...tool, pollForMs: tool.pollForMs + frozenMs },
    terms,
    finding,
    now,
    stopped: task.stop !== null,
  };
  const plan: Plan = retry
    ? { next: 'resend', resend: { quietInMs: tool.timeoutMs + tool.settleMs, absentBy: 'person' } }
    : planRecovery(doubt);
  const keepLooking = finding !== undefined;
  switch (plan.next) {
    case 'resend': {
      const because = await whyNoResend(job, retry ?? requests.find(({ id }) => id === effect.approvalId));
      return because ? askWhatHappened(job, effect, { because, keepLooking }) : resend(job, effect, plan.resend, terms);
    }
    case 'not_applied': {
      const message = `The provider confirms that this was not carried out. ${effect.lastError}`;
      return withTask(services.database, task.id, (locked) => recordNotApplied(locked, effect, 'lookup', message));
    }
    case 'wait': {
      const pause = { status: 'recovering', detail: error ?? effect.lastError ?? undefined } as const;
      return delayCall(services.database.sql, effect.key, pause, plan.afterMs);
    }
    case 'ask':
      return askWhatHappened(job, effect, { keepLooking });
  }
}
