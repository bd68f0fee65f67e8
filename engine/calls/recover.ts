import { backoff } from '../../protocol/duration.js';
import { OPERATOR } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import type { CallRows } from '../../store/call-rows.js';
import { delayCall } from '../../store/calls.js';
import {
  claimResend,
  isStillUnknown,
  type LedgerRow,
  type Resend,
  recordApplied,
  recordNotApplied,
} from '../../store/ledger.js';
import { openRequest } from '../../store/requests.js';
import { type Locked, withTask } from '../../store/tasks.js';
import { isOutcome } from '../../tool-registry/outcome.js';
import { stillCarries } from '../requests/votes.js';
import { invoke, type Job } from './invoke.js';
import { type Finding, planRecovery, termsOf } from './recovery-plan.js';
import { claimAndSend, success } from './send.js';

const MIN_LOOKUP_WHILE_ASKING_MS = 30_000;

/** Hands an unknown outcome to people. What could make it happen twice needs those who could make it happen once. */
export async function askWhatHappened(locked: Locked, { call }: CallRows, effect: LedgerRow): Promise<void> {
  if (!(await isStillUnknown(locked.sql, effect))) return;
  const { tool, args, preview, businessKey, payee, fence } = effect;
  const rules = effect.rules ?? OPERATOR;
  await openRequest(locked, effect.key, {
    kind: 'unknown_outcome',
    detail: `Nobody knows whether this happened. Check with the provider, under the key ${effect.key}. ${effect.lastError}`,
    ...{ tool, args, preview, businessKey, payee, fence, definition: call.definition, amount: call.amount },
    policy: { applied: OPERATOR, not_applied: rules, retry: rules, abort: OPERATOR },
    notBefore: effect.quietAt.toISOString(),
  });
}

function resend(job: Job, effect: LedgerRow, how: Resend): Promise<void> {
  return claimAndSend(job, effect.preview, async (locked) =>
    locked.task.stop ? undefined : claimResend(locked, effect, how, termsOf(job.tool, effect.terms)),
  );
}

/** Sends once more if people have signed for it. False if they have not, or if their signatures no longer count. */
async function retryAsSigned(job: Job, effect: LedgerRow): Promise<boolean> {
  const { services, tool, task } = job;
  const request = job.requests.at(-1);
  if (request?.kind !== 'unknown_outcome' || request.outcome !== 'retry' || request.body.fence !== effect.fence)
    return false;
  if (task.stop || !(await stillCarries(services.database.sql, services.approvers, request, 'retry'))) return false;
  await resend(job, effect, { quietInMs: tool.timeoutMs + tool.settleMs, absentBy: 'person' });
  return true;
}

async function lookUp(job: Job, effect: LedgerRow): Promise<{ finding: Finding | 'found'; error?: string }> {
  const lookup = job.tool.handlers.recovery?.lookup;
  if (!lookup) return { finding: undefined };
  const invoked = await invoke(job, lookup, effect.preview);
  if ('error' in invoked) return { finding: 'inconclusive', error: `The lookup failed: ${excerpt(invoked.error)}` };
  const { value } = invoked;
  if (isOutcome(value) && value.status === 'not_applied') return { finding: 'absent' };
  if (!isOutcome(value) || value.status !== 'ok')
    return { finding: 'inconclusive', error: 'The lookup could not tell.' };
  await withTask(job.services.database, job.task.id, (locked) =>
    recordApplied(locked, effect, 'lookup', success(value.data)),
  );
  return { finding: 'found' };
}

/** Takes one step towards settling an unknown outcome, always with the stored arguments and preview. */
export async function recover(job: Job, effect: LedgerRow): Promise<void> {
  const { services, task, tool, now } = job;
  const { database } = services;
  const { finding, error } = await lookUp(job, effect);
  if (finding === 'found' || (await retryAsSigned(job, effect))) return;

  const terms = termsOf(tool, effect.terms);
  const plan = planRecovery({ effect, tool, terms, finding, now, stopped: task.stop !== null });
  const delay = { status: 'recovering', detail: error ?? effect.lastError ?? undefined } as const;
  switch (plan.next) {
    case 'resend':
      return resend(job, effect, plan.resend);
    case 'not_applied':
      return withTask(database, task.id, (locked) =>
        recordNotApplied(
          locked,
          effect,
          'lookup',
          `The provider confirms that this was not carried out. ${effect.lastError}`,
        ),
      );
    case 'wait':
      return delayCall(database.sql, effect.key, delay, plan.afterMs);
    case 'ask':
      return withTask(database, task.id, async (locked) => {
        await askWhatHappened(locked, job, effect);
        // A lookup that comes back to life spares them the trouble.
        const afterMs = Math.max(backoff(now.getTime() - effect.firstSentAt.getTime()), MIN_LOOKUP_WHILE_ASKING_MS);
        await delayCall(locked.sql, effect.key, delay, finding ? afterMs : null);
      });
  }
}
