import type { Command } from 'commander';
import { about } from '../../client/calls.js';
import { shellWord } from '../../protocol/text.js';
import { note, print } from '../output.js';
import { askerOf, withService } from '../service.js';
import { section } from '../tasks/status-text.js';

interface Options {
  reason: string;
  by?: string;
  token?: string;
}

async function undo(taskId: string, options: Options): Promise<void> {
  const asked = { ...about(taskId), reason: options.reason };
  const undoing = await withService(
    (service) => service.call('undoTask', asked, { by: askerOf(options) }),
    options.token,
  );
  const { askedBy, verified, effects, undoTaskId, problem } = undoing;
  print({ ...undoing, effects: effects.map(({ key }) => key) }, [
    problem
      ? `Nothing was undone. ${problem}`
      : `Undoing ${taskId}, as asked by ${askedBy}${verified ? '' : ' (unverified)'}.`,
    ...section(
      'Applied, newest first',
      effects.map(({ label }) => label),
    ),
  ]);
  if (problem) process.exitCode = 1;
  else if (undoTaskId) note(`To watch the first step: countersign status ${shellWord(undoTaskId)} --follow`);
  else note('It begins once the task has ended, nothing of it is in doubt, and a worker runs.');
}

export function define(command: Command): void {
  command
    .argument('<task>', 'a task ID such as acme/inv-1042; one that still runs is cancelled first')
    .requiredOption('--reason <text>', 'for the approvers')
    .option('--token <jwt>', 'says who asks, who then cannot sign the undo (default: COUNTERSIGN_TOKEN)')
    .option('--by <subject>', 'the same where no door verifies a token (default: your user and host)')
    .action(undo);
}
