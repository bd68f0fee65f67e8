import type { Command } from 'commander';
import { checkThrough } from '../../client/ledger.js';
import { type CheckedEffect, checkEffect, findEffect } from '../../engine/queries/effects.js';
import type { Database } from '../../store/database.js';
import { asKey } from '../effect-key.js';
import { throughEither } from '../link.js';
import { note, print } from '../output.js';

const CHECK_DEADLINE_MS = 15_000;

async function checkInRows(database: Database, prefix: string): Promise<CheckedEffect> {
  const deadline = Date.now() + CHECK_DEADLINE_MS;
  return checkEffect(database, (await findEffect(database.sql, prefix)).key, () => Date.now() < deadline);
}

async function check(prefix: string): Promise<void> {
  const effect = await throughEither(
    (http) => checkThrough(http, prefix, CHECK_DEADLINE_MS),
    (database) => checkInRows(database, prefix),
  );
  const { key, status, settlement, checked, problem } = effect;
  print(effect, [`${key.slice(0, 12)}  ${status}, ${settlement}`]);
  if (problem) {
    note(`That is how it stood before. The check failed, and is tried again: ${problem}`);
    process.exitCode = 1;
  } else if (!checked) note("That is how it stood before. The check runs when a worker of its tool's queue takes it.");
}

export function defineCheck(command: Command): void {
  command
    .description('ask the provider now whether an effect has settled or come back')
    .argument('<key>', "the effect's key, its reference, or its first 12 digits", asKey)
    .action(check);
}
