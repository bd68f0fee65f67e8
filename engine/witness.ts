// Holds the ledger against the witness, so that nothing is built on a ledger that has gone back in time.

import { CountersignError } from '../protocol/errors.js';
import type { Mark } from '../protocol/witness.js';
import type { Database, Sql } from '../store/database.js';
import { freezeForLoss } from '../store/freezes.js';
import { hasUnnoticedLoss, markCompared, missingFrom, newIncarnation, unrecoveredLoss } from '../store/losses.js';
import { anyUnwitnessed, markWitnessed, takeUnwitnessed } from '../store/stops.js';
import type { Host } from './services.js';

type Reader = Pick<Host, 'witnessed'>;

const STOPS_AT_ONCE = 200;

/** Whether the ledger lacks what `recover` has yet to enter. If that is news, this freezes the deployment. */
export async function isBehind(database: Database, marks: Mark[]): Promise<boolean> {
  if ((await missingFrom(database.sql, marks)).length > 0) await freezeForLoss(database, marks);
  return (await unrecoveredLoss(database.sql)) !== undefined;
}

/**
 * The latest marks are not enough after a failover: they may have been read before it, and signals of older claims may
 * have overtaken a lost one. Every send of the old server was witnessed before the new one took over, so the
 * incarnation is read first.
 */
async function compareIfNew(database: Database, host: Reader): Promise<void> {
  const incarnation = await newIncarnation(database.sql);
  if (!incarnation) return;
  await isBehind(database, await host.witnessed('far'));
  await markCompared(database.sql, incarnation);
}

/** A worker's claims all meet a new incarnation at once, and share one comparison. */
const comparing = new WeakMap<Database, Promise<void>>();

function compareOnce(database: Database, host: Reader): Promise<void> {
  const comparison = comparing.get(database) ?? compareIfNew(database, host).finally(() => comparing.delete(database));
  comparing.set(database, comparison);
  return comparison;
}

/** Like `isBehind`, for a caller that has read no marks. */
export async function isBehindWitness(database: Database, host: Reader): Promise<boolean> {
  await compareOnce(database, host);
  return isBehind(database, await host.witnessed('latest'));
}

/**
 * Runs a transaction that makes the next marks, on a database that has been compared with the witness. If the ledger
 * lacks one of the `latest` marks and nobody has noticed, this freezes the deployment instead.
 */
export async function unlessBehind<Result>(
  { database, host }: { database: Database; host: Reader },
  latest: Mark[],
  work: (sql: Sql) => Promise<Result>,
): Promise<Result | 'behind'> {
  const attempt = (): Promise<Result | 'behind' | 'uncompared'> =>
    database.transaction(async (sql) => {
      const [isLoss, incarnation] = await Promise.all([hasUnnoticedLoss(sql, latest), newIncarnation(sql)]);
      if (isLoss) return 'behind';
      return incarnation ? 'uncompared' : work(sql);
    });
  let result = await attempt();
  if (result === 'uncompared') result = await compareOnce(database, host).then(attempt);
  if (result === 'uncompared')
    throw new CountersignError('unavailable', 'The database has just restarted, failed over or been restored.');
  if (result === 'behind') await freezeForLoss(database, latest);
  return result;
}

/** Empties the outbox of stops. Like a claim, this first looks for a loss, which the new marks would otherwise hide. */
export async function witnessStops(database: Database, host: Pick<Host, 'witnessed' | 'witness'>): Promise<void> {
  while (await anyUnwitnessed(database.sql)) {
    const latest = await host.witnessed('latest');
    const stops = await unlessBehind({ database, host }, latest, (sql) => takeUnwitnessed(sql, STOPS_AT_ONCE));
    if (stops === 'behind') continue;
    if (stops.length === 0) return;
    await Promise.all(stops.map((stop) => host.witness(stop)));
    await markWitnessed(database.sql, stops);
  }
}
