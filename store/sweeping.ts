import type { CallRef } from '../protocol/messages.js';
import type { Database, Sql } from './database.js';
import type { OpenCall } from './ending.js';
import { type Happening, publishAll } from './events.js';
import type { Task } from './tasks.js';

/**
 * Running tasks whose workflow is due a check: those with an effect in doubt, and `routine` of the others, the longest
 * unchecked first. Taking one postpones its next check, so workers share the work.
 */
export function takeTasksToCheck(
  sql: Sql,
  count: number,
  routine: number,
): Promise<Pick<Task, 'id' | 'lostAt' | 'stop'>[]> {
  return sql`
    update tasks set checked_at = now() where id in (
      select id from tasks
      where state = 'running' and run is null and checked_at < now() - interval '2 s' and id in (
        select task_id from effects where state in ('in_flight', 'unknown')
        union (select id from tasks where state = 'running' and run is null and not unstarted
          and checked_at < now() - interval '1 min'
          order by checked_at limit ${routine})
      )
      order by checked_at limit ${count} for no key update skip locked
    ) returning id, lost_at, stop`;
}

/** Puts the running tasks among `taskIds` first in line for a check. */
export async function checkSoon(sql: Sql, taskIds: string[]): Promise<void> {
  await sql`update tasks set checked_at = 'epoch' where id = any(${taskIds}) and state = 'running'`;
}

/**
 * The effects in doubt of tasks that have ended. Whoever takes one may stop before acting on it,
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

/** Open release requests whose workflow is due a check: at once, and then ever more seldom until once a minute. */
export function takeReleases(sql: Sql, count: number): Promise<(CallRef & { taskId: string; requestId: string })[]> {
  return sql`
    with due as (
      update requests set checked_at = now() where id in (
        select id from requests
        where outcome is null and kind = 'release' and (checked_at is null
          or checked_at < now() - least((now() - opened_at) / 4 + interval '1 s', interval '1 min'))
        limit ${count} for no key update skip locked
      ) returning id, topic
    )
    select id as request_id, task_id, key, step, tool, label from due join calls on key = topic`;
}

/** Notes whether Temporal has lost the workflow of these running tasks, and raises `task.lost` where that is news. */
export function markLost(database: Database, taskIds: string[], lost: boolean): Promise<void> {
  return database.transaction(async (sql) => {
    const changed = await sql<{ id: string }>`
      update tasks set lost_at = case when ${lost} then now() end where id = any(array(
        select id from tasks where id = any(${taskIds}) and state = 'running' and (lost_at is null) = ${lost}
        order by id for no key update
      )) returning id`;
    const events = changed.map(({ id }): Happening => ({ taskId: id, details: { type: 'task.lost' } }));
    if (lost && events.length > 0) await publishAll(sql, events);
  });
}

/**
 * Publishes `task.stalled` once for each spell in which a task neither moves, nor asks anyone, nor is held, nor waits for
 * a bank, for its children, or for its turn as a child or in a run that moves.
 */
export function reportStalls(database: Database, afterMs: number, count: number): Promise<void> {
  return database.transaction(async (sql) => {
    const stalled = await sql<{ id: string; progressAt: Date }>`
      update tasks set stalled_at = now() where id in (
        select id from tasks
        where state = 'running' and not unstarted and progress_at < now() - ${afterMs} * interval '1 ms'
          and (stalled_at is null or stalled_at < progress_at)
          and not exists (select from requests where task_id = tasks.id and outcome is null)
          and not exists (select from calls where task_id = tasks.id and status is null
            and (line is not null or delegating or delay ->> 'status' = 'settlement' or delay ->> 'behind' is not null))
          and not exists (select from run_lines join runs on runs.id = run_lines.run
            where task_id = tasks.id and due_at <= now() and tallied_at > now() - ${afterMs} * interval '1 ms')
        limit ${count} for no key update skip locked
      ) returning id, progress_at`;
    const events = stalled.map(
      ({ id, progressAt }): Happening => ({
        taskId: id,
        details: { type: 'task.stalled', since: progressAt.toISOString() },
      }),
    );
    if (events.length > 0) await publishAll(sql, events);
  });
}
