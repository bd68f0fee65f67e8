// What follows in the other rows when a sender, a lookup or a person says how a send ended.
import type { CallResult } from '../protocol/task.js';
import { lockKeysOf, otherAppliedOnKeys } from './business-keys.js';
import { type Finishing, finishCall, finishCalls, wakeSharers } from './calls.js';
import { columnsOf, json, only, type Sql } from './database.js';
import { clearBreakers, countUnknown } from './holds.js';
import {
  type Attempt,
  claimAgain,
  type Marked,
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

async function logAttempts(
  sql: Sql,
  attempts: (Attempt & { detail?: unknown })[],
  source: Source,
  event: string,
): Promise<void> {
  const column = columnsOf(attempts);
  await sql`
    insert into attempts (key, fence, detail, source, event, gated)
    select *, ${source}, ${event}, true
    from unnest(${column('key')}::text[], ${column('fence')}::int[], ${column('detail').map(json)}::json[])`;
}

export const logAttempt = (
  sql: Sql,
  { key, fence }: Attempt,
  source: Source,
  event: string,
  detail?: unknown,
): Promise<void> => logAttempts(sql, [{ key, fence, detail }], source, event);

export async function recordResend(locked: Locked, after: Attempt, resend: Resend, terms: Terms): Promise<Attempt> {
  const attempt = only(await claimAgain(locked.sql, after, resend, terms));
  if (resend.absentBy) await logAttempt(locked.sql, after, resend.absentBy, 'retry');
  await logAttempt(locked.sql, attempt, 'send', 'sent');
  await closeRequest(locked, after.key, { outcome: 'void' });
  return attempt;
}

const GIVEN_UP = 'A send succeeded after the ledger had let go of it, so it may have happened twice.';

export interface Success extends Attempt {
  locked: Locked;
  result: CallResult;
  workingMs?: number;
  /** The provider's answer was final, so a tool with `settlement` has nothing to wait for. */
  settled?: boolean;
}

const isNews = ({ state }: Marked): boolean => state !== 'applied' && state !== 'released';

/** A task that has ended has no model to wait for a settlement, and may have no workflow to come back to the call. */
const awaitsSettlement = ({ locked, settled }: Success, { terms }: Marked): boolean =>
  !settled && terms.settlement?.wait === true && locked.task.state === 'running';

/** `others` are the tasks of the other applied effects on the effect's business keys. */
async function followSuccess(success: Success, effect: Marked, others: string[]): Promise<void> {
  const { locked, key, settled = false } = success;
  const { sql } = locked;
  const { state, givenUp } = effect;
  if (isNews(effect)) {
    if (awaitsSettlement(success, effect)) await wakeSharers(sql, key);
    await beginSettlement(locked, effect, settled);
  }
  if (state === 'unknown') await releaseIfUndone(sql, key);
  if (state === 'unknown' || state === 'not_applied')
    await closeRequest(locked, key, { outcome: 'void', unannounced: true });
  const twice = `An effect of ${others.join(', ')} is applied on the same business key, so it was done twice.`;
  if (isNews(effect) && others.length > 0) await contradict(sql, key, twice);
  else if (givenUp) await contradict(sql, key, GIVEN_UP);
}

/** Any attempt may report success, however late. If that shows the ledger to have been wrong, it raises an alert. */
export async function recordAllApplied(sql: Sql, successes: Success[], source: Source): Promise<void> {
  const keys = successes.map(({ key }) => key);
  const logged = successes.map(({ key, fence, result }) => ({ key, fence, detail: result }));
  // Under the keys' locks, whichever of two effects is applied second sees the first.
  const [, marked, others] = await Promise.all([
    lockKeysOf(sql, keys),
    markApplied(sql, successes, source === 'send'),
    otherAppliedOnKeys(sql, keys),
    logAttempts(sql, logged, source, 'applied'),
    source !== 'person' && clearBreakers(sql, keys),
  ]);
  const effectOf = ({ key }: Attempt): Marked => only(marked.filter((effect) => effect.key === key));
  const finishing = successes.flatMap((success): Finishing[] => {
    const { key, result, workingMs, settled } = success;
    const effect = effectOf(success);
    if (!isNews(effect) || awaitsSettlement(success, effect)) return [];
    const settlement = effect.terms.settlement && (settled ? 'settled' : 'pending');
    return [{ key, result: { ...result, settlement }, workingMs }];
  });
  await Promise.all([
    finishing.length > 0 && finishCalls(sql, finishing),
    ...successes.map((success, index) => followSuccess(success, effectOf(success), others[index] ?? [])),
  ]);
}

export const recordApplied = (
  locked: Locked,
  { key, fence }: Attempt,
  source: Source,
  result: CallResult,
): Promise<void> => recordAllApplied(locked.sql, [{ locked, key, fence, result }], source);

/** `withheld` means that the send was claimed, and the handler was never called. */
type Failure = 'unknown' | 'failed' | 'rate_limited' | 'auth_error' | 'withheld';

/** Returns the effect's new state, or undefined if the attempt was superseded and so changes nothing. */
export async function recordFailure(
  { sql }: Locked,
  attempt: Attempt,
  failure: Failure,
  message: string,
): Promise<'unknown' | 'not_applied' | undefined> {
  const unknown = failure === 'unknown';
  if (unknown) await countUnknown(sql, attempt.key);
  else if (failure !== 'withheld') await clearBreakers(sql, [attempt.key]);
  await logAttempt(sql, attempt, 'send', failure, message);
  return markFailed(sql, attempt, { unknown, refused: failure === 'failed', message });
}

/**
 * Records the word of a lookup or a person that nothing happened. While an attempt can still land, it records nothing
 * and returns false.
 */
export async function recordAbsent(locked: Locked, after: Attempt, source: Source, message: string): Promise<boolean> {
  if (!(await markNotApplied(locked.sql, after, locked.now))) return false;
  await logAttempt(locked.sql, after, source, 'not_applied', message);
  await closeRequest(locked, after.key, { outcome: 'void' });
  return true;
}

/** Like `recordAbsent`, and also ends the call as failed. */
export async function recordNotApplied(locked: Locked, after: Attempt, source: Source, message: string): Promise<void> {
  if (await recordAbsent(locked, after, source, message))
    await finishCall(locked.sql, after.key, { status: 'failed', message });
}

/**
 * Records a person's word that an effect was undone outside. That frees the effect's business keys and its share of the
 * limits.
 */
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
