import type { RequestKind } from '../protocol/request.js';
import type { Hold } from '../protocol/task.js';
import type { Sql } from './database.js';

export interface Backlog {
  /** A request's kind, an effect's state, or a hold. */
  name: RequestKind | 'in_flight' | 'unknown' | Hold;
  count: number;
  oldestSeconds: number;
}

/** Open requests, effects in doubt and held calls, across the deployment. */
export function loadBacklog(sql: Sql): Promise<Backlog[]> {
  return sql<Backlog>`
    select name, count(*)::int, extract(epoch from now() - min(since))::int as oldest_seconds from (
      select kind as name, opened_at as since from requests where outcome is null
      union all
      select state, first_sent_at from effects where state in ('in_flight', 'unknown')
      union all
      select line::json ->> 0, held_at from calls where line is not null and status is null
    ) as backlog group by name`;
}
