// Every statement that writes `effects` is here, and a test checks that. Each statement runs under its task's lock, and
// takes its times from the database. What else follows from a change is in `outcomes.ts`, `settlement.ts` and
// `forgotten.ts`.
import type { Json, JsonObject } from '../protocol/json.js';
import { toMinor } from '../protocol/money.js';
import { normalName } from '../protocol/names.js';
import type { AsRow, Keyed, Particulars, Payee } from '../protocol/particulars.js';
import type { Rule } from '../protocol/request.js';
import type { LedgerState, Settlement } from '../protocol/task.js';
import type { SettlementTerms } from '../protocol/witness.js';
import { columnsOf, json, type Sql } from './database.js';

/** What a tool's `recovery` and `settlement` promised of a send. */
export interface Terms {
  resendWithinMs: number;
  lookup: boolean;
  settlement?: SettlementTerms;
}

interface Recorded {
  key: string;
  taskId: string;
  tool: string;
  args: JsonObject;
  argsHash: string;
  preview: Json;
  rules: Rule[] | null;
  approvalId: string | null;
  /** The mandate that stands in for an approval. */
  mandateId: string | null;
  terms: Terms;
  /** For an undo, the effect that it reverses. */
  undoes: string | null;
}

/** What is about to be sent. `quietInMs` is the tool's timeout plus its `settle`. */
export type Intent = Recorded & Particulars & { tenant: string; quietInMs: number };

export interface LedgerRow extends Recorded, AsRow<Keyed & Payee> {
  state: LedgerState;
  fence: number;
  pausedMs: number;
  resendRefused: boolean;
  contradicted: boolean;
  settlement: Settlement | null;
  /** `recover` entered the effect, for a send that the ledger had forgotten. */
  stub: boolean;
  lastError: string | null;
  firstSentAt: Date;
  quietAt: Date;
}

/** One send of an effect. Only the latest fence may report a failure. */
export interface Attempt {
  key: string;
  fence: number;
}

/** Values that may hold a NUL travel as text, because PostgreSQL reads no field of JSON that has one. */
function recordOf({ amount, payee, ...intent }: Intent): object {
  return {
    key: intent.key,
    task_id: intent.taskId,
    tenant: intent.tenant,
    tool: intent.tool,
    business_key: intent.businessKey,
    business_keys: json(intent.businessKeys),
    args: json(intent.args),
    args_hash: intent.argsHash,
    preview: json(intent.preview),
    currency: amount?.currency,
    amount_minor: amount && toMinor(amount).toString(),
    payee,
    payee_id: intent.payeeId,
    account: intent.account,
    normal_payee: payee && normalName(payee),
    rules: json(intent.rules),
    approval_id: intent.approvalId,
    mandate_id: intent.mandateId,
    terms: json(intent.terms),
    undoes: intent.undoes,
    quiet_in_ms: intent.quietInMs,
  };
}

/**
 * Makes a first claim for each intent, or another after a refusal that certainly changed nothing, such as a rate limit.
 * `forgotten` enters a send that the ledger had lost instead: as unknown, and over whatever the ledger has of it.
 */
export function claim(sql: Sql, intents: Intent[], forgotten?: { fence: number; sentAt: string }): Promise<Attempt[]> {
  const stub = forgotten !== undefined;
  return sql<Attempt>`
    with claimed as (
      insert into effects as effect (key, task_id, tenant, tool, business_key, business_keys, args, args_hash, preview,
        currency, amount_minor, payee, payee_id, account, normal_payee, rules, approval_id, mandate_id, terms, undoes,
        requester, state, stub, in_doubt, fence, first_sent_at, sent_at, quiet_at)
      select key, task_id, tenant, tool, business_key, business_keys::json, args::json, args_hash, preview::json,
        currency, amount_minor, payee, payee_id, account, normal_payee, rules::json, approval_id, mandate_id, terms::json,
        undoes, (select subject from tasks where id = intent.task_id),
        ${stub ? 'unknown' : 'in_flight'}, ${stub}, ${stub}, ${forgotten?.fence ?? 1}, now, now,
        now + quiet_in_ms * interval '1 ms'
      from json_to_recordset(${json(intents.map(recordOf))}) as intent (key text, task_id text, tenant text, tool text,
          business_key text, business_keys text, args text, args_hash text, preview text, currency text,
          amount_minor numeric, payee text, payee_id text, account text, normal_payee text, rules text, approval_id text,
          mandate_id text, terms text, undoes text, quiet_in_ms float8),
        coalesce(${forgotten?.sentAt}, clock_timestamp()) as now
      on conflict (key) do update
      set (business_key, business_keys, preview, currency, amount_minor, payee, payee_id, account, normal_payee, rules,
          approval_id, mandate_id, terms, state, stub, in_doubt, fence, sent_at, quiet_at) =
        (excluded.business_key, excluded.business_keys, excluded.preview, excluded.currency, excluded.amount_minor,
          excluded.payee, excluded.payee_id, excluded.account, excluded.normal_payee, excluded.rules, excluded.approval_id,
          excluded.mandate_id, excluded.terms, excluded.state, excluded.stub, excluded.in_doubt,
          greatest(effect.fence + 1, excluded.fence), excluded.sent_at, excluded.quiet_at)
      where effect.state = 'not_applied' or excluded.stub
      returning key, fence, sent_at
    ), out_of_line as (
      update calls set delay = case when clock_of(delay) = 'own' then delay end, line = null, held_at = null,
        first_delayed_at = case when clock_of(delay) = 'own' then first_delayed_at end
      where key in (select key from claimed) and (delay is not null or held_at is not null)
    )
    insert into attempts (key, fence, source, event, created_at, gated)
    select key, fence, 'send', 'sent', sent_at, true from claimed
    returning key, fence`;
}

