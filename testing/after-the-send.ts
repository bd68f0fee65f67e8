// For trying due dates, limits, mandates, `settlement` and `undo` without waiting days.

import { setTimeout as sleep } from 'node:timers/promises';
import { reviewMandates } from '../engine/mandates/force.js';
import { requestUndo } from '../engine/settlement/undo.js';
import { type Duration, parseDuration } from '../protocol/duration.js';
import { CountersignError } from '../protocol/errors.js';
import { ageControls, ageWatches, anyDueBy } from '../store/ageing.js';
import { type Database, openDatabase } from '../store/database.js';
import { hasStarted } from '../store/nudges.js';
import { findUndo } from '../store/undos.js';
import type { Stack } from './stack.js';

const GIVE_UP_AFTER_MS = 60_000;

async function until<Value>(what: string, probe: () => Promise<Value | false | null>): Promise<Value> {
  for (const started = Date.now(); Date.now() - started < GIVE_UP_AFTER_MS; await sleep(100)) {
    const value = await probe();
    if (value) return value;
  }
  throw new CountersignError('unavailable', `No worker has ${what} within a minute. Is one running?`);
}

async function using<Value>({ databaseUrl }: Stack, work: (database: Database) => Promise<Value>): Promise<Value> {
  const database = openDatabase(databaseUrl);
  return work(database).finally(database.close);
}

/**
 * Lets so much time pass for due dates, the windows of limits, mandates and watched effects. The promise resolves when
 * the checks that this brings due have run. A held call has been woken by then, and may not have been sent yet.
 */
export async function fastForward(stack: Stack, by: Duration): Promise<void> {
  const milliseconds = parseDuration(by);
  if (!milliseconds) throw new CountersignError('invalid_input', "Expected a duration such as '3d'.");
  await using(stack, async (database) => {
    const { sql } = database;
    await ageControls(sql, milliseconds);
    await reviewMandates(database);
    const now = await ageWatches(sql, milliseconds);
    await until('run the checks', async () => !(await anyDueBy(sql, now)));
  });
}

/** Does what `countersign undo` does, and gives the task of the first step, to sign for and to follow. */
export function undoTask(stack: Stack, taskId: string, reason = 'A test.'): Promise<{ taskId: string }> {
  return using(stack, async (database) => {
    const { id } = await requestUndo(database, taskId, reason, { subject: 'test-operator', verified: false });
    return until('begun the undo', async () => {
      const { stepId, endedAt, problem } = await findUndo(database.sql, id);
      if (endedAt && !stepId)
        throw new CountersignError('refused', problem ?? 'No applied effect has a tool with `undo`.');
      return stepId !== null && (await hasStarted(database.sql, stepId)) && { taskId: stepId };
    });
  });
}
