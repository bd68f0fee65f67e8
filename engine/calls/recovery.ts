// Resolving a doubt: by a lookup, by a resend that cannot pay twice, or by a person.
import { canonicalJson, fieldsThatDiffer } from '../../protocol/hash.js';
import { isObject, type JsonObject } from '../../protocol/json.js';
import { excerpt } from '../../protocol/text.js';
import { delayCall } from '../../store/calls.js';
import { findDefinition } from '../../store/configs.js';
import type { LedgerRow } from '../../store/ledger.js';
import { isStillUnknown, recordApplied, recordNotApplied } from '../../store/outcomes.js';
import { closeRequest, type Request } from '../../store/requests.js';
import { mayAct, withTask } from '../../store/tasks.js';
import { isOutcome, isSuccess } from '../../tool-registry/outcome.js';
import { writeAsk } from '../gate/pass.js';
import { askAboutDoubt, type Finding, type Plan, type Puzzle, planRecovery, termsOf } from './doubt.js';
import { success } from './ends.js';
import { moneyOf } from './facts.js';
import { type Dispatch, invoke, type Job } from './invoke.js';
import { claimAndSend } from './send.js';

export function askWhatHappened(dispatch: Dispatch, effect: LedgerRow, puzzle: Puzzle): Promise<void> {
  const { services, task, requests } = dispatch;
  return withTask(services.database, task.id, async (locked) => {
    if (!(await isStillUnknown(locked.sql, effect))) return;
    if (puzzle.changed && !requests.at(-1)?.body.warnings?.includes(puzzle.changed))
      await closeRequest(locked, effect.key, { outcome: 'void' });
    await writeAsk(locked, dispatch, askAboutDoubt(dispatch, effect, puzzle));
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
    const same =
      today &&
      agrees(call.amount, today.amount) &&
      agrees(effect.payee, today.payee) &&
      agrees(effect.account, today.account);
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
  return signed && mayAct(task) ? request : undefined;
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
    stopped: !mayAct(task),
  };
  const plan: Plan = retry
    ? { next: 'resend', resend: { quietInMs: tool.timeoutMs + tool.landsWithinMs, absentBy: 'person' } }
    : planRecovery(doubt);
  const keepLooking = finding !== undefined;
  switch (plan.next) {
    case 'resend': {
      const standsOn = retry ?? requests.find(({ id }) => id === effect.approvalId);
      const wish = { to: 'resend', tool, effect, how: plan.resend, terms, standsOn, keepLooking } as const;
      await claimAndSend(services, [{ dispatch: job, wish }]);
      return;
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
