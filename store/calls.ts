import type { Overlap } from '../protocol/events.js';
import type { Json, JsonObject } from '../protocol/json.js';
import type { CallRef } from '../protocol/messages.js';
import { type AsRow, keyedBy, keysOf, type Particulars } from '../protocol/particulars.js';
import type { CallResult, Effect, LedgerState, Pause, ResultStatus, Settlement } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import { saveKeys } from './business-keys.js';
import { columnsOf, json, only, type Sql } from './database.js';
import { show } from './results.js';

export interface NewCall {
  key: string;
  step: number;
  tool: string;
  label: string;
  mutating: boolean;
  /** Whether the call gets a tool activity. Built-in and refused calls do not. */
  dispatched: boolean;
  looping: boolean;
  definition: string | null;
  proposed: Json;
  args: JsonObject | null;
  argsHash: string;
  droppedIdentity: string[];
  status: ResultStatus | null;
  shown: string | null;
}

export interface Call extends NewCall, AsRow<Particulars> {
  /** The call that an edit replaced with this one. */
  edits: string | null;
  delay: Pause | null;
  /** Null if no timer ends the wait. */
  retryAt: Date | null;
  delayedAt: Date | null;
  /** When the call's present kind of wait began. */
  firstDelayedAt: Date | null;
  /** The line that a held call stands in. `heldAt` is its place there, which it keeps until it is sent. */
  line: string | null;
  heldAt: Date | null;
  /** The due date that the tool's `notBefore` last gave. */
  dueAt: Date | null;
  /** How far the test kit has brought that date forward. */
  skippedMs: number;
  throws: number;
  /** When the call's line of a run was taken up again, after its approval had expired. */
  renewedAt: Date | null;
  /** The effect whose result the call repeats, or waits for. */
  replays: string | null;
  replayed: boolean;
  workingMs: number;
  /** The call has recorded its children, and has yet to read how they ended. */
  delegating: boolean;
}

export interface Finishing {
  key: string;
  result: CallResult;
  workingMs?: number;
  overlap?: Overlap;
}

/**
 * Gives each call its result. A call's first result stands, and a call that waits for a doubt or for children gets
 * none. Every call ends here, so this is also where one that changed nothing raises `effect.not_done`, and where the
 * calls that wait for its business keys are woken. A held call's own workflow is woken too, since a worker that was given
 * up may end the call, and the end of the hold would then pass it over.
 */
export async function finishCalls(sql: Sql, calls: Finishing[]): Promise<void> {
  const column = columnsOf(
    calls.map(({ key, result, workingMs = 0, overlap }) => ({
      ...show(key, result),
      key,
      workingMs: Math.round(workingMs),
      reason: excerpt(result.message ?? '', 500),
      overlap: json(overlap ?? {}),
    })),
  );
  await sql`
    with finished as (
      update calls
      set status = given.status, replayed = given.replayed, working_ms = given.working_ms, settled_at = now(),
        retry_at = null, line = null,
        shown = case when edits is null then given.shown else left(given.shown, -1) || ',"edited":{"args":' || args || '}}' end
      from (select * from unnest(${column('key')}::text[], ${column('status')}::text[], ${column('replayed')}::boolean[],
        ${column('workingMs')}::int[], ${column('shown')}::text[], ${column('whole')}::text[], ${column('reason')}::text[],
        ${column('overlap')}::jsonb[]) limit ${calls.length}) as given (key, status, replayed, working_ms, shown, whole, reason, overlap)
      where calls.key = given.key and calls.status is null
        and (not delegating or given.status = 'cancelled')
        and not exists (select from effects where key = calls.key and state in ('in_flight', 'unknown') offset 0)
      returning calls.key, task_id, calls.status, mutating, held_at, whole, reason,
        case when mutating and dispatched and calls.status not in ('ok', 'edited') then call_facts(calls) || overlap end as facts
    ), told as (
      insert into events (task_id, details, happens_at, due_at)
      select task_id, (facts || jsonb_build_object('type', 'effect.not_done', 'status', status, 'reason', reason,
        'approved', exists (
          select from requests where task_id = finished.task_id and topic = key and kind = 'approval' and outcome = 'approve'
          offset 0
        )))::json, clock_timestamp(), clock_timestamp()
      from finished where facts is not null
    ), woken as (
      insert into nudges (task_id, what) select waiting, 'recheck' from finished, tasks_waiting_on(key) as waiting where mutating
    ), unheld as (
      insert into nudges (task_id, call_key, what)
      select task_id, key, 'recheck' from finished where held_at is not null and status <> 'cancelled'
    )
    insert into long_results select key, whole from finished where whole is not null`;
}

export const finishCall = (
  sql: Sql,
  key: string,
  result: CallResult,
  workingMs?: number,
  overlap?: Overlap,
): Promise<void> => finishCalls(sql, [{ key, result, workingMs, overlap }]);

