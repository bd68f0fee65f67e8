import type { Pause } from '../protocol/messages.js';
import type { TaskState } from '../protocol/task.js';
import type { Sql } from './database.js';
import { LATEST, limitOf, type Placed, type Slice } from './pages.js';

export interface TaskListing {
  taskId: string;
  tenant: string | null;
  agent: string | null;
  batch: string | null;
  status: TaskState;
  startedAt: string;
  /** Temporal has no workflow for it. */
  lost?: true;
}

interface Filter {
  tenant?: string;
  subject?: string;
  agent?: string;
  batch?: string;
  status?: TaskState;
  ended?: boolean;
}

/** Newest first. */
export async function taskRows(
  sql: Sql,
  filter: Filter,
  { after = LATEST, count }: Slice,
): Promise<Placed<TaskListing>[]> {
  const { tenant, subject, agent, batch, status, ended } = filter;
  type Row = Omit<TaskListing, 'startedAt' | 'lost'> & { createdAt: Date; lost: boolean; micros: string };
  const rows = await sql<Row>`
    select id as task_id, tenant, agent, batch, status, created_at, micros_of(created_at) as micros,
      state = 'running' and lost_at is not null as lost
    from tasks, lateral (
      select case
        when state <> 'running' then state
        when lost_at is not null
          or (select true from requests where task_id = tasks.id and outcome is null and kind <> 'release' limit 1)
          or (select true from calls where task_id = tasks.id and calls.status is null
            and (retry_at is not null or delay ->> 'settlement' is not null) limit 1)
        then 'waiting' else 'running' end as status
    ) as shown
    where (created_at, id) < (moment_of(${after.micros}), ${after.id})
      and (${tenant}::text is null or tenant = ${tenant})
      and (${subject}::text is null or subject = ${subject})
      and (${agent}::text is null or agent = ${agent})
      and (${batch}::text is null or batch = ${batch})
      and (${ended}::bool is null or ${ended} and state <> 'running' or not ${ended} and state = 'running')
      and (${status}::text is null or state = ${status === 'waiting' ? 'running' : status} and status = ${status})
    order by created_at desc, id desc limit ${limitOf(count)}`;
  return rows.map(({ createdAt, lost, micros, ...task }) => ({
    item: { ...task, startedAt: createdAt.toISOString(), ...(lost && { lost }) },
    position: { micros, id: task.taskId },
  }));
}

/** Of those that have a row. */
export async function taskStates(sql: Sql, ids: string[]): Promise<Map<string, TaskState>> {
  const rows = await sql<{ id: string; state: TaskState }>`select id, state from tasks where id = any(${ids})`;
  return new Map(rows.map(({ id, state }) => [id, state]));
}

export interface PendingCall {
  key: string;
  label: string;
  delay: Pause | null;
  retryAt: Date | null;
  since: Date;
  /** Its approval, for as long as that can be rejected. */
  approvedAs: string | null;
}

/** A task's calls that have no result yet. */
export function pendingCalls(sql: Sql, taskId: string): Promise<PendingCall[]> {
  return sql<PendingCall>`
    select key, label, delay, retry_at, coalesce(first_delayed_at, delayed_at, now()) as since, (
      select id from (
        select id, outcome from requests where task_id = calls.task_id and topic = key and kind = 'approval'
        order by number desc limit 1
      ) as approval
      where outcome = 'approve' and not exists (select from effects where key = calls.key and state <> 'not_applied')
    ) as approved_as
    from calls where task_id = ${taskId} and status is null order by step, position`;
}

export async function isRevoked(sql: Sql, tenant: string, subject: string, grantedAt: Date): Promise<boolean> {
  const rows = await sql<object>`
    select from revocations where tenant = ${tenant} and subject = ${subject} and revoked_at >= ${grantedAt}`;
  return rows.length > 0;
}
