// How a batch stands, and its two events. A run is a batch whose direct calls share a workflow.
import type { BatchTally } from '../protocol/events.js';
import { fromMinor, toMinor } from '../protocol/money.js';
import { type Database, only, type Sql } from './database.js';
import { publishForTenant } from './events.js';

/** The fields of a task that place it in a batch. */
interface Member {
  tenant: string;
  batch: string | null;
  scheduledAt: Date | null;
  parent?: string | null;
}

interface Batch {
  tenant: string;
  batch: string;
}

/**
 * Whether a task's batch raises events. A schedule's firings share its name as their batch, which never ends and so
 * raises none. The children of a firing do raise them, since they are signed for together.
 */
export const raisesBatchEvents = ({ batch, scheduledAt, parent }: Member): boolean =>
  batch !== null && (scheduledAt === null || Boolean(parent));

/**
 * Has the batches of new tasks, or of tasks with a new request for approval, raise `batch.ready` again. Agents' tasks
 * are started one by one, and a batch is therefore left alone until it has been quiet for two seconds.
 */
export async function reopenBatches(sql: Sql, tasks: Member[]): Promise<void> {
  const members = tasks.filter(raisesBatchEvents);
  if (members.length === 0) return;
  await sql`
    insert into batches (tenant, batch, due_at)
    select distinct *, now() + interval '2 s'
    from unnest(${members.map(({ tenant }) => tenant)}::text[], ${members.map(({ batch }) => batch)}::text[]) order by 1, 2
    on conflict (tenant, batch) do update set (ready, changed_at, due_at) = (false, now(), excluded.due_at)`;
}

export async function checkBatchSoon(sql: Sql, { tenant, batch }: Batch): Promise<void> {
  await sql`update batches set due_at = now() where tenant = ${tenant} and batch = ${batch} and due_at > now()`;
}

/** At most two of the tenants that have a batch of this name, which is enough to tell whether the name is ambiguous. */
export async function tenantsOfBatch(sql: Sql, batch: string): Promise<string[]> {
  const rows = await sql<{ tenant: string }>`
    select tenant from tasks where batch = ${batch} union select tenant from submissions where batch = ${batch} limit 2`;
  return rows.map(({ tenant }) => tenant);
}

type Counts = BatchTally['counts'];
type Sum = Exclude<keyof BatchTally['totals'][number], 'currency'>;

const SUMS: Sum[] = ['asking', 'waiting', 'inDoubt', 'paid', 'paidBefore', 'notDone'];

export const NO_TASKS: Readonly<Omit<Counts, 'tasks'>> = {
  queued: 0,
  preparing: 0,
  asking: 0,
  waiting: 0,
  completed: 0,
  failed: 0,
  cancelled: 0,
  refused: 0,
};

/** With a `subject`, the tally counts only that caller's tasks. */
export async function tallyOf(sql: Sql, { tenant, batch }: Batch, subject?: string): Promise<BatchTally> {
  type Row = { counts: Partial<Counts> | null; sums: { currency: string; sum: Sum; value: string }[] | null };
  const rows = await sql<Row>`-- replan
    with members as materialized (
      select id, case when state = 'running' then stage_of(tasks) else state end as stage from tasks
      where batch = ${batch} and tenant = ${tenant} and coalesce(subject = ${subject}, true)
    ), stages as (
      select stage from members
      union all
      select case when error is null then 'queued' else 'refused' end from submissions
      where batch = ${batch} and tenant = ${tenant} and (${subject}::text is null or subject = ${subject})
    ), sums as (
      select amount ->> 'currency' as currency, case
          when state = 'applied' then 'paid'
          when state in ('in_flight', 'unknown') then 'inDoubt'
          when status = 'ok' and state is distinct from 'released' then 'paidBefore'
          when status is not null or state = 'released' then 'notDone'
          when stage = 'asking' and asks then 'asking'
          else 'waiting'
        end as sum, sum((amount ->> 'value')::numeric)::text as value
      from members, lateral (
        select amount, status, (select state from effects where key = calls.key),
          status is null and exists (select from requests where task_id = members.id and topic = key and outcome is null) as asks
        from calls where task_id = members.id and amount is not null and status is distinct from 'edited' offset 0
      ) as call
      group by 1, 2 order by 1
    )
    select (select json_object_agg(stage, count) from (select stage, count(*) from stages group by 1) as counted) as counts,
      (select json_agg(sums) from sums) as sums`;
  const { counts, sums } = only(rows);
  const tasks = Object.values(counts ?? {}).reduce((total, count) => total + count, 0);
  const totals = [...new Set(sums?.map(({ currency }) => currency))].map((currency) => {
    const valueOfSum = (name: Sum): string => {
      const value = sums?.find((each) => each.currency === currency && each.sum === name)?.value ?? '0';
      return fromMinor(toMinor({ value, currency }), currency).value;
    };
    return { currency, ...(Object.fromEntries(SUMS.map((name) => [name, valueOfSum(name)])) as Record<Sum, string>) };
  });
  return { batch, counts: { tasks, ...NO_TASKS, ...counts }, totals };
}

