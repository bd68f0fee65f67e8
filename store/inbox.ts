import type { RequestKind } from '../protocol/request.js';
import type { Sql } from './database.js';
import { EARLIEST, type Placed, type Slice } from './pages.js';
import type { Request } from './requests.js';

export interface InboxFilter {
  tenant: string;
  /** Whose tasks. */
  subject?: string;
  batch?: string;
  kind?: RequestKind;
}

/** A tenant's open requests, oldest first, and without their trails. */
export async function inboxRows(
  sql: Sql,
  { tenant, subject, batch, kind }: InboxFilter,
  { after = EARLIEST, count }: Slice,
): Promise<Placed<Request & { batch: string | null }>[]> {
  const rows = await sql<Request & { batch: string | null; micros: string }>`
    select requests.id, topic, kind, step, body, '[]'::json as trail, outcome, reason, notice, batch, micros_of(opened_at) as micros
    from requests join tasks on tasks.id = task_id
    where outcome is null and split_part(task_id, '/', 1) = ${encodeURIComponent(tenant)}
      and (opened_at, requests.id) > (moment_of(${after.micros}), ${after.id})
      and (${subject}::text is null or tenant = ${tenant} and subject = ${subject})
      and (${batch}::text is null or batch = ${batch})
      and (${kind}::text is null or kind = ${kind})
    order by opened_at, requests.id limit ${count}`;
  return rows.map(({ micros, ...item }) => ({ item, position: { micros, id: item.id } }));
}

export function openRequestsOf(sql: Sql, taskId: string): Promise<Pick<Request, 'topic' | 'body' | 'notice'>[]> {
  return sql`select topic, body, notice from requests where task_id = ${taskId} and outcome is null order by number`;
}