/**
 * Has a call wait. The time is a row, so that neither a reset nor continuing as new can bring the next attempt forward.
 * Waits for a worker, for other calls and for the tool itself are each timed from their own start.
 */
export async function delayCall(
  sql: Sql,
  key: string,
  delay: Pause,
  afterMs: number | null,
  { threw = false, line = null }: { threw?: boolean; line?: string | null } = {},
): Promise<void> {
  await sql`
    update calls
    set delay = ${json(delay)}, delayed_at = clock_timestamp(), retry_at = clock_timestamp() + ${afterMs} * interval '1 ms',
      first_delayed_at = coalesce(case when clock_of(delay) = clock_of(${json(delay)}) then first_delayed_at end, now()),
      throws = case when ${threw} then throws + 1 else 0 end,
      line = ${line}, woken_at = null, held_at = coalesce(held_at, case when ${line}::text is not null then clock_timestamp() end)
    where key = ${key} and status is null and not delegating`;
}

/** Ends the delay of a call that now waits only for a person. A call that was held keeps its place in line. */
export async function clearDelay(sql: Sql, key: string): Promise<void> {
  await sql`update calls set delay = null, retry_at = null, first_delayed_at = null, line = null where key = ${key}`;
}

/** Has the calls that wait, and share a business key with this one, come to the gate again. */
export async function wakeSharers(sql: Sql, key: string): Promise<void> {
  await sql`insert into nudges (task_id, what) select waiting, 'recheck' from tasks_waiting_on(${key}) as waiting`;
}

/** Notes what each of these mutating calls pays for, how much, and to whom. */
export async function describeCalls(
  sql: Sql,
  calls: (AsRow<Particulars> & { key: string; tenant: string; label: string; dueAt?: Date | null })[],
): Promise<void> {
  const describing = sql`
    update calls set (label, business_key, business_keys, amount, payee, payee_id, account, due_at) =
      (given.label, "businessKey", "businessKeys", given.amount, given.payee, "payeeId", given.account, "dueAt")
    from json_to_recordset(${json(calls)}) as given (key text, label text, "businessKey" text, "businessKeys" json,
      amount json, payee text, "payeeId" text, account text, "dueAt" timestamptz)
    where calls.key = any(${calls.map(({ key }) => key)}) and calls.key = given.key`;
  await Promise.all([describing, saveKeys(sql, calls)]);
}

/** Puts an edited call in the place of the old one, so that the model reads the new one's result. */
export async function insertEdit(sql: Sql, edit: Call): Promise<void> {
  const { key, edits, label, definition, proposed, args, argsHash } = edit;
  await sql`
    with inserted as (
      insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, definition, proposed,
        args, args_hash, dropped_identity, edits, held_at)
      select ${key}, task_id, step, position, tool, ${label}, true, true, false, ${definition}, ${json(proposed)},
        ${json(args)}, ${argsHash}, '[]', key, held_at
      from calls where key = ${edits} returning task_id, step
    )
    update turns set call_keys = replace(call_keys::text, ${edits}, ${key})::json
    where (task_id, step) = (select task_id, step from inserted)`;
}

export async function hasCall(sql: Sql, key: string): Promise<boolean> {
  return (await sql`select key from calls where key = ${key}`).length > 0;
}

export async function editOf(sql: Sql, taskId: string, key: string): Promise<CallRef> {
  return only(
    await sql<CallRef>`select key, step, tool, label from calls where task_id = ${taskId} and edits = ${key}`,
  );
}

/**
 * Ties a call to the effect that it repeats. The row lock orders the tie with a settlement, which therefore either
 * wakes the call or is seen by it.
 */
export async function replayOf(sql: Sql, key: string, originalKey: string): Promise<void> {
  await sql`
    update calls set replays = (select key from effects where key = ${originalKey} for share) where key = ${key}`;
}

type Summarised = Pick<Call, 'key' | 'tool' | 'businessKey' | 'businessKeys' | 'amount' | 'status' | 'replayed'>;

/** How the ledger has a call's effect, or the one that the call replays. */
export interface Standing {
  state: LedgerState | null;
  settlement: Settlement | null;
  mandateId?: string | null;
}

export function effectOf(call: Summarised & { replays?: string | null }, ledger: Standing | null): Effect {
  const { key, tool, amount } = call;
  const { state = null, settlement = null, mandateId } = ledger ?? {};
  const refusal = call.status === 'ok' || call.status === 'empty' ? null : call.status;
  // A replay is done only for as long as the effect that it repeats.
  const repeats = (call.replayed || call.replays) && state !== 'released';
  return {
    key,
    tool,
    ...keyedBy(keysOf(call)),
    amount,
    status: repeats ? 'replayed' : (state ?? refusal ?? 'proposed'),
    settlement,
    ...(mandateId && state !== 'not_applied' && { mandate: mandateId }),
  };
}
