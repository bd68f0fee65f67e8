// The mandates that people have granted, and what has been sent under them.

import type { MandateFacts } from '../protocol/events.js';
import { type Bounds, type MandateEnding, windowOf } from '../protocol/mandate.js';
import type { RequestBody } from '../protocol/request.js';
import { fromRow, json, lockNames, type Sql } from './database.js';
import { publish } from './events.js';
import type { Request } from './requests.js';
import { noteStop } from './stops.js';
import type { Locked } from './tasks.js';

const MAX_EXPIRY_WARNING_MS = 14 * 24 * 3_600_000;

interface Row {
  id: string;
  tenant: string;
  tool: string;
  grantedAt: Date;
  untilAt: Date;
  endedAt: Date | null;
  ending: MandateEnding | null;
}

export interface Mandate extends Row {
  /** The request that people signed to grant the mandate. */
  request: Request;
  bounds: NonNullable<RequestBody['mandate']>;
  /** When the ledger was last found to have gone back in time. */
  restoredAt: Date | null;
  /** The database's clock when the mandate was read. At the gate, that is after the wait for the mandate's lock. */
  now: Date;
}

const factsOf = ({ id, tool, untilAt }: Row): MandateFacts => ({ id, tool, until: untilAt.toISOString() });

export async function insertMandate({ sql, task, now }: Locked, requestId: string, bounds: Bounds): Promise<void> {
  const until = Date.parse(bounds.until);
  const warnAt = new Date(until - Math.min((until - now.getTime()) / 4, MAX_EXPIRY_WARNING_MS));
  await sql`
    insert into mandates (id, request_id, tenant, tool, granted_at, until_at, warn_at)
    values (${task.id}, ${requestId}, ${task.tenant}, ${bounds.tool}, ${now}, ${bounds.until}, ${warnAt})`;
}

interface Filter {
  id?: string;
  tenant?: string;
  tool?: string;
  /** Includes the mandates that have ended. */
  all?: boolean;
}

/** The mandate that ends first comes first, so that its room is used before it is lost. */
export async function findMandates(sql: Sql, { id, tenant, tool, all = false }: Filter): Promise<Mandate[]> {
  const rows = await sql<Omit<Mandate, 'request' | 'bounds'> & { request: object }>`
    select mandates.id, tenant, tool, granted_at, until_at, ended_at, ending, to_json(requests) as request,
      (select max(set_at) from freezes where loss) as restored_at, clock_timestamp() as now
    from mandates join requests on requests.id = request_id
    where (${id}::text is null or mandates.id = ${id}) and (${tenant}::text is null or tenant = ${tenant})
      and (${tool}::text is null or tool = ${tool}) and (${all} or ended_at is null)
    order by until_at, mandates.id`;
  return rows.flatMap((row) => {
    const request = fromRow<Request>(row.request);
    return request.body.mandate ? { ...row, request, bounds: request.body.mandate } : [];
  });
}

/**
 * Orders the claims under a tool's mandates with each other, and with an ending. The lock lasts to the end of the
 * transaction.
 */
export async function lockMandates(sql: Sql, wanted: { tenant: string; tool: string }[]): Promise<void> {
  const names = wanted.map(({ tenant, tool }) => `mandate ${tenant} ${tool}`);
  await lockNames(sql, names);
}

/**
 * What is used of each of a mandate's limits, in minor units: what was sent within the window, and what is in doubt
 * however old it is. Money that came back or was undone still counts, or the most that a mandate can pay would have no
 * bound. With `inMs`, the sums hold only what is sure to count that much later too.
 */
export async function usedOf(sql: Sql, { id, tenant, bounds }: Mandate, inMs = 0): Promise<bigint[]> {
  const rows = await sql<{ used: string }>`
    select (
      select coalesce(sum(amount_minor), 0)
      from spent_since(${tenant}, ${bounds.currency}, array['mandate ' || ${id}], now() - span * interval '1 ms')
    ) + (
      select coalesce(sum(amount_minor), 0) from effects
      where tenant = ${tenant} and state in ('in_flight', 'unknown') and mandate_id = ${id} and ${inMs === 0}
    ) as used
    from unnest(${bounds.limits.map((limit) => windowOf(limit) - inMs)}::float8[]) with ordinality as windows (span, place)
    order by place`;
  return rows.map(({ used }) => BigInt(used));
}

/**
 * Once the transaction of `sql` commits, nothing more is claimed under the mandate. The first ending stands. The calls
 * that wait unsigned are woken, so that people are asked now and not on a due date.
 */
export async function endMandate(sql: Sql, id: string, ending: MandateEnding): Promise<void> {
  await lockMandates(sql, await sql<Row>`select tenant, tool from mandates where id = ${id}`);
  const [ended] = await sql<Row>`
    update mandates set ended_at = clock_timestamp(), ending = ${json(ending)}, warn_at = null
    where id = ${id} and ended_at is null returning id, tenant, tool, until_at`;
  if (!ended) return;
  await noteStop(sql, { kind: 'mandate', id, ending });
  await publish(sql, id, { type: 'mandate.ended', mandate: factsOf(ended), ...ending });
  await sql`
    insert into nudges (task_id, what)
    select distinct task_id, 'recheck' from calls join tasks on tasks.id = task_id
    where status is null and calls.delay ->> 'status' in ('held', 'blocked') and tenant = ${ended.tenant}
      and tool = ${ended.tool} and approved_as(calls) is null`;
}

/** Raises `mandate.expiring` once for each mandate that is near its end. `sql` is that of a transaction. */
export async function reportExpiring(sql: Sql): Promise<void> {
  const due = await sql<Row>`
    update mandates set warn_at = null
    where id in (select id from mandates where ended_at is null and warn_at <= now() for no key update skip locked)
    returning id, tool, until_at`;
  for (const each of due) await publish(sql, each.id, { type: 'mandate.expiring', mandate: factsOf(each) });
}
