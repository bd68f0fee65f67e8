import { randomUUID } from 'node:crypto';
import type { Mark } from '../protocol/witness.js';
import { type Database, json, only, type Sql } from './database.js';
import { publishForTenant } from './events.js';
import { missingFrom, unrecoveredLoss } from './losses.js';
import { noteStop } from './stops.js';

export interface Freeze {
  id: string;
  /** Null stands for all. */
  tenant: string | null;
  /** A name or a glob. */
  tool: string | null;
  reason: string;
  /** Who set the freeze, by their own account. Nothing verifies the name. */
  setBy: string;
  setAt: Date;
}

/** The signature that lifted a freeze, with all that it takes to check it later. */
export interface Lifting {
  subject: string;
  name: string;
  publicKey: string;
  signed: object;
  jws: string;
}

export interface InFlight {
  key: string;
  taskId: string;
  label: string;
}

type Order = Omit<Freeze, 'id' | 'setAt'>;

const announce = (
  sql: Sql,
  type: 'freeze.set' | 'freeze.lifted',
  { id, tenant, tool, reason }: Freeze,
  by: string,
): Promise<void> => publishForTenant(sql, tenant ?? '*', { type, freeze: { id, tool, reason }, by });

const newFreezeId = (): string => `freeze-${randomUUID().slice(0, 8)}`;

/** Waits for the claims that are being made. */
async function lockFreezes(sql: Sql): Promise<void> {
  await sql`select pg_advisory_xact_lock(hashtextextended('freezes ' || current_schema(), 0))`;
}

/** `id` is that of a freeze which the ledger had forgotten. */
async function addFreeze(sql: Sql, order: Order, loss: boolean, id = newFreezeId()): Promise<Freeze> {
  const { tenant, tool, reason, setBy } = order;
  const freeze = only(
    await sql<Freeze>`
      insert into freezes (id, tenant, tool, reason, set_by, loss)
      values (${id}, ${tenant}, ${tool}, ${reason}, ${setBy}, ${loss})
      returning id, tenant, tool, reason, set_by, set_at`,
  );
  await noteStop(sql, loss ? { kind: 'loss' } : { kind: 'freeze', id, tenant, tool, reason, setBy }, id);
  await announce(sql, 'freeze.set', freeze, setBy);
  return freeze;
}

/** Sets a freeze again that the ledger has forgotten. A freeze that the ledger has stays as it is, lifted or not. */
export function enterFreeze(database: Database, freeze: Omit<Freeze, 'setAt'>): Promise<void> {
  return database.transaction(async (sql) => {
    await lockFreezes(sql);
    const known = await sql`select from freezes where id = ${freeze.id}`;
    if (known.length === 0) await addFreeze(sql, freeze, false, freeze.id);
  });
}

/** Once the freeze is set, only the sends in `inFlight` can still go out. */
export function insertFreeze(database: Database, order: Order): Promise<Freeze & { inFlight: InFlight[] }> {
  return database.transaction(async (sql) => {
    await lockFreezes(sql);
    const freeze = await addFreeze(sql, order, false);
    const inFlight = await sql<InFlight>`
      select key, effects.task_id, label from effects join calls using (key)
      where state = 'in_flight' and coalesce(tenant = ${order.tenant}, true)
        and coalesce(effects.tool like like_pattern(${order.tool}), true)
      order by sent_at`;
    return { ...freeze, inFlight };
  });
}

const LOSS = 'The database has gone back in time, and may lack sends and stops. Run `countersign recover`.';

/** Freezes everything, unless that has been done, or these `missing` marks have been entered since. */
export function freezeForLoss(database: Database, missing?: Mark[], setBy = 'the witness'): Promise<void> {
  return database.transaction(async (sql) => {
    await lockFreezes(sql);
    if ((await unrecoveredLoss(sql)) || (missing && (await missingFrom(sql, missing)).length === 0)) return;
    await addFreeze(sql, { tenant: null, tool: null, reason: LOSS, setBy }, true);
  });
}

export function freezesInForce(sql: Sql): Promise<Freeze[]> {
  return sql<Freeze>`select id, tenant, tool, reason, set_by, set_at from freezes where lifted_at is null order by set_at`;
}

/** False if the freeze was lifted already. */
export function markLifted(database: Database, freeze: Freeze, lifting: Lifting): Promise<boolean> {
  return database.transaction(async (sql) => {
    const lifted = await sql<{ id: string }>`
      update freezes set lifted_at = clock_timestamp(), lifting = ${json(lifting)}
      where id = ${freeze.id} and lifted_at is null returning id`;
    if (lifted.length > 0) await announce(sql, 'freeze.lifted', freeze, lifting.subject);
    return lifted.length > 0;
  });
}

/** Whether the freeze would have held any call so far. If not, its tenant or tool may be misspelt. */
export async function coversAnyCall(sql: Sql, { tenant, tool }: Freeze): Promise<boolean> {
  const found = await sql`
    select from calls join tasks on tasks.id = task_id
    where mutating and coalesce(tenant = ${tenant}, true) and coalesce(tool like like_pattern(${tool}), true) limit 1`;
  return found.length > 0;
}
