// What follows in the other rows when a sender, a lookup or a person says how a send ended.
import type { CallResult } from '../protocol/task.js';
import { lockKeysOf, otherAppliedOnKeys } from './business-keys.js';
import { finishCall, wakeSharers } from './calls.js';
import { json, only, type Sql } from './database.js';
import { clearBreaker, countUnknown } from './holds.js';
import {
  type Attempt,
  claimAgain,
  markApplied,
  markFailed,
  markNotApplied,
  markReleased,
  type Resend,
  type Terms,
} from './ledger.js';
import { closeRequest } from './requests.js';
import { beginSettlement, contradict, releaseIfUndone, reverseUndo, wakeWaiters } from './settlement.js';
import type { Locked } from './tasks.js';
import { endWatch } from './watches.js';

type Source = 'send' | 'lookup' | 'person';

export async function logAttempt(
  sql: Sql,
  attempt: Attempt,
  source: Source,
  event: string,
  detail?: unknown,
): Promise<void> {
  await sql`
    insert into attempts (key, fence, source, event, detail, gated)
    values (${attempt.key}, ${attempt.fence}, ${source}, ${event}, ${json(detail)}, true)`;
}

export async function recordResend(locked: Locked, after: Attempt, resend: Resend, terms: Terms): Promise<Attempt> {
  const attempt = only(await claimAgain(locked.sql, after, resend, terms));
  if (resend.absentBy) await logAttempt(locked.sql, after, resend.absentBy, 'retry');
  await logAttempt(locked.sql, attempt, 'send', 'sent');
  await closeRequest(locked, after.key, { outcome: 'void' });
  return attempt;
}

const GIVEN_UP = 'A send succeeded after the ledger had let go of it, so it may have happened twice.';

/** Any attempt may report success, however late. If that shows the ledger to have been wrong, it raises an alert. */
export async function recordApplied(
  locked: Locked,
  attempt: Attempt,
  source: Source,
  result: CallResult,
  { workingMs, settled = false }: { workingMs?: number; settled?: boolean } = {},
): Promise<void> {
  const { sql } = locked;
  const { key } = attempt;
  // Under the keys' locks, whichever of two effects is applied second sees the first.
  const [, others, marked] = await Promise.all([
    lockKeysOf(sql, key),
    otherAppliedOnKeys(sql, key),
    markApplied(sql, attempt, source === 'send'),
    logAttempt(sql, attempt, source, 'applied', result),
    source !== 'person' && clearBreaker(sql, key),
  ]);
  const { state, terms, undoes, givenUp } = only(marked);
  const isNews = state !== 'applied' && state !== 'released';
  if (isNews) {
    const settlement = terms.settlement && (settled ? 'settled' : 'pending');
    // A task that has ended has no model to wait for it, and may have no workflow to come back to the call.
    const awaited = settlement === 'pending' && terms.settlement?.wait && locked.task.state === 'running';
    if (awaited) await wakeSharers(sql, key);
    else await finishCall(sql, key, { ...result, settlement }, workingMs);
    await beginSettlement(locked, { key, terms, undoes }, settled);
  }
  if (state === 'unknown') await releaseIfUndone(sql, key);
  if (state === 'unknown' || state === 'not_applied')
    await closeRequest(locked, key, { outcome: 'void', unannounced: true });
  if (isNews && others.length > 0)
    await contradict(
      sql,
      key,
      `An effect of ${others.join(', ')} is applied on the same business key, so it was done twice.`,
    );
  else if (givenUp) await contradict(sql, key, GIVEN_UP);
}

/** `withheld`: it was claimed, and the handler was never called. */
type Failure = 'unknown' | 'failed' | 'rate_limited' | 'auth_error' | 'withheld';

/** Returns the effect's new state, or undefined if the attempt was superseded and so changes nothing. */
export async function recordFailure(
  { sql }: Locked,
  attempt: Attempt,
  failure: Failure,
  message: string,
): Promise<'unknown' | 'not_applied' | undefined> {
  const unknown = failure === 'unknown';
  if (failure !== 'withheld') await (unknown ? countUnknown : clearBreaker)(sql, attempt.key);
  await logAttempt(sql, attempt, 'send', failure, message);
  return markFailed(sql, attempt, { unknown, refused: failure === 'failed', message });
}

/** A lookup or a person says that nothing happened. That counts only once no attempt can still land, and is false before. */
export async function recordAbsent(locked: Locked, after: Attempt, source: Source, message: string): Promise<boolean> {
  if (!(await markNotApplied(locked.sql, after, locked.now))) return false;
  await logAttempt(locked.sql, after, source, 'not_applied', message);
  await closeRequest(locked, after.key, { outcome: 'void' });
  return true;
}

/** The same, and the call ends with that. */
export async function recordNotApplied(locked: Locked, after: Attempt, source: Source, message: string): Promise<void> {
  if (await recordAbsent(locked, after, source, message))
    await finishCall(locked.sql, after.key, { status: 'failed', message });
}

/** A person says that it was undone outside. That frees its business keys and its share of the limits. */
export async function recordReleased({ sql }: Locked, key: string, reason: string | undefined): Promise<void> {
  const effect = await markReleased(sql, key);
  if (!effect) return;
  await logAttempt(sql, { key, fence: effect.fence }, 'person', 'released', reason);
  await endWatch(sql, key);
  await wakeWaiters(sql, key);
  if (effect.undoes) await reverseUndo(sql, effect.undoes, 'was released');
}

export async function isStillUnknown(sql: Sql, { key, fence }: Attempt): Promise<boolean> {
  const rows =
    await sql<Attempt>`select key from effects where key = ${key} and fence = ${fence} and state = 'unknown'`;
  return rows.length > 0;
}