export interface Resend {
  quietInMs: number;
  /** The last moment at which the provider's key can be trusted. */
  until?: Date;
  /** Who has found that no earlier attempt was applied. Only a lookup lifts the doubt. */
  absentBy?: 'lookup' | 'person';
}

/** Claims another send of an unknown effect. */
export function claimAgain(sql: Sql, after: Attempt, resend: Resend, terms: Terms): Promise<Attempt[]> {
  return sql<Attempt>`
    with claimed as (
      update effects
      set state = 'in_flight', fence = fence + 1, in_doubt = ${resend.absentBy !== 'lookup'}, terms = ${json(terms)},
        sent_at = now, quiet_at = greatest(quiet_at, now + ${resend.quietInMs} * interval '1 ms'),
        paused_ms = paused_ms + coalesce((select extract(epoch from now - held_at) * 1000 from calls where key = ${after.key}), 0)
      from clock_timestamp() as now
      where key = ${after.key} and fence = ${after.fence} and state = 'unknown'
      returning key, fence
    ), out_of_line as (
      update calls set line = null, held_at = null where key in (select key from claimed) and held_at is not null
    )
    select key, fence from claimed`;
}

export type Marked = Pick<LedgerRow, 'key' | 'state' | 'terms' | 'undoes'> & { givenUp: boolean };

/**
 * Returns the state that each effect had. An effect that is released stays released. `givenUp`: the ledger had taken
 * this attempt for absent, or had let go of the effect before its sender was heard.
 */
export function markApplied(sql: Sql, attempts: Attempt[], bySender: boolean): Promise<Marked[]> {
  const column = columnsOf(attempts);
  return sql<Marked>`
    with earlier as materialized (
      select key, state, state = 'not_applied' or ${bySender} and (state = 'released' or exists (
        select from attempts where key = given.key and event in ('retry', 'not_applied') and fence >= given.fence
      )) as given_up
      from unnest(${column('key')}::text[], ${column('fence')}::int[]) as given (key, fence),
        lateral (select state from effects where key = given.key offset 0) as effect
    )
    update effects
    set state = case when effects.state = 'released' then 'released' else 'applied' end, contradicted = contradicted or given_up
    from earlier where effects.key = any(${column('key')}) and effects.key = earlier.key
    returning effects.key, earlier.state, terms, undoes, given_up`;
}

/** Returns the effect's new state, or undefined if the attempt was superseded and so changes nothing. */
export async function markFailed(
  sql: Sql,
  { key, fence }: Attempt,
  { unknown, refused, message }: { unknown: boolean; refused: boolean; message: string },
): Promise<'unknown' | 'not_applied' | undefined> {
  const [effect] = await sql<{ state: 'unknown' | 'not_applied' }>`
    update effects
    set state = case when in_doubt or ${unknown} then 'unknown' else 'not_applied' end,
      in_doubt = in_doubt or ${unknown}, resend_refused = in_doubt and ${refused}, last_error = ${message}
    where key = ${key} and fence = ${fence} and state = 'in_flight'
    returning state`;
  return effect?.state;
}

/** False if anything has happened since `after`, or if an attempt may still land. */
export async function markNotApplied(sql: Sql, after: Attempt, now: Date): Promise<boolean> {
  const rows = await sql<Attempt>`
    update effects set state = 'not_applied', in_doubt = false
    where key = ${after.key} and fence = ${after.fence} and state = 'unknown' and quiet_at <= ${now} returning key`;
  return rows.length > 0;
}

/** Frees an applied effect's business keys and its share of the limits. Undefined if it was not applied. */
export async function markReleased(sql: Sql, key: string): Promise<Pick<LedgerRow, 'fence' | 'undoes'> | undefined> {
  const [effect] = await sql<LedgerRow>`
    update effects set state = 'released' where key = ${key} and state = 'applied' returning fence, undoes`;
  return effect;
}

/** A return also releases the effect. False if the settlement had got that far already. */
export async function markSettlement(sql: Sql, key: string, settlement: Settlement): Promise<boolean> {
  const rows = await sql<Attempt>`
    update effects
    set settlement = ${settlement}, settlement_at = clock_timestamp(),
      state = case when ${settlement === 'returned'} then 'released' else state end
    where key = ${key} and case ${settlement}::text
      when 'pending' then true when 'settled' then settlement = 'pending' else settlement <> 'returned' end
    returning key`;
  return rows.length > 0;
}

/** The ledger can no longer be right about this money, so the effect's audit fails from now on. */
export async function markContradicted(sql: Sql, key: string): Promise<void> {
  await sql`update effects set contradicted = true where key = ${key}`;
}

/** Takes in a forgotten send of an effect that the ledger has found applied. False for an effect in any other state. */
export async function raiseFence(sql: Sql, { key, fence }: Attempt): Promise<boolean> {
  const rows = await sql<Attempt>`
    update effects set fence = ${fence} where key = ${key} and state in ('applied', 'released') returning key`;
  return rows.length > 0;
}

export async function noteError(sql: Sql, key: string, message: string): Promise<void> {
  await sql`update effects set last_error = ${message} where key = ${key}`;
}

export async function fillNormalPayees(sql: Sql, payees: { key: string; name: string }[]): Promise<void> {
  await sql`
    update effects set normal_payee = name
    from json_to_recordset(${json(payees)}) as payee (key text, name text) where effects.key = payee.key`;
}

/** For the test kit: makes every payment older by `byMs`, so that it leaves the windows of limits and mandates. */
export async function ageSends(sql: Sql, byMs: number): Promise<void> {
  await sql`update effects set sent_at = sent_at - ${byMs} * interval '1 ms' where state in ('applied', 'released')`;
}
