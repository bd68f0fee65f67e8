import type { Command } from 'commander';
import { checkLabel } from '../../protocol/ids.js';
import { revoke } from '../../store/ending.js';
import { withDatabase } from '../database.js';
import { byOption } from '../options.js';
import { print } from '../output.js';

async function revokeSubject(subject: string, { tenant, by }: { tenant: string; by: string }): Promise<void> {
  checkLabel('subject', subject);
  checkLabel('tenant', tenant);
  checkLabel('name of whoever revokes', by);
  const stopped = await withDatabase((database) => revoke(database, tenant, subject, by));
  print({ tenant, subject, stopped }, [
    `Revoked all that ${subject} of ${tenant} was granted until now. Tokens issued later are accepted.`,
    stopped.length > 0 ? 'These tasks stop before their next tool call:' : 'No task of theirs was running.',
    ...stopped.map((taskId) => `  ${taskId}`),
  ]);
}

export function define(command: Command): void {
  command
    .argument('<subject>', "the subject in the caller's tokens")
    .requiredOption('--tenant <tenant>', 'their tenant')
    .addOption(byOption())
    .action(revokeSubject);
}
