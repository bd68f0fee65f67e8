import { MODEL_NODE } from '../protocol/ids.js';
import type { Json } from '../protocol/json.js';
import { kindsWhere } from '../protocol/request-kinds.js';
import type { Usage } from '../protocol/task.js';
import type { Call, NewCall } from './calls.js';
import { columnsOf, fromRow, json, type Sql } from './database.js';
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
  /** The requests that an operator answered with a retry, and an open request about the model's own step. */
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
        where task_id = tasks.id and kind = any(${kindsWhere('guidesModel')})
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

/**
 * Records each task's decision for a step, and returns those tasks. Passes over a task that has a turn for that step
 * already, or has ended.
 */
export async function recordTurns(sql: Sql, turns: (NewTurn & { taskId: string })[]): Promise<string[]> {
  const distinct = turns.flatMap(({ taskId, step, calls }) =>
    calls
      .filter((call, index) => calls.findIndex(({ key }) => key === call.key) === index)
      .map((call, index) => ({ ...call, taskId, step, position: index + 1 })),
  );
  const turn = columnsOf(turns);
  const call = columnsOf(distinct);
  const usage = columnsOf(turn('usage'));
  const callKeys = turn('calls').map((calls) => json(calls.map(({ key }) => key)));
  const recorded = await sql<{ id: string }>`
    with task as (
      update tasks
      set (steps, tokens, working_ms, context_from, input_tokens, output_tokens, cached_tokens, progress_at) = (step,
        given.tokens, given.working_ms, given.context_from, given.input_tokens, given.output_tokens, given.cached_tokens, now())
      from unnest(${turn('taskId')}::text[], ${turn('step')}::int[], ${usage('tokens')}::bigint[],
        ${usage('workingMs')}::bigint[], ${turn('contextFrom')}::int[], ${usage('inputTokens')}::bigint[],
        ${usage('outputTokens')}::bigint[], ${usage('cachedTokens')}::bigint[]
      ) as given (task_id, step, tokens, working_ms, context_from, input_tokens, output_tokens, cached_tokens)
      where id = any(${turn('taskId')}) and id = task_id and steps = step - 1 and ended_at is null returning id
    ), turn as (
      insert into turns (task_id, step, content, offered, call_keys, note, concluding)
      select * from unnest(${turn('taskId')}::text[], ${turn('step')}::int[], ${turn('content').map(json)}::json[],
        ${turn('offered').map(json)}::json[], ${callKeys}::json[], ${turn('note').map(json)}::json[],
        ${turn('concluding')}::boolean[]
      ) as turn (task_id) where task_id in (select id from task)
    ), listed as (
      insert into calls (task_id, step, position, key, tool, label, mutating, dispatched, looping, definition, proposed,
        args, args_hash, dropped_identity, status, shown)
      select * from unnest(${call('taskId')}::text[], ${call('step')}::int[], ${call('position')}::int[],
        ${call('key')}::text[], ${call('tool')}::text[], ${call('label')}::text[], ${call('mutating')}::boolean[],
        ${call('dispatched')}::boolean[], ${call('looping')}::boolean[], ${call('definition')}::text[],
        ${call('proposed').map(json)}::json[], ${call('args').map(json)}::json[], ${call('argsHash')}::text[],
        ${call('droppedIdentity').map(json)}::json[], ${call('status')}::text[], ${call('shown')}::text[]
      ) as call (task_id) where task_id in (select id from task)
    )
    select id from task`;
  return recorded.map(({ id }) => id);
}

/** False if a turn stands already for that step, or if the task has ended. */
export const recordTurn = async (sql: Sql, taskId: string, turn: NewTurn): Promise<boolean> =>
  (await recordTurns(sql, [{ ...turn, taskId }])).length > 0;

/** For tasks that make only one call, gives that call as it stands after any edits. */
export function soleCalls(
  sql: Sql,
  taskIds: string[],
): Promise<(Pick<Call, 'key' | 'status' | 'shown'> & { taskId: string })[]> {
  return sql`
    select task_id, key, status, shown from calls where task_id = any(${taskIds}) and status is distinct from 'edited'`;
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
