import { only, type Sql } from './database.js';

interface Pruned {
  tasks: number;
  turns: number;
  calls: number;
  files: number;
}

const TASKS_PER_BATCH = 200;
const FILES_PER_BATCH = 50;

/** A task with an effect in doubt or an open request is left whole: recovery still hands its input to the tool. */
async function pruneBatch(sql: Sql, olderThanMs: number): Promise<Omit<Pruned, 'files'>> {
  const rows = await sql<Omit<Pruned, 'files'>>`
    with pruned as (
      update tasks set goal = '""', input = 'null', offer = null, files = null, pruned_at = now() where id in (
        select id from tasks
        where pruned_at is null and ended_at < now() - ${olderThanMs} * interval '1 ms'
          and not exists (select from effects where task_id = tasks.id and state in ('in_flight', 'unknown'))
          and not exists (select from requests where task_id = tasks.id and outcome is null)
        order by ended_at limit ${TASKS_PER_BATCH} for no key update skip locked
      ) returning id
    ), trails_gone as (
      update requests set trail = '[]' where task_id in (select id from pruned)
    ), unsigned_files_gone as (
      delete from task_files as held where task_id in (select id from pruned) and not exists (
        select from requests join decisions on decisions.request_id = requests.id
        where requests.task_id = held.task_id and counted and strpos(body::text, held.sha256) > 0
      )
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

/** Drops the files that neither a task, a queued submission nor a recent upload holds. */
async function pruneFiles(sql: Sql, olderThanMs: number): Promise<number> {
  await sql`
    delete from uploads where created_at < now() - ${olderThanMs} * interval '1 ms'
      and not exists (select from submissions where task_id = uploads.task_id and error is null)`;
  for (let total = 0; ; ) {
    const gone = await sql`
      delete from files where (tenant, sha256) in (
        select tenant, sha256 from files
        where not exists (select from task_files where (tenant, sha256) = (files.tenant, files.sha256))
          and not exists (select from uploads where (tenant, sha256) = (files.tenant, files.sha256))
        limit ${FILES_PER_BATCH} for update skip locked
      ) returning sha256`;
    total += gone.length;
    if (gone.length < FILES_PER_BATCH) return total;
  }
}

/** Drops the transcripts of tasks that ended long enough ago. Each batch commits, so it can be stopped at any time. */
export async function prune(sql: Sql, olderThanMs: number): Promise<Pruned> {
  await sql`
    delete from submissions where error is not null and stop is null and created_at < now() - ${olderThanMs} * interval '1 ms'
      and not exists (select from tasks where id = submissions.parent and pruned_at is null)`;
  await sql`delete from runs where ended_at < now() - ${olderThanMs} * interval '1 ms'`;
  const total = { tasks: 0, turns: 0, calls: 0 };
  for (;;) {
    const batch = await pruneBatch(sql, olderThanMs);
    for (const count of ['tasks', 'turns', 'calls'] as const) total[count] += batch[count];
    if (batch.tasks < TASKS_PER_BATCH) return { ...total, files: await pruneFiles(sql, olderThanMs) };
  }
}
