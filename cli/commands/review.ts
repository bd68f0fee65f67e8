import { type Command, Option } from 'commander';
import type { RequestFilter } from '../../client/calls.js';
import { usageError } from '../options.js';
import { addFilter } from '../selection.js';
import { withService } from '../service.js';
import { type BatchOptions, reviewBatch } from '../signing/batch.js';
import { keyOption, unlockKey } from '../signing/key.js';
import type { SignOptions } from '../signing/sign.js';
import { requireTerminal } from '../signing/terminal.js';
import { walkInbox } from '../signing/walk.js';

async function review({
  key: keyFile,
  yes,
  reason,
  full,
  ...filter
}: SignOptions & BatchOptions & RequestFilter): Promise<void> {
  const { batch } = filter;
  if (batch === undefined) {
    if (yes || reason || full) throw usageError('--yes, --reason and --full go only with --batch.');
    requireTerminal('In a script, use `approve`, `reject`, `resolve` or `review --batch`, with --yes.');
  }
  const key = await unlockKey(keyFile);
  await withService((service) =>
    batch === undefined
      ? walkInbox(service, filter, key)
      : reviewBatch(service, { ...filter, batch }, key, { yes, reason, full }),
  );
}

export function define(command: Command): void {
  addFilter(command.addOption(keyOption()))
    .addOption(new Option('--batch <label>', "list a batch's approvals, and sign them together").conflicts('kind'))
    .option('--reason <text>', 'with --batch: kept with each signature')
    .option('--full', 'with --batch: wrap long rows, and leave out no field for lack of room')
    .option('--yes', 'with --batch: sign without being asked')
    .action(review);
}
