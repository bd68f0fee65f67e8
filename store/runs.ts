// Runs, their sealed parts, and the lines that each has yet to see to their end.
import { randomInt } from 'node:crypto';
import type { RequestBody } from '../protocol/request.js';
import type { TaskError } from '../protocol/task.js';
import { reopenBatches } from './batches.js';
import { columnsOf, type Database, json, only, type Sql } from './database.js';
import { endTerminated } from './ending.js';
import { publishUnadmitted } from './events.js';
import type { NewTask } from './tasks.js';

export interface NewRun {
  /** The ID of the run's workflow. */
  id: string;
  tenant: string;
  batch: string;
  taskQueue: string;
  size: number;
  /** Set if the run's lines are the children of a task. */
  parent?: string | null;
}

export interface Run extends NewRun {
  createdAt: Date;
  talliedAt: Date | null;
  cancelled: boolean;
  /** The next part that has yet to be admitted. */
  part: number | null;
  hasLines: boolean;
  /** When the run's next line is due. */
  dueAt: Date | null;
  now: Date;
}

/** Runs of one tenant are stored one at a time, since two that share lines in another order could deadlock. */
export async function lockRuns(sql: Sql, tenant: string): Promise<void> {
  await sql`select pg_advisory_xact_lock(hashtextextended(${`runs ${tenant}`}, 0))`;
}

/** Must run in the transaction that has added the run's parts. */
export async function addRun(sql: Sql, { id, tenant, batch, taskQueue, size, parent }: NewRun): Promise<void> {
  await sql`
    insert into runs (id, tenant, batch, task_queue, size, parent) values (${id}, ${tenant}, ${batch}, ${taskQueue}, ${size}, ${parent})`;
  await reopenBatches(sql, [{ tenant, batch, scheduledAt: null }]);
}

export async function addPart(sql: Sql, run: string, number: number, envelope: string): Promise<void> {
  await sql`insert into run_parts values (${run}, ${number}, ${envelope})`;
}

export async function findRun(sql: Sql, id: string): Promise<Run | undefined> {
  const [run] = await sql<Run>`
    select *, now(), (select min(number) from run_parts where run = id) as part,
      exists (select from run_lines where run = id) as has_lines, (select min(due_at) from run_lines where run = id) as due_at
    from runs where id = ${id}`;
  return run;
}

export async function envelopeOfPart(sql: Sql, run: string, number: number): Promise<string | undefined> {
  return (await sql<{ envelope: string }>`select envelope from run_parts where run = ${run} and number = ${number}`)[0]
    ?.envelope;
}

/** Must run in the transaction that admits the part's lines. False if another attempt has admitted them. */
export async function removePart(sql: Sql, run: string, number: number): Promise<boolean> {
  return (await sql`delete from run_parts where run = ${run} and number = ${number} returning number`).length > 0;
}

/** Refuses all the lines that are still queued, and returns their task IDs. */
export async function refuseRun(sql: Sql, { id, batch }: NewRun, error: TaskError): Promise<string[]> {
  const [, refused] = await Promise.all([
    sql`delete from run_parts where run = ${id}`,
    sql<{ taskId: string }>`
      update submissions set error = ${json(error)} where batch = ${batch} and run = ${id} and error is null returning task_id`,
  ]);
  return refused.map(({ taskId }) => taskId);
}

export interface Line {
  taskId: string;
  number: number;
  tool: string;
  /** The key of the line's call, before any edit. */
  key: string;
}

export async function addLines(sql: Sql, run: string, lines: Line[]): Promise<void> {
  const column = columnsOf(lines);
  await sql`
    insert into run_lines (run, task_id, number, tool, call_key)
    select ${run}, * from unnest(${column('taskId')}::text[], ${column('number')}::int[], ${column('tool')}::text[],
      ${column('key')}::text[])`;
}

/**
 * Reopens the caller's own tasks that ended only because an approval expired with nothing applied. Returns their calls,
 * for which the gate will ask anew.
 */
