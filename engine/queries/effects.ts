import { setTimeout as sleep } from 'node:timers/promises';
import { CountersignError } from '../../protocol/errors.js';
import type { Database, Sql } from '../../store/database.js';
import { type ListedEffect, listEffects } from '../../store/effect-list.js';
import { findWatch, type Watch } from '../../store/watches.js';
import { requestCheck } from '../settlement/check.js';

const POLL_MS = 200;

/** A key, a reference, or the 12 digits that lists show. */
export const KEY_START = /^[\da-fA-F]{12,64}$/;

export interface CheckedEffect extends ListedEffect {
  /** False if this is how it stood before: the check has yet to run, or has failed. */
  checked: boolean;
  problem: string | null;
}

export async function findEffect(
  sql: Sql,
  key: string,
  within: { tenant?: string; subject?: string } = {},
): Promise<ListedEffect> {
  const [effect, other] = await listEffects(sql, { ...within, key, limit: 2 });
  if (!effect)
    throw new CountersignError('not_found', `The ledger has no effect ${key}. \`countersign effects\` lists them.`);
  if (!other) return effect;
  throw new CountersignError(
    'conflict',
    `Several keys start with ${key}. \`countersign effects --json\` has them whole.`,
  );
}

/** A hint puts the check at the start of time, and the check moves it on or ends the watch. */
const isHinted = (watch: Watch | undefined): boolean => watch?.dueAt.getTime() === 0;

/** Has an effect checked now, and waits for that for as long as `patient` says. */
export async function checkEffect(database: Database, key: string, patient: () => boolean): Promise<CheckedEffect> {
  const { sql } = database;
  await requestCheck(database, key);
  let watch = await findWatch(sql, key);
  while (isHinted(watch) && patient()) watch = await sleep(POLL_MS).then(() => findWatch(sql, key));
  const problem = isHinted(watch) ? null : (watch?.lastError ?? null);
  return { ...(await findEffect(sql, key)), checked: !isHinted(watch) && problem === null, problem };
}
