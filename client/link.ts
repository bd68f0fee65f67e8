import { setMaxListeners } from 'node:events';
import type { Client } from '@temporalio/client';
import { noRoute, requireDatabase, type Settings } from '../config/settings.js';
import { type Database, openDatabase, type Sql } from '../store/database.js';
import { type Http, openHttp, type TokenSource } from './http.js';

/** A client's connections, made on first use. */
export interface Link {
  settings: Settings;
  /** Set with `COUNTERSIGN_URL`. Whatever has a route then goes through it, and Temporal's client is never loaded. */
  http: Http | undefined;
  /** Runs work against Temporal, and turns its transport errors into ones that say what to do. */
  use<Result>(work: (temporal: Client) => Promise<Result>): Promise<Result>;
  /** Undefined without `DATABASE_URL`. Starting a task and signing never need it. */
  database: Database | undefined;
  /** For what cannot be done without the database. Reading it throws if `DATABASE_URL` is not set. */
  readonly sql: Sql;
  close(): Promise<void>;
}

export function createLink(settings: Settings, token: TokenSource = settings.env.COUNTERSIGN_TOKEN): Link {
  const database = settings.database && openDatabase(settings.database);
  const closed = new AbortController();
  // Every open request listens for it.
  setMaxListeners(0, closed.signal);
  const http = settings.url === undefined ? undefined : openHttp(settings.url, token, closed.signal);
  let connecting: Promise<Client> | undefined;

  return {
    settings,
    http,
    database,
    get sql() {
      return (database ?? openDatabase(requireDatabase(settings))).sql;
    },
    async use(work) {
      if (http && !settings.env.TEMPORAL_ADDRESS) throw noRoute('TEMPORAL_ADDRESS');
      const { connectTo, explained } = await import('./temporal/connect.js');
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
