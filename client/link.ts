import { type Client, isGrpcServiceError, NamespaceNotFoundError, ServiceError } from '@temporalio/client';
import { requireDatabase, type Settings } from '../config/settings.js';
import { noSuchNamespace, temporalTarget, temporalUnreachable } from '../config/temporal.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { type Database, openDatabase, type Sql } from '../store/database.js';
import { connectTo } from './connect.js';

/** A client's connections, made on first use. */
export interface Link {
  settings: Settings;
  /** Runs work against Temporal, and turns its transport errors into ones that say what to do. */
  use<Result>(work: (temporal: Client) => Promise<Result>): Promise<Result>;
  /** Undefined without `DATABASE_URL`. Starting a task and signing never need it. */
  database: Database | undefined;
  /** For what cannot be done without the database. Reading it throws if `DATABASE_URL` is not set. */
  readonly sql: Sql;
  close(): Promise<void>;
}

/** PERMISSION_DENIED, UNAVAILABLE and UNAUTHENTICATED. */
const GRPC_NOT_CONNECTED = [7, 14, 16];

function explained(error: unknown, settings: Settings): unknown {
  if (error instanceof NamespaceNotFoundError) return noSuchNamespace(error.namespace);
  const cause = error instanceof ServiceError ? error.cause : error;
  if (cause instanceof CountersignError) return cause;
  if (!isGrpcServiceError(cause)) return error;
  if (GRPC_NOT_CONNECTED.includes(cause.code)) return temporalUnreachable(temporalTarget(settings), cause);
  const unprepared = /search attribute|Countersign(Tenant|Agent|State|Batch)/i.test(cause.details);
  const next = unprepared ? 'Run `countersign migrate`.' : 'Run `countersign doctor`.';
  return new CountersignError('unavailable', `Temporal answered: ${messageOf(cause.details)}. ${next}`, { cause });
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
      connecting ??= connectTo(temporalTarget(settings), closed.signal).catch((error: unknown) => {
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
