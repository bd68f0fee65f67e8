import type { RequestKind } from '../protocol/request.js';
import type { Sql } from './database.js';

export interface Backlog {
  /** A request's kind, or an effect's state. */
  name: RequestKind | 'in_flight' | 'unknown';
  count: number;
  oldestSeconds: number;
}

/** Open requests and unsettled effects, across the deployment. */
export function loadBacklog(sql: Sql): Promise<Backlog[]> {
  return sql<Backlog>`
    select name, count(*)::int, extract(epoch from now() - min(since))::int as oldest_seconds from (
      select kind as name, (body ->> 'openedAt')::timestamptz as since from requests where outcome is null
      union all
      select state, first_sent_at from effects where state in ('in_flight', 'unknown')
    ) as backlog group by name`;
}
