import type { Identity } from '../protocol/identity.js';
import type { Json } from '../protocol/json.js';
import type { Calendar } from '../protocol/schedule.js';
import { type Database, json, type Sql } from './database.js';

export interface NewSchedule extends Identity, Calendar {
  /** Names the request that made the schedule, so that the same request cannot make a second one. */
  grantId: string;
  id: string;
  name: string;
  grantedAt: Date;
  /** The work as the caller gave it. The agent's schema parses `input` at each firing. */
  work: { agent: string; goal: string; input?: Json };
}

export interface Schedule extends NewSchedule {
  state: 'active' | 'paused' | 'revoked';
  /** When the schedule was made or last resumed. */
  activeAt: Date;
  /** The database's clock. */
  now: Date;
}

/** Every schedule that has not been deleted, or those with this ID or name. */
export function findSchedules(sql: Sql, idOrName: string | null = null): Promise<Schedule[]> {
  return sql<Schedule>`
    select schedules.*, clock_timestamp() as now,
      case when revoked_at >= granted_at then 'revoked' when paused then 'paused' else 'active' end as state
    from schedules left join revocations using (tenant, subject)
    where deleted_at is null and (${idOrName}::text is null or ${idOrName} in (id, name)) order by id`;
}

/** Stores a standing grant unless a live one has its ID, and returns whichever has the ID then. */
export function insertSchedule(database: Database, grant: NewSchedule): Promise<Schedule | undefined> {
  return database.transaction(async (sql) => {
    const [earlier] = await findSchedules(sql, grant.id);
    if (earlier?.state === 'revoked') await markDeleted(sql, earlier);
    await sql`
      insert into schedules (grant_id, id, name, tenant, subject, scopes, granted_at, work, cron, time_zone)
      values (${grant.grantId}, ${grant.id}, ${grant.name}, ${grant.tenant}, ${grant.subject}, ${json(grant.scopes)},
        ${grant.grantedAt}, ${json(grant.work)}, ${grant.cron}, ${grant.timeZone})
      on conflict do nothing`;
    return (await findSchedules(sql, grant.id))[0];
  });
}

/** Resuming moves `active_at`, so that nobody can make up for the firings of a pause. */
export async function markPaused(sql: Sql, { grantId }: Pick<Schedule, 'grantId'>, paused: boolean): Promise<void> {
  await sql`
    with changed as (
      update schedules set paused = ${paused}, active_at = now() where grant_id = ${grantId} and paused <> ${paused}
      returning id, grant_id, paused
    )
    insert into stops (details)
    select json_build_object('kind', 'schedule', 'id', id, 'grantId', grant_id, 'deleted', false) from changed where paused`;
}

export async function markDeleted(sql: Sql, { grantId }: Pick<Schedule, 'grantId'>): Promise<void> {
  await sql`
    with deleted as (
      update schedules set deleted_at = now(), work = null where grant_id = ${grantId} and deleted_at is null
      returning id, grant_id
    )
    insert into stops (details)
    select json_build_object('kind', 'schedule', 'id', id, 'grantId', grant_id, 'deleted', true) from deleted`;
}
