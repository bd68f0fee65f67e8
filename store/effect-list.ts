import { fromMinor, type Money } from '../protocol/money.js';
import { caselessKey, normalKey } from '../protocol/names.js';
import { type AsRow, type Particulars, particularsOf } from '../protocol/particulars.js';
import type { LedgerState, Settlement } from '../protocol/task.js';
import { fromRow, only, type Sql } from './database.js';
import { EARLIEST, LATEST, limitOf, type Placed, type Slice } from './pages.js';

interface EffectFilter {
  /** The start of a key, in hex. */
  key?: string;
  tenant?: string;
  /** Who started the effect's task. */
  subject?: string;
  task?: string;
  state?: LedgerState;
  tool?: string;
  businessKey?: string;
  /** The period in which the effect went out. A refused attempt does not count as going out. */
  since?: Date;
  until?: Date;
  /** Oldest first, and with the people behind each effect. */
  report?: boolean;
  limit?: number;
}

export interface ListedEffect extends Particulars {
  key: string;
  taskId: string;
  tenant: string;
  tool: string;
  status: LedgerState;
  /** The effect turned out to be applied after its business key had been freed. */
  contradicted: boolean;
  lastError: string | null;
  firstSentAt: Date;
  sentAt: Date;
  /** What the bank knows the effect by. */
  reference: string;
  settlement: Settlement | null;
  settlementAt: Date | null;
  releasedAt: Date | null;
  /** The key of the effect that it undoes. */
  undoes: string | null;
  /** The mandate under which it was sent. */
  mandate: string | null;
  people?: People;
}

interface People {
  requester: string;
  batch: string | null;
  /** The subjects who approved the effect, in the order of their signatures. */
  signers: string[];
  requestedAt: Date;
  approvedAt: Date | null;
}

/** A row as the ledger stores its amount. */
export type Stored<Row> = Omit<Row, 'amount'> & { currency: string | null; amountMinor: string | null };

export function withAmount<Row extends { amount: Money | null }>({ currency, amountMinor, ...row }: Stored<Row>): Row {
  return {
    ...row,
    amount: currency && amountMinor ? fromMinor(BigInt(amountMinor), currency) : null,
  } as unknown as Row;
}

/** Shapes a row for the list, and leaves out the particulars that the effect does not have. */
function listed({ people, ...stored }: Stored<Omit<ListedEffect, 'people'>> & { people: object | null }): ListedEffect {
  const row: AsRow<ListedEffect> = withAmount<ListedEffect>(stored);
  const { businessKeys, payeeId, account, ...rest } = row;
  return { ...rest, ...particularsOf(row), people: people ? fromRow<People>(people) : undefined };
}

/**
 * The earliest first send of any effect that has gone out since then. The list reads no index entry before that time.
 */
async function floorOf(sql: Sql, since: Date): Promise<string> {
  const rows = await sql<{ micros: string }>`
    select micros_of(least(${since}::timestamptz, min(first_sent_at))) as micros
    from (select first_sent_at from effects where fence > 1 and sent_at >= ${since} offset 0) as resent`;
  return only(rows).micros;
}

/** The ledger, newest first. The planner drops each filter that is absent, and has an index for each of the rest. */
export async function effectRows(
  sql: Sql,
  filter: EffectFilter,
  { after = filter.report ? EARLIEST : LATEST, count }: Slice,
): Promise<Placed<ListedEffect>[]> {
  const { key, tenant, subject, task, state, tool, businessKey, since, until, report = false } = filter;
  const floor = since ? await floorOf(sql, since) : EARLIEST.micros;
  const rows = await sql<Stored<ListedEffect> & { micros: string; people: object | null }>`-- replan
    select key, task_id, tenant, tool, business_key, business_keys, state as status, currency, amount_minor, payee,
      payee_id, account, contradicted,
      last_error, first_sent_at, went_out_at(effect) as sent_at, left(key, 32) as reference, settlement, settlement_at,
      released_at(effect), undoes, mandate_id as mandate, micros_of(first_sent_at) as micros,
      case when ${report} then (
        select json_build_object('requester', concat_ws('; ', subject, asked_by), 'batch', batch, 'requested_at', created_at,
          'approved_at', (select closed_at from requests where id = approval_id),
          'signers', array(
            select subject from decisions where request_id = approval_id and counted and verdict = 'approve'
            group by subject order by min(id)))
        from tasks where id = effect.task_id
      ) end as people
    from effects_sent(${since}, ${until}) as effect
    where case when ${report}
        then first_sent_at >= moment_of(${after.micros}) and (first_sent_at, key) > (moment_of(${after.micros}), ${after.id})
        else first_sent_at <= moment_of(${after.micros}) and (first_sent_at, key) < (moment_of(${after.micros}), ${after.id}) end
      and (${!since} or first_sent_at >= moment_of(${floor}))
      and (${subject}::text is null or requester = ${subject})
      and (${key}::text is null or key between ${key} and ${key?.padEnd(64, 'f')})
      and (${tenant}::text is null or tenant = ${tenant})
      and (${task}::text is null or task_id = ${task})
      and (${state}::text is null or state = ${state})
      and (${tool}::text is null or tool = ${tool})
      and (${businessKey}::text is null or key = any(array(
        select effect_key from effect_keys
        where caseless = ${caselessKey(businessKey ?? '')} and business_key = ${normalKey(businessKey ?? '')})))
    order by case when ${report} then first_sent_at end, case when ${report} then key end, first_sent_at desc, key desc
    limit ${limitOf(count)}`;
  return rows.map(({ micros, ...row }) => ({ item: listed(row), position: { micros, id: row.key } }));
}

const latestFirst = (a: ListedEffect, b: ListedEffect): number => b.sentAt.getTime() - a.sentAt.getTime();

export async function listEffects(sql: Sql, { limit = Infinity, ...filter }: EffectFilter): Promise<ListedEffect[]> {
  return (await effectRows(sql, filter, { count: limit })).map(({ item }) => item).sort(latestFirst);
}
