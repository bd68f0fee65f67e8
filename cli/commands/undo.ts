import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { peekClaims } from '../../auth/identity.js';
import { localUser } from '../../config/local-user.js';
import { loadSettings } from '../../config/settings.js';
import { requestUndo } from '../../engine/settlement/undo.js';
import { shellWord } from '../../protocol/text.js';
import type { Sql } from '../../store/database.js';
import { hasStarted } from '../../store/sweeping.js';
import { appliedEffects, findUndo, type Undo } from '../../store/undos.js';
import { withDatabase } from '../database.js';
import { note, print } from '../output.js';
import { section } from '../tasks/status-text.js';

const START_DEADLINE_MS = 8000;
const POLL_MS = 200;

interface Options {
  reason: string;
  by?: string;
  token?: string;
}

/** The subject is how an approver is known, and so what keeps them from signing their own undo. */
function askerOf({ by, token = loadSettings().env.COUNTERSIGN_TOKEN }: Options): string {
  return by ?? (token ? String(peekClaims(token.trim()).sub) : localUser());
}

async function onceBegun(sql: Sql, id: string): Promise<Undo> {
  for (const started = Date.now(); ; await sleep(POLL_MS)) {
    const undo = await findUndo(sql, id);
    const begun = undo.stepId ? await hasStarted(sql, undo.stepId) : undo.endedAt;
    if (begun || Date.now() - started > START_DEADLINE_MS) return undo;
  }
}

function undo(taskId: string, options: Options): Promise<void> {
  return withDatabase(async (database) => {
    const { sql } = database;
    const effects = await appliedEffects(sql, taskId);
    const { id } = await requestUndo(database, taskId, options.reason, askerOf(options));
    const { askedBy, stepId, endedAt, problem: stopped } = await onceBegun(sql, id);
    const problem = stepId || !endedAt ? null : (stopped ?? 'None of its applied effects has a tool with `undo`.');
    const keys = effects.map(({ key }) => key);
    print({ taskId, askedBy, effects: keys, undoTaskId: stepId, problem }, [
      problem ? `Nothing was undone. ${problem}` : `Undoing ${taskId}, as asked by ${askedBy}.`,
      ...section(
        'Applied, newest first',
        effects.map(({ label }) => label),
      ),
    ]);
    if (problem) process.exitCode = 1;
    else if (stepId) note(`To watch the first step: countersign status ${shellWord(stepId)} --follow`);
    else note('It begins once the task has ended, nothing of it is in doubt, and a worker runs.');
  });
}

export function define(command: Command): void {
  command
    .argument('<task>', 'a task ID such as acme/inv-1042; one that still runs is cancelled first')
    .requiredOption('--reason <text>', 'for the approvers')
    .option('--token <jwt>', 'says who asks, who then cannot sign the undo (default: COUNTERSIGN_TOKEN)')
    .option('--by <subject>', 'the same without a token (default: your user and host)')
    .action(undo);
}
