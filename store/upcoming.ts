import type { Money } from '../protocol/money.js';
import type { Sql } from './database.js';

export interface UpcomingPayment {
  taskId: string;
  key: string;
  tool: string;
  businessKey: string | null;
  amount: Money;
  payee: string | null;
  batch: string | null;
  /** The day on which it is due, or else today. */
  day: string;
  /** It needs no further signature. */
  signed: boolean;
  waitsFor: string;
}

/** The payments that wait and may yet be sent. One that waits behind another call for its key would only repeat that. */
export function upcomingPayments(
  sql: Sql,
  { tenant, subject, batch, timeZone }: { tenant?: string; subject?: string; batch?: string; timeZone: string },
): Promise<UpcomingPayment[]> {
  return sql<UpcomingPayment>`
    select task_id, key, tool, business_key, amount, payee, batch,
      to_char(greatest(due_at, now()) at time zone ${timeZone}, 'YYYY-MM-DD') as day,
      asking is distinct from 'approval' as signed, coalesce(asking, calls.delay ->> 'hold', calls.delay ->> 'status', 'its turn') as waits_for
    from calls join tasks on tasks.id = task_id,
      lateral (select (select kind from requests where task_id = tasks.id and topic = key and outcome is null) as asking offset 0) as request
    where status is null and amount is not null and replays is null and state = 'running' and stop is null
      and calls.delay ->> 'status' is distinct from 'blocked'
      and not exists (select from effects where key = calls.key and state <> 'not_applied')
      and (${tenant}::text is null or tenant = ${tenant})
      and (${subject}::text is null or subject = ${subject})
      and (${batch}::text is null or batch = ${batch})
    order by day, task_id, position`;
}
