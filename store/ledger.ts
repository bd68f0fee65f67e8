// Every change of an effect's state. Each runs under its task's lock, and takes its times from the database.
import type { Json, JsonObject } from '../protocol/json.js';
import { type Money, toMinor } from '../protocol/money.js';
import type { Rule } from '../protocol/request.js';
import type { CallResult, LedgerState, Settlement } from '../protocol/task.js';
import { finishCall } from './calls.js';
import { json, type Sql } from './database.js';
import { publish } from './events.js';
import { countForBreaker } from './holds.js';
import { closeRequest } from './requests.js';
import { beginSettlement, releaseIfUndone, wakeWaiters } from './settlement.js';
import type { Locked } from './tasks.js';
import { endWatch } from './watches.js';

/** What a tool's `recovery` and `settlement` promised of a send. */
export interface Terms {
  resendWithinMs: number;
  lookup: boolean;
  settlement?: { expectWithinMs: number; watchForMs: number; wait: boolean };
}

interface Intent {
  key: string;
  tool: string;
  businessKey: string | null;
  args: JsonObject;
  argsHash: string;
  preview: Json;
  payee: string | null;
  rules: Rule[] | null;
  terms: Terms;
}

export interface LedgerRow extends Intent {
  taskId: string;
  state: LedgerState;
  approvalId: string | null;
  fence: number;
  pausedMs: number;
  resendRefused: boolean;
  contradicted: boolean;
  settlement: Settlement | null;
  /** The effect that it reverses. */
  undoes: string | null;
  /** `recover` entered it, for a send that the ledger had forgotten. */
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

type Source = 'send' | 'lookup' | 'person';

async function logAttempt(sql: Sql, attempt: Attempt, source: Source, event: string, detail?: unknown): Promise<void> {
  await sql`
    insert into attempts (key, fence, source, event, detail)
    values (${attempt.key}, ${attempt.fence}, ${source}, ${event}, ${json(detail)})`;
}

/**
 * The first claim, or another after a refusal that certainly changed nothing, such as a rate limit.
 * Undefined if the effect has been claimed already. `quietInMs` is the tool's timeout plus its `settle`.
 */
export async function claim(
  { sql, task }: Locked,
  intent: Intent & Pick<LedgerRow, 'approvalId'> & { amount: Money | null },
  quietInMs: number,
): Promise<Attempt | undefined> {
  const { key, tool, businessKey, args, argsHash, preview, amount, payee, rules, approvalId, terms } = intent;
  const [attempt] = await sql<Attempt>`
    with claimed as (
      insert into effects as effect (key, task_id, tenant, tool, business_key, args, args_hash, preview, currency,
        amount_minor, payee, rules, approval_id, terms, undoes, state, first_sent_at, sent_at, quiet_at)
      select key, ${task.id}, ${task.tenant}, ${tool}, ${businessKey}, ${json(args)}, ${argsHash}, ${json(preview)},
        ${amount?.currency}, ${amount && toMinor(amount).toString()}, ${payee}, ${json(rules)}, ${approvalId},
        ${json(terms)}, ${task.undoes}, 'in_flight', now, now, now + ${quietInMs} * interval '1 ms'
      from calls, clock_timestamp() as now where key = ${key} and status is null
      on conflict (key) do update
      set (business_key, preview, currency, amount_minor, payee, rules, approval_id, terms, state, fence, sent_at,
          quiet_at) =
        (excluded.business_key, excluded.preview, excluded.currency, excluded.amount_minor, excluded.payee,
          excluded.rules, excluded.approval_id, excluded.terms, 'in_flight', effect.fence + 1, excluded.sent_at,
          excluded.quiet_at)
      where effect.state = 'not_applied'
      returning key, fence
    ), out_of_line as (
      update calls set delay = case when delay ->> 'status' <> 'blocked' then delay end, line = null, held_at = null,
        first_delayed_at = case when delay ->> 'status' <> 'blocked' then first_delayed_at end
      where key in (select key from claimed) and (delay is not null or held_at is not null)
    )
    insert into attempts (key, fence, source, event) select key, fence, 'send', 'sent' from claimed returning key, fence`;
  return attempt;
}

export interface Resend {
  quietInMs: number;
  /** The last moment at which the provider's key can be trusted. */
  until?: Date;
  /** Who has found that no earlier attempt was applied. Only a lookup lifts the doubt. */
  absentBy?: 'lookup' | 'person';
}

/** Claims another send of an unknown effect. Undefined if anything has happened since `after`. */
export async function claimResend(
  locked: Locked,
  after: Attempt,
  resend: Resend,
  terms: Terms,
): Promise<Attempt | undefined> {
  const [attempt] = await locked.sql<Attempt>`
    with claimed as (
      update effects
      set state = 'in_flight', fence = fence + 1, in_doubt = ${resend.absentBy !== 'lookup'}, terms = ${json(terms)},
        sent_at = now, quiet_at = greatest(quiet_at, now + ${resend.quietInMs} * interval '1 ms'),
        paused_ms = paused_ms + coalesce((select extract(epoch from now - held_at) * 1000 from calls where key = ${after.key}), 0)
      from clock_timestamp() as now
      where key = ${after.key} and fence = ${after.fence} and state = 'unknown'
        and now < coalesce(${resend.until ?? null}, 'infinity'::timestamptz)
      returning key, fence
    ), out_of_line as (
      update calls set line = null, held_at = null where key in (select key from claimed) and held_at is not null
    )
    select key, fence from claimed`;
  if (!attempt) return undefined;
  if (resend.absentBy) await logAttempt(locked.sql, after, resend.absentBy, 'retry');
  await logAttempt(locked.sql, attempt, 'send', 'sent');
  await closeRequest(locked, after.key, { outcome: 'void' });
  return attempt;
}

/** Any attempt may report success, however late. If it had been found absent, that raises an alert. */
export async function recordApplied(
  locked: Locked,
  attempt: Attempt,
  source: Source,
  result: CallResult,
  { workingMs, settled = false }: { workingMs?: number; settled?: boolean } = {},
): Promise<void> {
  const { sql, task } = locked;
  const { key } = attempt;
  const [effect] = await sql<Pick<LedgerRow, 'state' | 'tool' | 'businessKey' | 'contradicted' | 'terms' | 'undoes'>>`
    with earlier as (
      select state, state = 'not_applied' or ${source === 'send'} and exists (
        select from attempts where key = ${key} and event = 'retry' and fence >= ${attempt.fence}
      ) as given_up from effects where key = ${key}
    ), logged as (
      insert into attempts (key, fence, source, event, detail)
      values (${key}, ${attempt.fence}, ${source}, 'applied', ${json(result)})
    ), provider_is_back as (
      delete from breakers where ${source !== 'person'} and (tenant, tool) = (select tenant, tool from effects where key = ${key})
    )
    update effects set state = 'applied', contradicted = contradicted or given_up
    from earlier where key = ${key} and earlier.state <> 'released'
    returning earlier.state, tool, business_key, terms, undoes, given_up as contradicted`;
  if (!effect) return;
  const { state, tool, businessKey, contradicted, terms } = effect;
  if (state !== 'applied') {
    const settlement = terms.settlement && (settled ? 'settled' : 'pending');
    if (settlement !== 'pending' || !terms.settlement?.wait)
      await finishCall(sql, key, { ...result, settlement }, workingMs);
    await beginSettlement(locked, { ...effect, key }, settled);
  }
  if (state === 'unknown') await releaseIfUndone(sql, key);
  if (state === 'unknown' || state === 'not_applied')
    await closeRequest(locked, key, { outcome: 'void', unannounced: true });
  if (contradicted) await publish(sql, task.id, { type: 'effect.contradicted', key, tool, businessKey });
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
  if (failure !== 'withheld') await countForBreaker(sql, attempt.key, failure === 'unknown');
  await logAttempt(sql, attempt, 'send', failure, message);
  const [effect] = await sql<{ state: 'unknown' | 'not_applied' }>`
    update effects
    set state = case when in_doubt or ${failure === 'unknown'} then 'unknown' else 'not_applied' end,
      in_doubt = in_doubt or ${failure === 'unknown'}, resend_refused = in_doubt and ${failure === 'failed'},
      last_error = ${message}
    where key = ${attempt.key} and fence = ${attempt.fence} and state = 'in_flight'
    returning state`;
  return effect?.state;
}

/** A lookup or a person says that nothing happened. That counts only once no attempt can still land. */
export async function recordNotApplied(locked: Locked, after: Attempt, source: Source, message: string): Promise<void> {
  const { sql, now } = locked;
  const [effect] = await sql<Attempt>`
    update effects set state = 'not_applied', in_doubt = false
    where key = ${after.key} and fence = ${after.fence} and state = 'unknown' and quiet_at <= ${now} returning key`;
  if (!effect) return;
  await logAttempt(sql, after, source, 'not_applied', message);
  await finishCall(sql, after.key, { status: 'failed', message });
  await closeRequest(locked, after.key, { outcome: 'void' });
}

/** A person says that it was undone outside. That frees its business key and its share of the limits. */
export async function recordReleased({ sql }: Locked, key: string, reason: string | undefined): Promise<void> {
  const [attempt] = await sql<Attempt>`
    update effects set state = 'released' where key = ${key} and state = 'applied' returning key, fence`;
  if (!attempt) return;
  await logAttempt(sql, attempt, 'person', 'released', reason);
  await endWatch(sql, key);
  await wakeWaiters(sql, key);
}

/** Whether its effect is applied, and no other undo stands. The lock keeps the claim from crossing with a return. */
export async function mayUndo(sql: Sql, key: string, undoKey: string): Promise<boolean> {
  const rows = await sql<Attempt>`
    select key from effects
    where key = ${key} and state = 'applied' and not exists (
      select from effects as undo
      where undo.undoes = ${key} and undo.key <> ${undoKey} and undo.state in ('in_flight', 'unknown', 'applied'))
    for share`;
  return rows.length > 0;
}

export async function isStillUnknown(sql: Sql, { key, fence }: Attempt): Promise<boolean> {
  const rows =
    await sql<Attempt>`select key from effects where key = ${key} and fence = ${fence} and state = 'unknown'`;
  return rows.length > 0;
}
