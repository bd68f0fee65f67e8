import type { RequestFacts, RequestOutcome } from '../protocol/events.js';
import { distinctFiles } from '../protocol/files.js';
import { requestIdOf } from '../protocol/ids.js';
import { limits } from '../protocol/limits.js';
import type { RequestBody, RequestKind } from '../protocol/request.js';
import { kindsWhere } from '../protocol/request-kinds.js';
import { clip, excerpt } from '../protocol/text.js';
import { raisesBatchEvents, reopenBatches } from './batches.js';
import { columnsOf, fromRow, json, only, type Sql } from './database.js';
import { type Happening, publish, publishAll } from './events.js';
import { noteRejections } from './stops.js';
import { type Locked, type Task, undoOf } from './tasks.js';

export interface Request {
  id: string;
  topic: string;
  kind: RequestKind;
  step: number;
  body: RequestBody;
  trail: string[];
  /** Null while the request is open. */
  outcome: RequestOutcome | null;
  reason: string | null;
  closedAt: Date | null;
  /** What was amiss with the request when its workflow last asked. */
  notice: string | null;
}

type Given = Exclude<
  keyof RequestBody,
  'id' | 'deployment' | 'taskId' | 'tenant' | 'requester' | 'openedAt' | 'deadline'
>;

export interface Asking
  extends Pick<RequestBody, 'kind' | 'detail' | 'policy'>,
    Partial<Pick<RequestBody, Exclude<Given, 'kind' | 'detail' | 'policy'>>> {
  expiresInMs?: number;
}

const TRAIL_LENGTH = 12;
const MAX_EXPIRY_WARNING_MS = 24 * 3_600_000;

function factsOf(
  { id, kind, detail, tool, amount, payee, account, policy, deadline, warnings }: RequestBody,
  { batch }: Task,
): RequestFacts {
  return { id, kind, detail, tool, amount, payee, account, policy, deadline, batch, warnings };
}

/** A tool can act on its task's input, so whoever signs must be able to read it. */
function inputLines({ input }: Task): string[] {
  if (input === null) return [];
  const text = JSON.stringify(input);
  const cut = text.length > limits.inputCharsShown ? ' (cut: `countersign audit export` has all of it)' : '';
  return [`Input: ${clip(text, limits.inputCharsShown)}${cut}`];
}

interface Opening {
  locked: Locked;
  topic: string;
  asking: Asking;
}

function bodyOf({ locked: { task, now }, asking }: Opening, id: string, deployment: string): RequestBody {
  const { expiresInMs, warnings = [], ...asked } = asking;
  return {
    id,
    deployment,
    taskId: task.id,
    tenant: task.tenant,
    requester: task.subject,
    tool: null,
    definition: null,
    args: null,
    preview: null,
    businessKey: null,
    amount: null,
    payee: null,
    notBefore: null,
    fence: null,
    ...asked,
    ...(task.files && { files: distinctFiles(task.files) }),
    ...(task.parent && { parent: task.parent }),
    ...(task.undoes && { undo: undoOf(task) }),
    ...(warnings.length > 0 && { warnings }),
    openedAt: now.toISOString(),
    deadline: expiresInMs === undefined ? null : new Date(now.getTime() + expiresInMs).toISOString(),
  };
}

const isBatched = ({ kind }: RequestBody, task: Task): boolean => kind === 'approval' && raisesBatchEvents(task);

function eventsOfOpening(body: RequestBody, task: Task): Happening[] {
  const request = factsOf(body, task);
  const opened: Happening = {
    taskId: task.id,
    details: { type: 'request.opened', request, ...(isBatched(body, task) && { batched: true }) },
  };
  if (!body.deadline) return [opened];
  const deadline = Date.parse(body.deadline);
  const at = new Date(deadline - Math.min((deadline - Date.parse(body.openedAt)) / 4, MAX_EXPIRY_WARNING_MS));
  return [opened, { taskId: task.id, details: { type: 'request.expiring', request }, at }];
}

