import { MODEL_NODE } from '../protocol/ids.js';
import type { Json } from '../protocol/json.js';
import type { Usage } from '../protocol/task.js';
import type { Call, NewCall } from './calls.js';
import { fromRow, json, type Sql } from './database.js';
import type { Request } from './requests.js';
import { noSuchTask, type Task } from './tasks.js';

interface Turn {
  step: number;
  content: Json;
  offered: string[];
  callKeys: string[];
  note: string | null;
  concluding: boolean;
}

interface PastCall extends Omit<Call, 'proposed' | 'args'> {
  /** Whether the model saw only the first page of the result. */
  paged: boolean;
}

/** What the model may still see of a task. */
export interface Transcript {
  task: Task;
  turns: Turn[];
  calls: PastCall[];
  /** Those that an operator answered with a retry, and the model's own open one. */
  requests: Request[];
  now: Date;
}

export async function loadTranscript(sql: Sql, taskId: string): Promise<Transcript> {
  const [row] = await sql<{ task: object; now: Date } & Record<'turns' | 'calls' | 'requests', object[] | null>>`
    select to_json(tasks) as task, now(),
      (select json_agg(turns order by step) from turns where task_id = tasks.id and step >= context_from) as turns,
      (select json_agg(call order by step, position) from (
        select key, step, position, tool, label, mutating, dispatched, args_hash, status, replayed, shown, working_ms,
          exists (select from long_results where key = calls.key) as paged
        from calls where task_id = tasks.id and step >= context_from
      ) as call) as calls,
      (select json_agg(requests order by number) from requests
        where task_id = tasks.id and kind in ('loop', 'auth_error', 'budget')
          and (outcome = 'retry' or (outcome is null and topic = ${MODEL_NODE}))) as requests
    from tasks where id = ${taskId}`;
  if (!row) throw noSuchTask(taskId);
  return {
    task: fromRow(row.task),
    turns: (row.turns ?? []).map(fromRow<Turn>),
    calls: (row.calls ?? []).map(fromRow<PastCall>),
    requests: (row.requests ?? []).map(fromRow<Request>),
    now: row.now,
  };
}

export async function callsOfStep(sql: Sql, taskId: string, step: number): Promise<Call[]> {
  const rows = await sql<{ call: object }>`
    select to_json(calls) as call from calls where task_id = ${taskId} and step = ${step} order by position`;
  return rows.map(({ call }) => fromRow<Call>(call));
}

export interface NewTurn extends Omit<Turn, 'callKeys'> {
  /** In the provider's order, twins included. */
  calls: NewCall[];
  contextFrom: number;
  usage: Required<Usage>;
}

/** Records the model's decision for a step. False if one stands already, or if the task has ended. */
export async function recordTurn(sql: Sql, taskId: string, turn: NewTurn): Promise<boolean> {
  const { step, usage } = turn;
  const calls = turn.calls.filter((call, index) => turn.calls.findIndex(({ key }) => key === call.key) === index);
  const column = (read: (call: NewCall) => unknown): unknown[] => calls.map(read);
  const recorded = await sql<{ id: string }>`
    with task as (
      update tasks
      set steps = ${step}, tokens = ${usage.tokens}, working_ms = ${usage.workingMs}, context_from = ${turn.contextFrom},
        input_tokens = ${usage.inputTokens}, output_tokens = ${usage.outputTokens}, cached_tokens = ${usage.cachedTokens},
        progress_at = now()
      where id = ${taskId} and steps = ${step - 1} and state = 'running' returning id
    ), turn as (
      insert into turns (task_id, step, content, offered, call_keys, note, concluding)
      select id, ${step}, ${json(turn.content)}, ${json(turn.offered)}, ${json(turn.calls.map(({ key }) => key))},
        ${json(turn.note)}, ${turn.concluding}
      from task
    ), listed as (
      insert into calls (task_id, step, key, tool, label, mutating, dispatched, looping, definition, proposed, args,
        args_hash, dropped_identity, status, shown, position)
      select id, ${step}, call.* from task, unnest(
        ${column((call) => call.key)}::text[], ${column((call) => call.tool)}::text[],
        ${column((call) => call.label)}::text[], ${column((call) => call.mutating)}::boolean[],
        ${column((call) => call.dispatched)}::boolean[], ${column((call) => call.looping)}::boolean[],
        ${column((call) => call.definition)}::text[], ${column((call) => json(call.proposed))}::json[],
        ${column((call) => json(call.args))}::json[], ${column((call) => call.argsHash)}::text[],
        ${column((call) => json(call.droppedIdentity))}::json[], ${column((call) => call.status)}::text[],
        ${column((call) => call.shown)}::text[]
      ) with ordinality as call
    )
    select id from task`;
  return recorded.length > 0;
}

/** Charges a task for a reply that was billed and made no turn. */
export async function recordLostReply(
  sql: Sql,
  taskId: string,
  cost: Omit<Required<Usage>, 'steps' | 'tokens'>,
): Promise<void> {
  await sql`
    update tasks
    set lost_replies = lost_replies + 1, tokens = tokens + ${cost.inputTokens + cost.outputTokens},
      input_tokens = input_tokens + ${cost.inputTokens}, output_tokens = output_tokens + ${cost.outputTokens},
      cached_tokens = cached_tokens + ${cost.cachedTokens}, working_ms = working_ms + ${cost.workingMs}
    where id = ${taskId} and state = 'running'`;
}

/** What the task changed in the turns before a step. */
export function appliedBefore(
  sql: Sql,
  taskId: string,
  step: number,
): Promise<Pick<Call, 'tool' | 'label' | 'businessKey' | 'proposed'>[]> {
  return sql`
    select tool, label, business_key, proposed from calls
    where task_id = ${taskId} and step < ${step} and mutating and status = 'ok' order by step, position`;
}

export type SeenCall = Pick<Call, 'tool' | 'argsHash' | 'mutating' | 'status' | 'replayed'>;

/** The last `count` calls that compaction took from the model's view, oldest first. */
export async function compactedCalls(sql: Sql, { id, contextFrom }: Task, count: number): Promise<SeenCall[]> {
  if (contextFrom === 1) return [];
  const calls = await sql<SeenCall>`
    select tool, args_hash, mutating, status, replayed from calls
    where task_id = ${id} and step < ${contextFrom} order by step desc, position desc limit ${count}`;
  return calls.reverse();
}
