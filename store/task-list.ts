import type { TaskState } from '../protocol/task.js';
import type { Sql } from './database.js';
import { LATEST, type Placed, type Slice } from './pages.js';
import type { Summary } from './status.js';

interface TaskFilter {
  tenant?: string;
  subject?: string;
  agent?: string;
  batch?: string;
  parent?: string;
  status?: TaskState;
  ended?: boolean;
  skipAsking?: boolean;
}

interface TaskRow extends Summary {
  tenant: string;
  agent: string;
  batch: string | null;
  createdAt: Date;
}

/**
 * Lists tasks newest first, including those that are queued or were refused. With no worker `served`, every open task
 * waits.
 */
export async function taskRows(
  sql: Sql,
  { tenant, subject, agent, batch, parent, status, ended, skipAsking = false }: TaskFilter,
  served: boolean,
  { after = LATEST, count }: Slice,
): Promise<Placed<TaskRow>[]> {
  const open = status === 'running' || status === 'waiting';
  const state = open || ended === false ? 'running' : status;
  const contradictory = (open && ended) || (status && !open && ended === false);
  // Only branches with the same types and no `where` of their own are merged in the order of their indexes.
  const rows = await sql<TaskRow & { micros: string }>`-- replan
    select id, tenant, agent, batch, parent, is_parent, created_at, state, error, steps, tokens::float8, working_ms::float8,
      input_tokens::float8, output_tokens::float8, cached_tokens::float8, micros_of(created_at) as micros
    from (
      select id, tenant, subject, agent, batch, parent, is_parent, created_at, state, error, steps, tokens, working_ms,
        input_tokens, output_tokens, cached_tokens, exists (select from waits_of(tasks)) as waits
      from tasks
      union all
      select task_id, tenant, subject, agent, batch, parent, false, created_at,
        case when error is null then 'running' else 'failed' end, error, 0, 0::bigint, 0::bigint, 0::bigint, 0::bigint, 0::bigint, false
      from submissions
    ) as task
    where ${!contradictory} and created_at <= moment_of(${after.micros})
      and (created_at, id) < (moment_of(${after.micros}), ${after.id})
      and (${tenant}::text is null or tenant = ${tenant})
      and (${subject}::text is null or subject = ${subject})
      and (${agent}::text is null or agent = ${agent})
      and (${batch}::text is null or batch = ${batch})
      and (${parent}::text is null or parent = ${parent})
      and (${state}::text is null or state = ${state})
      and (${!ended} or state <> 'running')
      and (${!open} or (${!served} or waits) = ${status === 'waiting'})
      and not (${skipAsking} and state = 'running'
        and exists (select from requests where task_id = task.id and outcome is null and kind = 'approval' offset 0)
        and not exists (
          select from calls where task_id = task.id and mutating
            and (status is not null or exists (select from effects where key = calls.key offset 0)) offset 0
        ))
    order by created_at desc, id desc limit ${count}`;
  return rows.map(({ micros, ...item }) => ({ item, position: { micros, id: item.id } }));
}