export function renewExpired(sql: Sql, run: string, tasks: NewTask[]): Promise<Pick<Line, 'taskId' | 'key'>[]> {
  const column = columnsOf(tasks);
  const { subject, scopes, grantedAt, batch } = only(tasks);
  return sql`
    with locked as (
      select id from tasks where id = any(${column('id')}) and state = 'failed' and stop is null and subject = ${subject}
        and fingerprint = (${column('fingerprint')}::text[])[array_position(${column('id')}::text[], id)]
      order by id for no key update
    ), renewed as (
      update calls set status = null, shown = null, settled_at = null, delay = null, held_at = null, renewed_at = clock_timestamp()
      where task_id in (select id from locked) and status = 'expired'
        and exists (select from requests where task_id = calls.task_id and topic = key and kind = 'approval')
        and not exists (select from effects where key = calls.key and state <> 'not_applied')
      returning task_id, key
    ), reopened as (
      update tasks set (state, error, ended_at, pruned_at, progress_at, scopes, granted_at, batch, run) =
        ('running', null, null, null, now(), ${json(scopes)}, ${grantedAt}, ${batch}, ${run})
      where id in (select task_id from renewed)
    )
    select * from renewed`;
}

/** A run's due lines: the longest due first, and then in the order of their file. */
export function dueLines(sql: Sql, run: string, count: number): Promise<Line[]> {
  return sql<Line>`
    select task_id, number, tool, call_key as key from run_lines where run = ${run} and due_at <= now()
    order by due_at, number limit ${count}`;
}

export type TakenLine = Line & { wakes: number };

/** The lines with these numbers that are still due. */
export function linesNumbered(sql: Sql, run: string, numbers: number[]): Promise<TakenLine[]> {
  return sql<TakenLine>`
    select line.* from unnest(${numbers}::int[]) with ordinality as wanted (number, place), lateral (
      select task_id, number, tool, call_key as key, wakes from run_lines where run = ${run} and number = wanted.number and due_at <= now() offset 0
    ) as line order by place`;
}

/** A line that has been woken since it was read stays due. `afterMs` is null for a wait with no timer. */
export async function parkLines(
  sql: Sql,
  run: string,
  lines: (TakenLine & { afterMs: number | null })[],
): Promise<void> {
  const column = columnsOf(lines);
  await sql`
    update run_lines set due_at = now() + after_ms * interval '1 ms'
    from unnest(${column('taskId')}::text[], ${column('wakes')}::int[], ${column('afterMs')}::float8[]) as parked (id, wakes, after_ms)
    where task_id = any(array(select task_id from run_lines where task_id = any(${column('taskId')}) order by 1 for no key update))
      and task_id = id and run || '' = ${run} and run_lines.wakes = parked.wakes`;
}

/** Parks until its deadline each of these lines whose call has an open request, and returns their task IDs. */
export async function parkAsking(sql: Sql, run: string, lines: TakenLine[]): Promise<string[]> {
  const column = columnsOf(lines);
  const rows = await sql<{ place: number; body: RequestBody; now: Date }>`
    select place::int - 1 as place, body, now()
    from unnest(${column('taskId')}::text[], ${column('key')}::text[]) with ordinality as line (id, key, place), lateral (
      select body from requests where task_id = line.id and topic = line.key and outcome is null offset 0
    ) as request`;
  const asking = rows.flatMap(({ place, body: { deadline }, now }) =>
    deadline ? { ...(lines[place] as TakenLine), afterMs: Date.parse(deadline) - now.getTime() } : [],
  );
  if (asking.length > 0) await parkLines(sql, run, asking);
  return asking.map(({ taskId }) => taskId);
}

/** Counts a failure against each task's line, and returns the tasks whose lines have now failed `most` times. */
export async function countFailure(sql: Sql, taskIds: string[], most: number): Promise<string[]> {
  const rows = await sql<{ taskId: string; failures: number }>`
    update run_lines set failures = failures + 1 where task_id = any(${taskIds}) returning task_id, failures`;
  return rows.flatMap(({ taskId, failures }) => (failures >= most ? taskId : []));
}

/**
 * Has every line of a run, or of all runs, looked at again. `wakes` jumps at random, because after a failover its next
 * number may be one that a stalled worker has read.
 */
