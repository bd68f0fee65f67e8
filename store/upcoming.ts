import type { Money } from '../protocol/money.js';
import { normalKey } from '../protocol/names.js';
import { type AsRow, type Keyed, keysOf } from '../protocol/particulars.js';
import type { Sql } from './database.js';

interface UpcomingPayment {
  taskId: string;
  key: string;
  tool: string;
  businessKey: string | null;
  amount: Money;
  payee: string | null;
  batch: string | null;
  /** The present time, for a payment that is due already. */
  dueAt: Date;
  /** The payment needs no further signature. */
  signed: boolean;
  waitsFor: string;
  requestId: string | null;
}

/** The payments that wait and may yet be sent. A business key is paid once, so it counts once: for a signed call if any. */
export async function upcomingPayments(
  sql: Sql,
  { tenant, subject, batch }: { tenant?: string; subject?: string; batch?: string },
): Promise<UpcomingPayment[]> {
  const rows = await sql<UpcomingPayment & AsRow<Keyed> & { tenant: string }>`-- replan
    select task_id, key, tool, business_key, business_keys, tenant, amount, payee, batch, greatest(due_at, now()) as due_at,
      asking is distinct from 'approval' as signed, coalesce(asking, calls.delay ->> 'hold', calls.delay ->> 'status', 'its turn') as waits_for,
      (select id from requests where task_id = tasks.id and topic = key order by number desc limit 1) as request_id
    from tasks, lateral (select * from calls where task_id = tasks.id and status is null and amount is not null offset 0) as calls,
      lateral (select (select kind from requests where task_id = tasks.id and topic = key and outcome is null) as asking offset 0) as request
    where replays is null and state = 'running' and stop is null
      and calls.delay ->> 'status' is distinct from 'blocked'
      and coalesce((select state from effects where key = calls.key), 'not_applied') = 'not_applied'
      and not exists (
        select from effect_keys as own join effect_keys as shared using (caseless, tenant, business_key)
        where own.effect_key = calls.key and shared.effect_key <> calls.key
          and (select state from effects where key = shared.effect_key) in ('in_flight', 'unknown', 'applied')
        offset 0)
      and (${tenant}::text is null or tenant = ${tenant})
      and (${subject}::text is null or subject = ${subject})
      and (${batch}::text is null or batch = ${batch})
    order by signed desc, due_at, task_id, position`;
  const counted = new Set<string>();
  return rows.flatMap(({ tenant: owner, businessKeys, ...payment }) => {
    const keys = keysOf({ ...payment, businessKeys }).map((key) => JSON.stringify([owner, normalKey(key)]));
    if (keys.some((key) => counted.has(key))) return [];
    for (const key of keys) counted.add(key);
    return payment;
  });
}