/** Opens a request on each topic, unless one is open there already. Returns the IDs of the open ones. */
export async function openRequests(sql: Sql, openings: Opening[]): Promise<string[]> {
  type Row = { open: string | null; opened: number; deployment: string; calls: string[] };
  const rows = await sql<Row>`
    select (select id from requests where task_id = wanted.id and topic = wanted.topic and outcome is null) as open,
      (select requests_opened from tasks where id = wanted.id) as opened, (select id from deployment) as deployment,
      array(
        select label || ': ' || coalesce(status, 'waiting') from calls where task_id = wanted.id
        order by step desc, position desc limit ${TRAIL_LENGTH}
      ) as calls
    from unnest(${openings.map(({ locked }) => locked.task.id)}::text[], ${openings.map(({ topic }) => topic)}::text[])
      with ordinality as wanted (id, topic, place)
    order by place`;

  const numbers = new Map<string, number>();
  const added: (Pick<Request, 'topic' | 'body' | 'trail'> & { task: Task; number: number })[] = [];
  const ids = openings.map((opening, index) => {
    const { open, opened, deployment, calls } = rows[index] as Row;
    if (open) return open;
    const { task } = opening.locked;
    const number = (numbers.get(task.id) ?? opened) + 1;
    numbers.set(task.id, number);
    const body = bodyOf(opening, requestIdOf(task.id, number), deployment);
    const trail = [`Goal: ${excerpt(task.goal, 500)}`, ...inputLines(task), ...calls.reverse()];
    added.push({ task, number, topic: opening.topic, body, trail });
    return body.id;
  });
  if (added.length === 0) return ids;

  const column = columnsOf(added);
  const bodies = columnsOf(column('body'));
  const tasks = columnsOf(column('task'));
  const taskIds = [...numbers.keys()];
  const adding = sql`
    with counted as (
      update tasks set requests_opened = (${[...numbers.values()]}::int[])[array_position(${taskIds}::text[], id)]
      where id = any(${taskIds})
    )
    insert into requests (id, task_id, number, topic, kind, step, body, trail)
    select * from unnest(${bodies('id')}::text[], ${tasks('id')}::text[], ${column('number')}::int[],
      ${column('topic')}::text[], ${bodies('kind')}::text[], ${tasks('steps')}::int[], ${column('body').map(json)}::json[],
      ${column('trail').map(json)}::json[])`;
  const events = added.flatMap(({ body, task }) => eventsOfOpening(body, task));
  const approving = added.flatMap(({ body, task }) => (isBatched(body, task) ? task : []));
  await Promise.all([adding, publishAll(sql, events), reopenBatches(sql, approving)]);
  return ids;
}

export const openRequest = async (locked: Locked, topic: string, asking: Asking): Promise<string> =>
  only(await openRequests(locked.sql, [{ locked, topic, asking }]));

interface Closing {
  outcome: RequestOutcome;
  reason?: string;
  /** The request is closed from outside its workflow, so the workflow has to be told. */
  unannounced?: boolean;
}

/** Closes the request that is open on each topic, if one is. */
export async function closeRequests(sql: Sql, closings: (Closing & { task: Task; topic: string })[]): Promise<void> {
  const column = columnsOf(closings);
  // After a restore, two workflows may wait for one doubt, and a task that has ended may still have its own.
  const unannounced = closings.map((each) => each.unannounced === true || each.task.state !== 'running');
  const rows = await sql<{ body: RequestBody; place: number }>`
    with given as materialized (
      select *, (select id from requests where task_id = given.task_id and topic = given.topic and outcome is null)
      from unnest(${column('task').map(({ id }) => id)}::text[], ${column('topic')}::text[], ${column('outcome')}::text[],
        ${column('reason').map(json)}::json[], ${unannounced}::boolean[]
      ) with ordinality as given (task_id, topic, outcome, reason, unannounced, place)
    ), closed as (
      update requests set outcome = given.outcome, reason = given.reason, closed_at = now() from given
      where requests.id = any(array(select id from given)) and requests.id = given.id and requests.outcome is null
      returning given.id, given.task_id, given.topic, body, place, unannounced or kind = 'unknown_outcome' as unannounced
    ), unwarned as (
      delete from events where request_id = any(array(select id from closed)) and happens_at > clock_timestamp()
    ), woken as (
      update calls set delay = null, retry_at = null, first_delayed_at = null, line = null
      where key = any(array(select topic from closed)) and num_nonnulls(delay, retry_at, first_delayed_at, line) > 0
    ), announced as (
      insert into nudges (task_id, what, call_key) select task_id, 'recheck', topic from closed where unannounced
    ), progressed as (
      update tasks set progress_at = now() where id = any(array(select task_id from closed))
    )
    select body, place::int - 1 as place from closed order by place`;
  const closed = rows.map(({ body, place }) => ({ ...(closings[place] as (typeof closings)[number]), body }));
  const rejected = closed.flatMap(({ outcome, body }) => (outcome === 'reject' ? body.id : []));
  const events = closed.map(
    ({ task, body, outcome }): Happening => ({
      taskId: task.id,
      details: { type: 'request.closed', request: factsOf(body, task), outcome },
    }),
  );
  await Promise.all([
    rejected.length > 0 && noteRejections(sql, rejected),
    events.length > 0 && publishAll(sql, events),
  ]);
}

