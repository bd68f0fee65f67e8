import type { Call } from './calls.js';
import { fromRow, type Sql } from './database.js';
import type { LedgerRow } from './ledger.js';
import type { Request } from './requests.js';
import { noSuchTask, type Task } from './tasks.js';

/** All that is known about one call, as of one instant. */
export interface CallRows {
  task: Task;
  call: Call;
  effect: LedgerRow | null;
  /** Oldest first. Only the last can be open. */
  requests: Request[];
  now: Date;
}

export async function loadCallRows(sql: Sql, taskId: string, key: string): Promise<CallRows> {
  const [row] = await sql<{ task: object; call: object; effect: object | null; requests: object[] | null; now: Date }>`
    select to_json(tasks) as task, to_json(calls) as call, now(),
      (select to_json(effects) from effects where key = calls.key) as effect,
      (select json_agg(requests order by number) from requests where task_id = tasks.id and topic = calls.key) as requests
    from calls join tasks on tasks.id = task_id
    where key = ${key} and task_id = ${taskId} and dispatched`;
  if (!row) throw noSuchTask(`${taskId} with such a call`);
  return {
    task: fromRow(row.task),
    call: fromRow(row.call),
    effect: row.effect && fromRow(row.effect),
    requests: (row.requests ?? []).map(fromRow<Request>),
    now: row.now,
  };
}
