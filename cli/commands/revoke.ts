import type { Command } from 'commander';
import { byOption } from '../options.js';
import { print } from '../output.js';
import { withService } from '../service.js';

async function revokeSubject(subject: string, { tenant, by }: { tenant: string; by: string }): Promise<void> {
  const { stopped } = await withService((service) => service.call('revoke', { subject, tenant }, { by }));
  print({ tenant, subject, stopped }, [
    `Revoked all that ${subject} of ${tenant} was granted until now. Tokens issued later are accepted.`,
    stopped?.length === 0 ? 'No task of theirs was running.' : 'Their tasks stop before their next tool call.',
    ...(stopped ?? []).map((taskId) => `  ${taskId}`),
  ]);
}

export function define(command: Command): void {
  command
    .argument('<subject>', "the subject in the caller's tokens")
    .requiredOption('--tenant <tenant>', 'their tenant')
    .addOption(byOption())
    .action(revokeSubject);
}