/** Whether any task of the batch, or any line that is to be taken up again, waits for a worker to admit it. */
export async function isQueued(sql: Sql, { tenant, batch }: Batch): Promise<boolean> {
  const rows = await sql<{ queued: boolean }>`
    select exists (select from runs join run_parts on run = id where ended_at is null and tenant = ${tenant} and batch = ${batch})
      or exists (select from submissions where batch = ${batch} and tenant = ${tenant} and error is null) as queued`;
  return only(rows).queued;
}

/** The check is cheap while a batch is busy, since its newest tasks are read first. */
async function progressOf(sql: Sql, due: Batch, ready: boolean): Promise<{ open: boolean; preparing: boolean }> {
  const { tenant, batch } = due;
  // Submissions come before tasks, as in admission, so that a task is not missed while it moves from one table to the
  // other.
  if (await isQueued(sql, due)) return { open: true, preparing: !ready };
  const rows = await sql<{ open: boolean; preparing: boolean }>`
    select exists (select from tasks where batch = ${batch} and tenant = ${tenant} and state = 'running') as open,
      not ${ready} and coalesce((
        select true from tasks where batch = ${batch} and tenant = ${tenant} and state = 'running' and stage_of(tasks) = 'preparing'
        order by created_at desc limit 1
      ), false) as preparing`;
  return only(rows);
}

/**
 * Announces one due batch. The lock on its row orders the announcement with a new task or request, which therefore is
 * either counted or reopens the batch.
 */
async function announceNext(sql: Sql): Promise<boolean> {
  const [due] = await sql<Batch & { ready: boolean }>`
    select tenant, batch, ready from batches where due_at <= now() order by due_at limit 1 for update skip locked`;
  if (!due) return false;
  const { tenant, batch, ready } = due;
  const { open, preparing } = await progressOf(sql, due, ready);
  const types = [
    ...(ready || preparing ? [] : (['batch.ready'] as const)),
    ...(open ? [] : (['batch.finished'] as const)),
  ];
  if (types.length > 0) {
    const tally = await tallyOf(sql, due);
    for (const type of types) await publishForTenant(sql, tenant, { type, ...tally });
  }
  if (open)
    await sql`
      update batches set ready = ${!preparing}, due_at = now() + least((now() - changed_at) / 20 + '0.5 s', '30 s')
      where tenant = ${tenant} and batch = ${batch}`;
  else await sql`delete from batches where tenant = ${tenant} and batch = ${batch}`;
  return true;
}

/** Raises `batch.ready` for a batch that has nothing left to prepare, and `batch.finished` for one whose tasks have all ended. */
export async function announceBatches(database: Database, most: number): Promise<void> {
  const [due] = await database.sql<Batch>`select tenant from batches where due_at <= now() limit 1`;
  if (!due) return;
  for (let left = most; left > 0; left--) {
    const announced = await database.transaction(announceNext);
    if (!announced) return;
  }
}
