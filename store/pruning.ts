import { only, type Sql } from './database.js';

interface Pruned {
  tasks: number;
  turns: number;
  calls: number;
}

const TASKS_PER_BATCH = 200;

/** A task with an effect in doubt or an open request is left whole: recovery still hands its input to the tool. */
async function pruneBatch(sql: Sql, olderThanMs: number): Promise<Pruned> {
  const rows = await sql<Pruned>`
    with pruned as (
      update tasks set goal = '""', input = 'null', offer = null, pruned_at = now() where id in (
        select id from tasks
        where pruned_at is null and ended_at < now() - ${olderThanMs} * interval '1 ms'
          and not exists (select from effects where task_id = tasks.id and state in ('in_flight', 'unknown'))
          and not exists (select from requests where task_id = tasks.id and outcome is null)
        order by ended_at limit ${TASKS_PER_BATCH} for no key update skip locked
      ) returning id
    ), trails_gone as (
      update requests set trail = '[]' where task_id in (select id from pruned)
    ), turns_gone as (
      delete from turns where task_id in (select id from pruned) returning step
    ), calls_gone as (
      delete from calls where task_id in (select id from pruned) and not mutating returning key
    ), results_gone as (
      delete from long_results where key in (select key from calls where task_id in (select id from pruned))
    )
    select (select count(*)::int from pruned) as tasks, (select count(*)::int from turns_gone) as turns,
      (select count(*)::int from calls_gone) as calls`;
  return only(rows);
}

/** Drops the transcripts of tasks that ended long enough ago. Each batch commits, so it can be stopped at any time. */
export async function prune(sql: Sql, olderThanMs: number): Promise<Pruned> {
  await sql`delete from submissions where error is not null and created_at < now() - ${olderThanMs} * interval '1 ms'`;
  const total = { tasks: 0, turns: 0, calls: 0 };
  for (;;) {
    const batch = await pruneBatch(sql, olderThanMs);
    for (const count of ['tasks', 'turns', 'calls'] as const) total[count] += batch[count];
    if (batch.tasks < TASKS_PER_BATCH) return total;
  }
}
