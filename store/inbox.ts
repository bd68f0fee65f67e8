import type { Money } from '../protocol/money.js';
import type { RequestKind } from '../protocol/request.js';
import type { Sql } from './database.js';
import { EARLIEST, type Placed, type Slice } from './pages.js';
import type { Request } from './requests.js';

export type InboxRow = Request & { batch: string | null };

interface Whose {
  tenant?: string;
  /** Who started the requests' tasks. */
  subject?: string;
}

/** The open requests, oldest first, and without their trails. */
export async function inboxRows(
  sql: Sql,
  { tenant, subject, batch, parent, kind }: Whose & { batch?: string; parent?: string; kind?: RequestKind },
  { after = EARLIEST, count }: Slice,
): Promise<Placed<InboxRow>[]> {
  const rows = await sql<InboxRow & { micros: string }>`-- replan
    select requests.id, topic, kind, step, body, '[]'::json as trail, outcome, reason, notice, batch, micros_of(opened_at) as micros
    from requests join tasks on tasks.id = task_id
    where outcome is null and number > 0 and (opened_at, requests.id) > (moment_of(${after.micros}), ${after.id})
      and (${tenant}::text is null or split_part(task_id, '/', 1) = ${tenant && encodeURIComponent(tenant.toWellFormed())})
      and (${subject}::text is null or tenant = ${tenant} and subject = ${subject})
      and (${batch}::text is null or batch = ${batch})
      and (${parent}::text is null or parent = ${parent})
      and (${kind}::text is null or kind = ${kind})
    order by opened_at, requests.id limit ${count}`;
  return rows.map(({ micros, ...item }) => ({ item, position: { micros, id: item.id } }));
}

/** A request is `live` if it is open, or is an approval that can still be rejected. */
export function requestsNamed(
  sql: Sql,
  { tenant, subject }: Whose,
  ids: string[],
  { trails = false } = {},
): Promise<(InboxRow & { live: boolean })[]> {
  return sql`
    select requests.id, topic, kind, step, body, case when ${trails} then trail else '[]' end as trail, outcome, reason, notice,
      batch, outcome is null or exists (select from calls where key = topic and approved_as(calls) = requests.id) as live
    from requests join tasks on tasks.id = task_id
    where requests.id = any(${ids}) and coalesce(tenant = ${tenant}, true) and coalesce(subject = ${subject}, true)
    order by opened_at, requests.id`;
}

/** Steps through the index from one tenant to the next, and reads no other task. */
export async function knownTenants(sql: Sql): Promise<string[]> {
  const rows = await sql<{ tenant: string }>`
    with recursive found as (
      select min(tenant) as tenant from tasks
      union all select (select min(tenant) from tasks where tenant > found.tenant) from found where tenant is not null
    )
    select tenant from found where tenant is not null`;
  return rows.map(({ tenant }) => tenant);
}

export const FATES = [
  'open',
  'waiting',
  'in_doubt',
  'sent',
  'done',
  'done_before',
  'returned',
  'undone',
  'rejected',
  'replaced',
  'not_done',
] as const;

/** One approval, or all the approvals of a batch that share a fate. */
interface SignedRow {
  batch: string | null;
  fate: (typeof FATES)[number];
  count: number;
  /** For a group, `requestId`, `tool` and `payee` are each only a sample. */
  requestId: string;
  tool: string;
  payee: string | null;
  total: Money | null;
  signedAt: Date;
}

/**
 * What became of the calls that someone has approved, newest first. A send that the ledger had forgotten counts for its
 * call's last request, whose closing may have been forgotten with it.
 */
export function signedRows(
  sql: Sql,
  { tenant, subject }: Required<Whose>,
  withinMs: number,
  most: number,
): Promise<SignedRow[]> {
  return sql<SignedRow>`
    with signed as (
      select request_id, max(created_at) as signed_at from decisions
      where counted and subject = ${subject} and verdict = 'approve' and created_at > now() - ${withinMs} * interval '1 ms'
      group by request_id
    ), fated as (
      select requests.id, tasks.batch, signed_at, body ->> 'tool' as tool, body ->> 'payee' as payee,
        body -> 'amount' ->> 'currency' as currency, (body -> 'amount' ->> 'value')::numeric as value,
        case
          when outcome is null then 'open'
          when effects.state in ('in_flight', 'unknown') then 'in_doubt'
          when effects.state = 'applied' then case when settlement = 'pending' then 'sent' else 'done' end
          when effects.state = 'released' then case when settlement = 'returned' then 'returned' else 'undone' end
          when outcome = 'reject' then 'rejected'
          when outcome = 'edit' or replaced then 'replaced'
          when calls.replays is not null then 'done_before'
          when outcome = 'approve' and calls.status is null and tasks.state = 'running' and tasks.stop is null then 'waiting'
          else 'not_done'
        end as fate
      from signed join requests on requests.id = request_id join tasks on tasks.id = requests.task_id
        left join calls on calls.key = topic
        cross join lateral (select exists (
          select from requests as later
          where (later.task_id, later.topic, later.kind) = (requests.task_id, requests.topic, 'approval')
            and later.number > requests.number
        ) as replaced) as since
        left join effects on effects.key = topic and case when stub then not replaced else approval_id = requests.id end
      where kind = 'approval' and tasks.tenant = ${tenant}
    )
    select batch, fate, count(*)::int, min(id) as request_id, min(tool) as tool, min(payee) as payee, max(signed_at) as signed_at,
      case when currency is not null then json_build_object('value', sum(value)::text, 'currency', currency) end as total
    from fated group by batch, case when batch is null then id end, fate, currency
    order by max(signed_at) desc, min(id) limit ${most}`;
}
