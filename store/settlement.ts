// What becomes of an effect once it is applied: it settles, comes back or is undone. Each function runs under the
// task's lock.
import type { Json } from '../protocol/json.js';
import type { CallResult } from '../protocol/task.js';
import { finishCall, type Standing, wakeSharers } from './calls.js';
import { json, only, type Sql } from './database.js';
import { publishAbout } from './events.js';
import { type LedgerRow, markContradicted, markReleased, markSettlement } from './ledger.js';
import { closeRequest } from './requests.js';
import type { Locked } from './tasks.js';
import { beginWatch, endWatch, watchSettled } from './watches.js';

type Applied = Pick<LedgerRow, 'key' | 'terms' | 'undoes'>;

async function log(sql: Sql, key: string, event: string, detail: Json): Promise<void> {
  await sql`
    insert into attempts (key, fence, source, event, detail)
    select key, fence, 'lookup', ${event}, ${json(detail)} from effects where key = ${key}`;
}

/** The calls that wait for how an effect ends: its own, those that replay it, and those that want its business keys. */
export async function wakeWaiters(sql: Sql, key: string): Promise<void> {
  const waking = sql`
    insert into nudges (task_id, what)
    select distinct task_id, 'recheck' from calls where (key = ${key} or replays = ${key}) and status is null`;
  await Promise.all([waking, wakeSharers(sql, key)]);
}

/**
 * Raises `effect.contradicted`. With `wrong`, the ledger can no longer be right about the money, and the effect is
 * marked. Otherwise people are only told.
 */
export async function contradict(sql: Sql, key: string, reason: string, wrong = true): Promise<void> {
  if (wrong) await markContradicted(sql, key);
  await publishAbout(sql, key, { type: 'effect.contradicted', reason });
}

const BACK_TWICE = 'It was undone, and has come back as well, so the money may have moved back twice.';

/** The lock orders an undo's acceptance with its effect's return, so that whichever is second sees the first. */
async function lockState(sql: Sql, key: string): Promise<LedgerRow['state']> {
  return only(await sql<LedgerRow>`select state from effects where key = ${key} for no key update`).state;
}

async function releaseUndone(sql: Sql, key: string, undoTaskId: string): Promise<void> {
  if (!(await markReleased(sql, key))) return;
  await log(sql, key, 'undone', `${undoTaskId} undid it.`);
  await publishAbout(sql, key, { type: 'effect.undone', undoTaskId });
  await wakeWaiters(sql, key);
}

/** After a restore an effect and its undo can both be in doubt, and the undo may be resolved first. */
export async function releaseIfUndone(sql: Sql, key: string): Promise<void> {
  const [undo] = await sql<Pick<LedgerRow, 'taskId'>>`
    select task_id from effects where undoes = ${key} and state = 'applied' and settlement is distinct from 'pending'`;
  if (undo) await releaseUndone(sql, key, undo.taskId);
}

/** Starts to watch an effect that has just been applied. An effect whose tool has no `settlement` is final at once. */
export async function beginSettlement(locked: Locked, effect: Applied, settled: boolean): Promise<void> {
  const { sql, task } = locked;
  const { key, terms, undoes } = effect;
  if (undoes && (await lockState(sql, undoes)) === 'released') await contradict(sql, undoes, BACK_TWICE);
  if (!terms.settlement) return undoes ? releaseUndone(sql, undoes, task.id) : undefined;
  await markSettlement(sql, key, 'pending');
  await beginWatch(sql, key, task.input, terms.settlement.expectWithinMs);
  if (settled) await recordSettled(locked, effect, undefined);
}

/** `result` is what the tool's `settlement.check` gave, and is kept for a model that waits. */
export async function recordSettled(locked: Locked, effect: Applied, result: CallResult | undefined): Promise<void> {
  const { sql } = locked;
  const { key, terms, undoes } = effect;
  if (!(await markSettlement(sql, key, 'settled'))) return;
  await log(sql, key, 'settled', (result ?? null) as Json);
  await publishAbout(sql, key, { type: 'effect.settled' });
  await watchSettled(sql, key, terms.settlement?.watchForMs ?? 0);
  await wakeWaiters(sql, key);
  if (undoes) await releaseUndone(sql, undoes, locked.task.id);
}

/** The bank's word frees the business key and the effect's share of the limits. */
export async function recordReturned(locked: Locked, { key, undoes }: Applied, reason: string): Promise<void> {
  const { sql } = locked;
  await endWatch(sql, key);
  if (!(await markSettlement(sql, key, 'returned'))) return;
  await log(sql, key, 'returned', reason);
  await publishAbout(sql, key, { type: 'effect.returned', reason });
  await closeRequest(locked, key, { outcome: 'void', unannounced: true });
  await wakeWaiters(sql, key);

  const undos = await sql<Applied>`select key from effects where undoes = ${key} and state = 'applied'`;
  if (undos.length > 0) await contradict(sql, key, BACK_TWICE);
  if (undoes) await reverseUndo(sql, undoes, 'has come back');
}

/** Tells people that the undo of the effect `key` no longer stands. `how` says what became of the undo. */
export async function reverseUndo(sql: Sql, key: string, how: string): Promise<void> {
  const [effect] = await sql<LedgerRow>`select settlement from effects where key = ${key} for no key update`;
  if (effect?.settlement === 'returned')
    return contradict(sql, key, `Its undo ${how} too, so only its own return stands.`, false);
  const freed = (await sql<Applied>`select key from attempts where key = ${key} and event = 'undone'`).length > 0;
  await contradict(
    sql,
    key,
    `Its undo ${how}, so it stands after all${freed ? ', though its business key is free' : ''}.`,
    freed,
  );
  await wakeSharers(sql, key);
}

/** What the provider, a lookup or a person gave when the effect was first known to be applied. */
export async function appliedResult(sql: Sql, key: string): Promise<CallResult> {
  const rows = await sql<{ detail: CallResult }>`
    select detail from attempts where key = ${key} and event = 'applied' order by id limit 1`;
  return only(rows).detail;
}

/**
 * What a call reads of an applied effect, as that stands now. An effect that is no longer applied never reads as `ok`.
 */
async function resultOf(sql: Sql, key: string): Promise<CallResult> {
  type Row = Standing & Pick<LedgerRow, 'terms'> & { settled: CallResult | null; why: Json };
  const rows = await sql<Row>`
    select state, settlement, terms,
      (select detail from attempts where key = ${key} and event = 'settled') as settled,
      (select detail from attempts where key = ${key} and event in ('returned', 'undone', 'released')
        order by id limit 1) as why
    from effects where key = ${key}`;
  const { state, settlement, terms, settled, why } = only(rows);
  const standing = settlement ? { settlement } : {};
  if (state === 'applied')
    return { ...((terms.settlement?.wait && settled) || (await appliedResult(sql, key))), ...standing };
  const how = settlement === 'returned' ? 'came back' : 'was reversed';
  return { status: 'failed', message: `It was sent, and ${how}: ${why ?? 'no reason was given.'}`, ...standing };
}

/** Finishes a call with how its own effect stands, or the one that it replays. */
export async function finishAsApplied(sql: Sql, key: string, replays?: string | null): Promise<void> {
  const result = await resultOf(sql, replays ?? key);
  await finishCall(sql, key, replays && result.status === 'ok' ? { ...result, replayed: true } : result);
}
