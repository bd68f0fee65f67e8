import type { Call, Standing } from './calls.js';
import { fromRow, only, type Sql } from './database.js';
import type { LedgerRow } from './ledger.js';
import type { Request } from './requests.js';
import { noSuchTask, type Task } from './tasks.js';

/** All that is known about one call, as of one instant. */
export interface CallRows {
  task: Task;
  call: Call;
  effect: LedgerRow | null;
  /** The effect that the call replays. */
  original: Standing | null;
  /** Oldest first. Only the last can be open. */
  requests: Request[];
  /** When the ledger was last found to have gone back in time. */
  restoredAt: Date | null;
  now: Date;
}

/** Returns the calls in the order asked for, and throws if one is missing. */
export async function loadCalls(sql: Sql, calls: { taskId: string; key: string }[]): Promise<CallRows[]> {
  type Json = { key: string; task: object; call: object; effect: object | null; requests: object[] | null };
  const rows = await sql<Json & Pick<CallRows, 'original' | 'restoredAt' | 'now'>>`
    select key, (select to_json(tasks) from tasks where id = task_id) as task, to_json(calls) as call, now(),
      (select to_json(effects) from effects where key = calls.key) as effect,
      (select json_build_object('state', state, 'settlement', settlement) from effects where key = replays) as original,
      (select max(set_at) from freezes where loss) as restored_at,
      (select json_agg(requests order by number) from requests where task_id = calls.task_id and topic = calls.key) as requests
    from (select unnest(${calls.map(({ key }) => key)}::text[]) limit ${calls.length}) as wanted (key) join calls using (key)
    where dispatched`;
  const byKey = new Map(rows.map(({ key, ...row }) => [key, row]));
  return calls.map(({ taskId, key }) => {
    const row = byKey.get(key);
    const task = row && fromRow<Task>(row.task);
    if (!row || task?.id !== taskId) throw noSuchTask(`${taskId} with such a call`);
    return {
      ...row,
      task,
      call: fromRow(row.call),
      effect: row.effect && fromRow(row.effect),
      requests: (row.requests ?? []).map(fromRow<Request>),
    };
  });
}

export async function loadCallRows(sql: Sql, taskId: string, key: string): Promise<CallRows> {
  return only(await loadCalls(sql, [{ taskId, key }]));
}