export const closeRequest = ({ sql, task }: Locked, topic: string, closing: Closing): Promise<void> =>
  closeRequests(sql, [{ ...closing, task, topic }]);

/** Turns an approval into a rejection. The signatures of both stay on record. */
export async function overturnApproval({ sql, task }: Locked, { id, body }: Request, reason?: string): Promise<void> {
  await sql`update requests set outcome = 'reject', reason = ${json(reason)}, closed_at = now() where id = ${id}`;
  await noteRejections(sql, [id]);
  await publish(sql, task.id, { type: 'request.closed', request: factsOf(body, task), outcome: 'reject' });
}

/** Keeps what a workflow has been told of a request, and raises an event when that becomes `unanswerable`. */
export async function saveNotice(
  { sql, task }: Locked,
  { id, body }: Request,
  notice: string | null,
  unanswerable: boolean,
): Promise<void> {
  const changed = await sql<{ id: string }>`
    update requests set notice = ${notice} where id = ${id} and outcome is null and notice is distinct from ${notice} returning id`;
  if (changed.length > 0 && notice && unanswerable)
    await publish(sql, task.id, { type: 'request.unanswerable', request: factsOf(body, task), reason: notice });
}

/** Which of a task's requests in `ids` are no longer open. */
export async function closedAmong(sql: Sql, taskId: string, ids: string[]): Promise<string[]> {
  const rows = await sql<{
    id: string;
  }>`select id from requests where id = any(${ids}) and task_id = ${taskId} and outcome is not null`;
  return rows.map(({ id }) => id);
}

export async function pageOfOpenRequests(sql: Sql, afterId: string, count: number): Promise<Request[]> {
  const rows = await sql<{ request: object }>`
    select to_json(request) as request from (
      select id, topic, kind, body, outcome, notice from requests where outcome is null and number > 0 and id > ${afterId} order by id limit ${count}
    ) as request`;
  return rows.map(({ request }) => fromRow<Request>(request));
}

/** Voids the requests that only matter to a task that goes on. A request about an effect outlives its task. */
export async function voidRequests(locked: Locked, unannounced = false): Promise<void> {
  const open = await locked.sql<{ topic: string }>`
    select topic from requests
    where task_id = ${locked.task.id} and outcome is null and kind <> all(${kindsWhere('outlivesTask')})`;
  for (const { topic } of open) await closeRequest(locked, topic, { outcome: 'void', unannounced });
}

export async function findRequest(sql: Sql, taskId: string, id: string): Promise<Request | undefined> {
  const [row] = await sql<{ request: object }>`
    select to_json(requests) as request from requests where task_id = ${taskId} and id = ${id}`;
  return row && fromRow<Request>(row.request);
}

/** Leaves out the requests' trails, which may be large. */
export function findRequests(sql: Sql, ids: string[]): Promise<Request[]> {
  return sql`
    select id, topic, kind, step, body, '[]'::json as trail, outcome, reason, closed_at, notice from requests where id = any(${ids})`;
}

export function hasExpired({ body }: Pick<Request, 'body'>, now: Date): boolean {
  return body.deadline !== null && now >= new Date(body.deadline);
}

/** The latest approval that was signed for this call, or for any that it took the place of by an edit. */
export async function lastSignedAlongEdits(sql: Sql, taskId: string, key: string): Promise<Request | undefined> {
  const [request] = await sql<Request>`
    with recursive chain (topic) as (
      select ${key}::text union select edits from chain join calls on key = topic where edits is not null
    )
    select requests.* from chain join requests using (topic)
    where task_id = ${taskId} and kind = 'approval' and outcome = 'approve' order by number desc limit 1`;
  return request;
}
