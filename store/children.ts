// A call's children: their list, which of them may start, and how they stand.
import { groupBy } from '../protocol/groups.js';
import {
  type ChildCounts,
  type Effect,
  isInDoubt,
  notDone,
  type Pause,
  type Stop,
  type TaskError,
} from '../protocol/task.js';
import { NO_TASKS } from './batches.js';
import { columnsOf, json, only, type Sql } from './database.js';
import { effectIn, mutatingCalls } from './status.js';
import type { Task } from './tasks.js';

export interface Listed {
  taskId: string;
  /** The ID that the delegating call gave the child. */
  name: string;
}

/** Records a call's children. From then on only `closeDelegation` lets the call have a result, unless its task ends. */
export async function addDelegation(
  sql: Sql,
  key: string,
  listed: Listed[],
  pause: Pause,
  workingMs: number,
): Promise<void> {
  const column = columnsOf(listed);
  await sql`
    with marked as (
      update calls set (delegating, delay, delayed_at, first_delayed_at, retry_at, woken_at, working_ms) =
        (true, ${json(pause)}, now(), now(), null, null, ${Math.round(workingMs)})
      where key = ${key}
    )
    insert into delegated (call_key, task_id, name, number)
    select ${key}, * from unnest(${column('taskId')}::text[], ${column('name')}::text[]) with ordinality`;
}

export async function closeDelegation(sql: Sql, key: string): Promise<void> {
  await sql`update calls set delegating = false where key = ${key}`;
}

/**
 * Makes children of tasks that the transaction has just added. A child with no run gets a workflow when its turn comes.
 */
export async function adopt(sql: Sql, parent: Pick<Task, 'id' | 'batch'>, ids: string[]): Promise<void> {
  await sql`
    with adopted as (
      update tasks set parent = ${parent.id}, unstarted = run is null where id = any(${ids})
    ), no_longer_refused as (
      delete from submissions where task_id = any(${ids})
    )
    update tasks set is_parent = true, batch = ${parent.batch} where id = ${parent.id}`;
}

/** How many children a task has, or has been refused, beside these. */
export async function countOtherChildren(sql: Sql, parent: string, ids: string[]): Promise<number> {
  const rows = await sql<{ count: number }>`
    select count(*)::int from (
      select id from tasks where parent = ${parent} union select task_id from submissions where parent = ${parent}
      except select unnest(${ids}::text[])
    ) as others`;
  return only(rows).count;
}

type Known = Pick<Task, 'id' | 'subject' | 'fingerprint' | 'parent'>;

export const knownAmong = (sql: Sql, ids: string[]): Promise<Known[]> =>
  sql`select id, subject, fingerprint, parent from tasks where id = any(${ids})`;

export async function hasOpenChildren(sql: Sql, parent: string, key: string): Promise<boolean> {
  const rows = await sql<{ id: string }>`
    select id from tasks where parent = ${parent} and state = 'running'
      and exists (select from delegated where call_key = ${key} and task_id = tasks.id) limit 1`;
  return rows.length > 0;
}

/**
 * The children whose turn it is, with every parent's first before any parent's second. A parent may have `atOnce` at
 * work, and one that waits for a person or a hold makes room. A stopped child only has to be ended, so it starts even
 * when there is no room.
 */
export function childrenToStart(sql: Sql, atOnce: number, count: number): Promise<{ id: string }[]> {
  return sql`
    select id from (select distinct parent as id_of_parent from tasks where unstarted and state = 'running') as parents,
      lateral (
        select count(*) as working from tasks
        where parent = id_of_parent and state = 'running'
          and case when unstarted or run is not null or requests_opened > 0 then false else stage_of(tasks) = 'preparing' end
      ) as counted,
      lateral (
        select id, stop, row_number() over (order by id) as place from tasks
        where parent = id_of_parent and unstarted and state = 'running'
      ) as queued
    where stop is not null or working + place <= ${atOnce} order by place, id limit ${count}`;
}

/**
 * Counts the start as progress, since a child's wait for its turn is no stall. `suspect` means that Temporal had a
 * workflow already, which may have ended, so the sweeper checks the child first.
 */
export async function markStarted(sql: Sql, id: string, suspect: boolean): Promise<void> {
  await sql`
    update tasks set unstarted = false, progress_at = now(), checked_at = case when ${suspect} then 'epoch' else now() end
    where id = ${id} and unstarted`;
}

/** Wakes each call whose children have all ended, and again each minute until it has looked. */
export async function wakeParents(sql: Sql, count: number): Promise<void> {
  await sql`
    with woken as (
      update calls set woken_at = now() where key = any(array(
        select key from calls
        where delegating and status is null and (woken_at is null or woken_at < now() - interval '1 min')
          and not exists (
            select from tasks where parent = calls.task_id and state = 'running'
              and exists (select from delegated where call_key = calls.key and task_id = tasks.id) offset 0)
        limit ${count} for no key update skip locked
      )) returning task_id
    )
    insert into nudges (task_id, what) select task_id, 'recheck' from woken`;
}

export interface Child {
  id: string;
  parent: string;
  stage: Exclude<keyof ChildCounts, 'tasks' | 'notDone'>;
  /** For a child that has ended, the mutating calls that are not known to be done. */
  undone: Effect[];
}

/** The children of these tasks, including those that were refused. */
export async function childrenOf(sql: Sql, parents: string[]): Promise<Child[]> {
  const rows = await sql<Omit<Child, 'undone'> & { suspect: boolean }>`
    select id, parent, case when state <> 'running' then state when unstarted then 'queued' else stage_of(tasks) end as stage,
      state <> 'running' and exists (
        select from calls where task_id = tasks.id and mutating
          and (select state from effects where key = coalesce(replays, calls.key)) is distinct from 'applied'
      ) as suspect
    from tasks where parent = any(${parents})
    union all
    select task_id, parent, 'refused', false from submissions
    where parent = any(${parents}) and not exists (select from tasks where id = task_id)`;
  const suspects = rows.flatMap(({ id, suspect }) => (suspect ? id : []));
  const calls = groupBy(suspects.length > 0 ? await mutatingCalls(sql, suspects, null) : [], ({ taskId }) => taskId);
  return rows.map(({ suspect, ...child }) => {
    const effects = calls.get(child.id)?.map(effectIn) ?? [];
    return { ...child, undone: [...notDone(effects), ...effects.filter(({ status }) => isInDoubt(status))] };
  });
}

export const isNotDone = ({ stage, undone }: Child): boolean =>
  undone.length > 0 || stage === 'failed' || stage === 'cancelled' || stage === 'refused';

export function countsOf(children: Child[]): ChildCounts {
  const stages = { ...NO_TASKS };
  for (const { stage } of children) stages[stage]++;
  return { tasks: children.length, notDone: children.filter(isNotDone).length, ...stages };
}

export interface LastWord extends Listed {
  /** Only the start of the child's output as JSON, since the whole may be large. */
  output: string | null;
  why: Stop | TaskError | null;
}

/** How each of a call's children ended, in the order in which the call listed them. */
export function lastWordsOf(sql: Sql, key: string, outputChars: number): Promise<LastWord[]> {
  return sql`
    select task_id, name, left(output::text, ${outputChars}) as output,
      coalesce(nullif(error::text, 'null')::json, stop, (select error from submissions where task_id = delegated.task_id)) as why
    from delegated left join lateral (select output, error, stop from tasks where id = task_id offset 0) as task on true
    where call_key = ${key} order by number`;
}
