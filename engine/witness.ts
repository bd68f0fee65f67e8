// Holds the ledger against the witness, so that nothing is built on a ledger that has gone back in time.

import { CountersignError } from '../protocol/errors.js';
import type { Mark } from '../protocol/witness.js';
import type { Database, Sql } from '../store/database.js';
import { freezeForLoss } from '../store/freezes.js';
import { hasUnnoticedLoss, incarnationOf, missingFrom, unrecoveredLoss } from '../store/losses.js';
import { anyUnwitnessed, markWitnessed, takeUnwitnessed } from '../store/stops.js';
import type { Host } from './services.js';

const STOPS_AT_ONCE = 200;

/** Whether the ledger lacks what `recover` has yet to enter. If that is news, this freezes the deployment. */
export async function isBehind(database: Database, marks: Mark[]): Promise<boolean> {
  if ((await missingFrom(database.sql, marks)).length > 0) await freezeForLoss(database, marks);
  return (await unrecoveredLoss(database.sql)) !== undefined;
}

/** The witness's latest marks, and the database that was there before they were read. */
interface Testimony {
  incarnation: string;
  marks: Mark[];
}

/** The order matters: a send that this database's forerunner let out was witnessed before this one took over. */
export async function hearWitness(database: Database, host: Pick<Host, 'witnessed'>): Promise<Testimony> {
  const incarnation = await incarnationOf(database.sql);
  return { incarnation, marks: await host.witnessed() };
}

/**
 * Runs a transaction that makes the next marks. If the ledger lacks a mark and nobody has noticed, this freezes the
 * deployment instead. A later failover may have lost marks that are newer than the testimony, so after one it throws.
 */
export async function unlessBehind<Result>(
  database: Database,
  { incarnation, marks }: Testimony,
  work: (sql: Sql) => Promise<Result>,
): Promise<Result | 'behind'> {
  const result = await database.transaction(async (sql) => {
    const [present, isLoss] = await Promise.all([incarnationOf(sql), hasUnnoticedLoss(sql, marks)]);
    if (isLoss) return 'behind';
    if (present === incarnation) return work(sql);
    throw new CountersignError('unavailable', 'The database has just restarted, failed over or been restored.');
  });
  if (result === 'behind') await freezeForLoss(database, marks);
  return result;
}

/** Empties the outbox of stops. Like a claim, this first looks for a loss, which the new marks would otherwise hide. */
export async function witnessStops(database: Database, host: Pick<Host, 'witnessed' | 'witness'>): Promise<void> {
  while (await anyUnwitnessed(database.sql)) {
    const testimony = await hearWitness(database, host);
    const stops = await unlessBehind(database, testimony, (sql) => takeUnwitnessed(sql, STOPS_AT_ONCE));
    if (stops === 'behind') continue;
    if (stops.length === 0) return;
    await Promise.all(stops.map((stop) => host.witness(stop)));
    await markWitnessed(database.sql, stops);
  }
}