export async function wakeAllLines(sql: Sql, run?: string): Promise<void> {
  await sql`-- replan
    update run_lines set due_at = least(due_at, now()), wakes = ${randomInt(2 ** 30)}
    where ${run}::text is null or run = ${run}`;
}

/** Turns the nudges of lines into a mark on each line and one nudge for each run, so that a run gets one signal for thousands. */
export async function gatherNudges(sql: Sql, count: number): Promise<number> {
  const rows = await sql<{ count: number }>`
    with taken as (
      delete from nudges where id = any(array(
        select id from nudges where what = 'recheck' and (select true from run_lines where task_id = nudges.task_id)
        order by id limit ${count} for update skip locked
      )) returning task_id, call_key
    ), woken as (
      update run_lines set due_at = least(due_at, now()), wakes = wakes + 1 where task_id = any(array(
        select task_id from run_lines where task_id = any(array(select task_id from taken)) order by 1 for no key update
      )) returning task_id, run
    ), passed_on as (
      insert into nudges (task_id, what, call_key)
      select distinct run, 'recheck', null from woken
      union all select task_id, 'recheck', call_key from taken where task_id not in (select task_id from woken)
    )
    select count(*)::int from taken`;
  return only(rows).count;
}

/** From now on the task's own workflow serves it. */
export async function leaveRun(sql: Sql, taskId: string): Promise<void> {
  await sql`
    with gone as (
      update tasks set run = null, lost_at = null where id = ${taskId} and run is not null returning id
    ), line as (
      delete from run_lines where task_id in (select id from gone) returning run
    )
    insert into nudges (task_id, what) select run, 'recheck' from line`;
}

export async function markCancelled(sql: Sql, run: string): Promise<void> {
  await Promise.all([sql`update runs set cancelled = true where id = ${run}`, wakeAllLines(sql, run)]);
}

/** A failover may have given the run its lines back since it was read. It then stays open, for the sweeper to find. */
export async function markTallied(sql: Sql, run: string, ended: boolean): Promise<void> {
  await sql`
    update runs set tallied_at = now(), ended_at = case
      when ${ended} and not exists (select from run_lines where run = runs.id)
        and not exists (select from run_parts where run = runs.id) then now() end
    where id = ${run}`;
}

/** Open runs whose workflow is due a check. Taking one postpones its next check, so workers share the work. */
export async function takeRunsToCheck(sql: Sql, count: number): Promise<string[]> {
  const rows = await sql<{ id: string }>`
    update runs set checked_at = now() where id in (
      select id from runs where ended_at is null and checked_at < now() - interval '3 s'
      order by checked_at limit ${count} for no key update skip locked
    ) returning id`;
  return rows.map(({ id }) => id);
}

export async function openRuns(sql: Sql): Promise<string[]> {
  return (await sql<{ id: string }>`select id from runs where ended_at is null order by id`).map(({ id }) => id);
}

/** The tasks that a run serves. */
export function tasksOfRun(sql: Sql, run: string): Promise<{ id: string; stopped: boolean; lost: boolean }[]> {
  return sql`
    select id, stop is not null as stopped, lost_at is not null as lost
    from run_lines join tasks on id = task_id where run_lines.run = ${run} order by number`;
}

export async function isLost(sql: Sql, run: string): Promise<boolean> {
  const [first] = await sql<{ lost: boolean }>`
    select (select lost_at is not null from tasks where id = task_id) as lost
    from run_lines where run = ${run} order by number desc limit 1`;
  return first?.lost ?? false;
}

/** Ends a run whose workflow has closed early. Each line that is queued or running fails, and raises an event. */
export async function endRun(database: Database, run: NewRun, how: TaskError): Promise<string[]> {
  await database.transaction(async (sql) => {
    await publishUnadmitted(sql, await refuseRun(sql, run, how), how);
  });
  const ended: string[] = [];
  for (const { id } of await tasksOfRun(database.sql, run.id))
    if (await endTerminated(database, id, how, run.id)) ended.push(id);
  await markTallied(database.sql, run.id, true);
  return ended;
}
