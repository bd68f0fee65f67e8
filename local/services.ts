import { resolve } from 'node:path';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { lockDataDir } from './claim.js';
import { startPostgres } from './postgres.js';
import type { LocalService, StartContext } from './server.js';
import { startTemporal } from './temporal.js';

export { findTemporalCli } from './temporal.js';

export interface LocalServices {
  temporalAddress: string;
  uiUrl: string | undefined;
  databaseUrl: string;
  /** Absent when `temporalAddress` was given. */
  temporal?: LocalService;
  /** Absent when `databaseUrl` was given. */
  postgres?: LocalService;
  /** Ends the servers that were started, and keeps their data. */
  stop(): Promise<void>;
}

interface Options extends StartContext {
  /** Also serves the Temporal UI. Default false. */
  ui?: boolean;
  /** A Temporal server that already runs, so none is started. */
  temporalAddress?: string;
  /** A PostgreSQL server that already runs, so none is started. */
  databaseUrl?: string;
}

/** Starts Temporal and PostgreSQL on loopback, with their data in `dataDir`. They end when this process does. */
export async function startServices(options: Options): Promise<LocalServices> {
  try {
    return await startBoth(options);
  } catch (error) {
    if (error instanceof CountersignError) throw error;
    const message = `Could not start the local services in ${options.dataDir}: ${messageOf(error)}`;
    throw new CountersignError('unavailable', message, { cause: error });
  }
}

async function startBoth(options: Options): Promise<LocalServices> {
  const { temporalAddress, databaseUrl, onProgress } = options;
  const context = { dataDir: resolve(options.dataDir), onProgress };
  const lock = lockDataDir(context.dataDir);

  const startingTemporal = temporalAddress
    ? { address: temporalAddress, uiUrl: undefined, service: undefined }
    : startTemporal(context, options);
  const startingPostgres = databaseUrl ? { url: databaseUrl, service: undefined } : startPostgres(context);
  const started = await Promise.allSettled([startingTemporal, startingPostgres]);
  const services = started.map((result) => (result.status === 'fulfilled' ? result.value.service : undefined));

  let locked = true;
  const stop = async (): Promise<void> => {
    await Promise.all(services.map((service) => service?.stop()));
    if (locked) lock.remove();
    locked = false;
  };

  try {
    const [temporal, postgres] = await Promise.all([startingTemporal, startingPostgres]);
    return {
      temporalAddress: temporal.address,
      uiUrl: temporal.uiUrl,
      databaseUrl: postgres.url,
      temporal: temporal.service,
      postgres: postgres.service,
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
