import type { CallFacts } from '../protocol/events.js';
import type { Someone } from '../protocol/identity.js';
import { type AsRow, keyedBy, keysOf } from '../protocol/particulars.js';
import type { LedgerState } from '../protocol/task.js';
import { json, only, type Sql } from './database.js';
import { publish } from './events.js';

/** The undoing of a task's effects, one after another. */
export interface Undo {
  id: string;
  taskId: string;
  /** Null for an agent's `onFailure`. */
  askedBy: string | null;
  askerVerified: boolean;
  reason: string;
  /** The task of the undo's latest step. */
  stepId: string | null;
  progressAt: Date;
  endedAt: Date | null;
  problem: string | null;
}

export interface Undoable extends AsRow<CallFacts> {
  label: string;
  replayedElsewhere: boolean;
  /** The states of the effect's earlier undos that were claimed. */
  undos: LedgerState[];
}

/** Undefined if the task is being undone already. */
export async function insertUndo(sql: Sql, taskId: string, reason: string, asker?: Someone): Promise<Undo | undefined> {
  const [undo] = await sql<Undo>`
    insert into undos (task_id, asked_by, asker_verified, reason)
    values (${taskId}, ${asker?.subject}, ${asker?.verified ?? false}, ${json(reason)})
    on conflict do nothing returning *`;
  return undo;
}

export async function findUndo(sql: Sql, id: string): Promise<Undo> {
  return only(await sql<Undo>`select * from undos where id = ${id}`);
}

/**
 * The undos that can take their next step: their task, its children and their latest step have ended, with nothing in
 * doubt or pending.
 */
export function readyUndos(sql: Sql, count: number): Promise<(Undo & { now: Date })[]> {
  return sql`
    select undos.*, now() from undos
    where ended_at is null
      and not exists (select from tasks where id in (undos.task_id, step_id) and state = 'running')
      and not exists (select from tasks where parent = undos.task_id and state = 'running')
      and not exists (select from effects where task_id in (undos.task_id, step_id)
        and (state in ('in_flight', 'unknown') or task_id = step_id and state = 'applied' and settlement = 'pending'))
    order by random() limit ${count}`;
}

/** A task's effects that are still applied, newest first. */
export function appliedEffects(sql: Sql, taskId: string): Promise<Undoable[]> {
  return sql<Undoable>`
    select key, calls.tool, calls.business_key, calls.business_keys, amount, calls.payee, label,
      exists (select from calls as other where other.replays = effects.key and other.task_id <> ${taskId}) as replayed_elsewhere,
      array(select state from effects as undo where undo.undoes = effects.key) as undos
    from effects join calls using (key)
    where effects.task_id = ${taskId} and state = 'applied' order by step desc, first_sent_at desc`;
}

/** What a task's children have paid or may have paid. No undo of their parent takes it back. */
export function effectsOfChildren(sql: Sql, parent: string): Promise<AsRow<CallFacts>[]> {
  return sql`
    select key, calls.tool, calls.business_key, calls.business_keys, amount, calls.payee
    from tasks join effects on effects.task_id = tasks.id join calls using (key)
    where parent = ${parent} and effects.state in ('applied', 'in_flight', 'unknown') order by tasks.id, step, position`;
}

export async function noteStep(sql: Sql, { id }: Undo, stepId: string): Promise<void> {
  await sql`update undos set step_id = ${stepId}, progress_at = now() where id = ${id}`;
}

/** Ends an undo. Whether it completed or stopped, an event lists the effects that are left. */
export async function endUndo(sql: Sql, { id, taskId }: Undo, problem?: string): Promise<void> {
  await sql`update undos set ended_at = now(), problem = ${json(problem)} where id = ${id}`;
  const applied = [...(await appliedEffects(sql, taskId)), ...(await effectsOfChildren(sql, taskId))];
  const left = applied.map(({ key, tool, amount, payee, ...rest }) => ({
    key,
    tool,
    amount,
    payee,
    ...keyedBy(keysOf(rest)),
  }));
  await publish(
    sql,
    taskId,
    problem ? { type: 'undo.stopped', left, reason: problem } : { type: 'undo.completed', left },
  );
}

/** Whether an effect is applied, and has no other undo that stands. The lock keeps a claim from crossing with a return. */
export async function mayUndo(sql: Sql, key: string, undoKey: string): Promise<boolean> {
  const rows = await sql<{ key: string }>`
    select key from effects
    where key = ${key} and state = 'applied' and not exists (
      select from effects as undo
      where undo.undoes = ${key} and undo.key <> ${undoKey} and undo.state in ('in_flight', 'unknown', 'applied'))
    for share`;
  return rows.length > 0;
}
