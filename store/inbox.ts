import type { RequestKind } from '../protocol/request.js';
import type { Sql } from './database.js';
import { EARLIEST, type Placed, type Slice } from './pages.js';
import type { Request } from './requests.js';

export type InboxRow = Request & { batch: string | null };

interface Whose {
  tenant?: string;
  /** Who started their tasks. */
  subject?: string;
}

/** The open requests, oldest first, and without their trails. */
export async function inboxRows(
  sql: Sql,
  { tenant, subject, batch, kind }: Whose & { batch?: string; kind?: RequestKind },
  { after = EARLIEST, count }: Slice,
): Promise<Placed<InboxRow>[]> {
  const rows = await sql<InboxRow & { micros: string }>`-- replan
    select requests.id, topic, kind, step, body, '[]'::json as trail, outcome, reason, notice, batch, micros_of(opened_at) as micros
    from requests join tasks on tasks.id = task_id
    where outcome is null and (opened_at, requests.id) > (moment_of(${after.micros}), ${after.id})
      and (${tenant}::text is null or split_part(task_id, '/', 1) = ${tenant && encodeURIComponent(tenant.toWellFormed())})
      and (${subject}::text is null or tenant = ${tenant} and subject = ${subject})
      and (${batch}::text is null or batch = ${batch})
      and (${kind}::text is null or kind = ${kind})
    order by opened_at, requests.id limit ${count}`;
  return rows.map(({ micros, ...item }) => ({ item, position: { micros, id: item.id } }));
}

/** `live`: it is open, or an approval that can still be rejected. */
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
