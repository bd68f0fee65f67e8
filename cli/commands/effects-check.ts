import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { requestCheck } from '../../engine/settlement/check.js';
import type { Sql } from '../../store/database.js';
import { findWatch, type Watch } from '../../store/watches.js';
import { withDatabase } from '../database.js';
import { asKey, findEffect } from '../effect-key.js';
import { note, print } from '../output.js';

const CHECK_DEADLINE_MS = 15_000;
const POLL_MS = 200;

/** A hint puts the check at the start of time, and the check moves it on or ends the watch. */
const isHinted = (watch: Watch | undefined): boolean => watch?.dueAt.getTime() === 0;

async function afterCheck(sql: Sql, key: string): Promise<Watch | undefined> {
  for (const started = Date.now(); ; await sleep(POLL_MS)) {
    const watch = await findWatch(sql, key);
    if (!isHinted(watch) || Date.now() - started > CHECK_DEADLINE_MS) return watch;
  }
}

function check(prefix: string): Promise<void> {
  return withDatabase(async (database) => {
    const { key } = await findEffect(database.sql, prefix);
    await requestCheck(database, key);
    const watch = await afterCheck(database.sql, key);
    const effect = await findEffect(database.sql, key);
    const problem = isHinted(watch) ? null : (watch?.lastError ?? null);
    const checked = !isHinted(watch) && problem === null;
    print({ ...effect, checked, problem }, [`${key.slice(0, 12)}  ${effect.status}, ${effect.settlement}`]);
    if (isHinted(watch))
      note("That is how it stood before. The check runs when a worker of its tool's queue takes it.");
    if (problem) note(`That is how it stood before. The check failed, and is tried again: ${problem}`);
    if (problem) process.exitCode = 1;
  });
}

export function defineCheck(command: Command): void {
  command
    .description('ask the provider now whether an effect has settled or come back')
    .argument('<key>', "the effect's key, its reference, or its first 12 digits", asKey)
    .action(check);
}
