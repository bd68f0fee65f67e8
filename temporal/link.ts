import type { Client } from '@temporalio/client';
import { noRoute, requireDatabase, type Settings } from '../config/settings.js';
import { type Database, openDatabase, type Sql } from '../store/database.js';

/** A process's connections to both stores, made on first use. */
export interface Link {
  settings: Settings;
  /** Runs work against Temporal, and turns its transport errors into ones that say what to do. */
  use<Result>(work: (temporal: Client) => Promise<Result>): Promise<Result>;
  /** Undefined without `DATABASE_URL`. */
  database: Database | undefined;
  /** For what cannot be done without the database. Reading this property throws if `DATABASE_URL` is not set. */
  readonly sql: Sql;
  close(): Promise<void>;
}

export function createLink(settings: Settings): Link {
  const database = settings.database && openDatabase(settings.database);
  const closed = new AbortController();
  let connecting: Promise<Client> | undefined;

  return {
    settings,
    database,
    get sql() {
      return (database ?? openDatabase(requireDatabase(settings))).sql;
    },
    async use(work) {
      if (settings.url && !settings.env.TEMPORAL_ADDRESS) throw noRoute('TEMPORAL_ADDRESS');
      const { connectTo, explained } = await import('./connect.js');
      connecting ??= connectTo(settings, closed.signal).catch((error: unknown) => {
        connecting = undefined;
        throw error;
      });
      const temporal = await connecting;
      return work(temporal).catch((error: unknown) => Promise.reject(explained(error, settings)));
    },
    async close() {
      const temporal = await connecting?.catch(() => undefined);
      closed.abort();
      await Promise.all([temporal?.connection.close(), database?.close()]);
    },
  };
}
