import type { CallRef } from '../protocol/messages.js';
import type { Database, Sql } from './database.js';
import type { OpenCall } from './ending.js';
import { publish } from './events.js';

/**
 * Running tasks whose workflow is due a check: soon if an effect is unsettled, and seldom otherwise.
 * Taking one postpones its next check, so workers share the work.
 */
export async function takeTasksToCheck(sql: Sql, count: number): Promise<string[]> {
  const rows = await sql<{ id: string }>`
    update tasks set checked_at = now() where id in (
      select id from tasks
      where state = 'running' and checked_at < now() - interval '2 s' and id in (
        select task_id from effects where state in ('in_flight', 'unknown')
        union (select id from tasks where state = 'running' and checked_at < now() - interval '1 min' limit ${count})
      )
      order by checked_at limit ${count} for no key update skip locked
    ) returning id`;
  return rows.map(({ id }) => id);
}

/**
 * The unsettled effects of tasks that have ended. Whoever takes one may stop before acting on it,
 * so it comes up again after 2 s, and then ever more seldom until once a minute.
 */
export function takeOrphans(sql: Sql, count: number): Promise<(OpenCall & { taskId: string })[]> {
  return sql<OpenCall & { taskId: string }>`
    with due as (
      update tasks set checked_at = clock_timestamp() where id in (
        select id from tasks
        where id in (select task_id from effects where state in ('in_flight', 'unknown'))
          and state <> 'running' and (checked_at <= ended_at
            or checked_at < now() - least(checked_at - ended_at + interval '2 s', interval '1 min'))
        order by checked_at limit ${count} for no key update skip locked
      ) returning id
    )
    select effects.task_id, key, step, effects.tool, label, state from effects join calls using (key)
    where effects.task_id in (select id from due) and state in ('in_flight', 'unknown')`;
}

interface Unannounced {
  id: string;
  taskId: string;
  topic: string;
  /** Set when the request is an open release, whose workflow has yet to be started. */
  release: CallRef | null;
}

export function unannouncedRequests(sql: Sql, count: number): Promise<Unannounced[]> {
  return sql<Unannounced>`
    select id, task_id, topic, (
      select to_json(call) from (select key, step, tool, label from calls where key = topic) as call
      where kind = 'release' and outcome is null
    ) as release
    from requests where unannounced limit ${count}`;
}

export async function markAnnounced(sql: Sql, id: string): Promise<void> {
  await sql`update requests set unannounced = false where id = ${id}`;
}

/** Publishes `task.stalled` once for each spell in which a task neither moves nor asks anyone. */
export function reportStalls(database: Database, afterMs: number, count: number): Promise<void> {
  return database.transaction(async (sql) => {
    const stalled = await sql<{ id: string; progressAt: Date }>`
      update tasks set stalled_at = now() where id in (
        select id from tasks
        where state = 'running' and progress_at < now() - ${afterMs} * interval '1 ms'
          and (stalled_at is null or stalled_at < progress_at)
          and not exists (select from requests where task_id = tasks.id and outcome is null)
        limit ${count} for no key update skip locked
      ) returning id, progress_at`;
    for (const { id, progressAt } of stalled) {
      await publish(sql, id, { type: 'task.stalled', since: progressAt.toISOString() });
    }
  });
}
