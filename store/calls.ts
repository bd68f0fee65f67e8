import type { Json, JsonObject } from '../protocol/json.js';
import type { Money } from '../protocol/money.js';
import type { CallResult, DelayStatus, Effect, LedgerState, ResultStatus } from '../protocol/task.js';
import { json, type Sql } from './database.js';
import { show } from './results.js';

export interface NewCall {
  key: string;
  step: number;
  tool: string;
  label: string;
  mutating: boolean;
  /** Whether it gets a tool activity. Built-in and refused calls do not. */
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

export interface Call extends NewCall {
  businessKey: string | null;
  amount: Money | null;
  delay: { status: DelayStatus; detail?: string } | null;
  retryAt: Date | null;
  firstDelayedAt: Date | null;
  throws: number;
  replayed: boolean;
  workingMs: number;
}

/** Gives a call its result. The first one stands, and a call whose effect is unsettled gets none. */
export async function settleCall(sql: Sql, key: string, result: CallResult, workingMs = 0): Promise<void> {
  const { status, replayed, shown, whole } = show(key, result);
  await sql`
    with settled as (
      update calls
      set status = ${status}, replayed = ${replayed}, shown = ${shown}, working_ms = ${Math.round(workingMs)},
        settled_at = now(), retry_at = null
      where key = ${key} and status is null
        and not exists (select from effects where key = ${key} and state in ('in_flight', 'unknown'))
      returning key
    )
    insert into long_results select key, ${whole ?? ''} from settled where ${whole !== undefined}`;
}

/** The time is a row, so that neither a reset nor continuing as new can bring the next attempt forward. */
export async function delayCall(
  sql: Sql,
  key: string,
  delay: NonNullable<Call['delay']>,
  afterMs: number | null,
  threw = false,
): Promise<void> {
  await sql`
    update calls
    set delay = ${json(delay)}, retry_at = clock_timestamp() + ${afterMs} * interval '1 ms',
      first_delayed_at = coalesce(first_delayed_at, now()), throws = case when ${threw} then throws + 1 else 0 end
    where key = ${key} and status is null`;
}

/**
 * Notes what a mutating call is about, so that it is listed with its amount even if it is refused.
 * False, and nothing is noted, if it has gained a result, an effect or a request beyond `requestsSeen`.
 */
export async function describeCall(
  sql: Sql,
  key: string,
  { label, businessKey, amount }: Pick<Call, 'label' | 'businessKey' | 'amount'>,
  requestsSeen: number,
): Promise<boolean> {
  const described = await sql<{ key: string }>`
    update calls set label = ${label}, business_key = ${businessKey}, amount = ${json(amount)}
    where key = ${key} and status is null
      and not exists (select from effects where key = ${key} and state <> 'not_applied')
      and (select count(*) from requests where task_id = calls.task_id and topic = ${key}) = ${requestsSeen}
    returning key`;
  return described.length > 0;
}

/** A replayed call is listed with the amount that was moved, whatever the facts have become since. */
export async function describeAs(sql: Sql, key: string, originalKey: string): Promise<void> {
  await sql`update calls set (label, amount) = (select label, amount from calls where key = ${originalKey}) where key = ${key}`;
}

type Summarised = Pick<Call, 'key' | 'tool' | 'businessKey' | 'amount' | 'status' | 'replayed'>;

export function effectOf(call: Summarised, state: LedgerState | null | undefined): Effect {
  const { key, tool, businessKey, amount } = call;
  const refusal = call.status === 'ok' || call.status === 'empty' ? null : call.status;
  return { key, tool, businessKey, amount, status: call.replayed ? 'replayed' : (state ?? refusal ?? 'proposed') };
}
