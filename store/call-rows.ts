import type { Call, Standing } from './calls.js';
import { fromRow, type Sql } from './database.js';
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

export async function loadCallRows(sql: Sql, taskId: string, key: string): Promise<CallRows> {
  type Json = { task: object; call: object; effect: object | null; requests: object[] | null };
  const [row] = await sql<Json & Pick<CallRows, 'original' | 'restoredAt' | 'now'>>`
    select to_json(tasks) as task, to_json(calls) as call, now(),
      (select to_json(effects) from effects where key = calls.key) as effect,
      (select json_build_object('state', state, 'settlement', settlement) from effects where key = replays) as original,
      (select max(set_at) from freezes where loss) as restored_at,
      (select json_agg(requests order by number) from requests where task_id = tasks.id and topic = calls.key) as requests
    from calls join tasks on tasks.id = task_id
    where key = ${key} and task_id = ${taskId} and dispatched`;
  if (!row) throw noSuchTask(`${taskId} with such a call`);
  return {
    ...row,
    task: fromRow(row.task),
    call: fromRow(row.call),
    effect: row.effect && fromRow(row.effect),
    requests: (row.requests ?? []).map(fromRow<Request>),
  };
}
