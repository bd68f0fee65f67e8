import type { Command } from 'commander';
import { tokenOption } from '../options.js';
import { withService } from '../service.js';
import { runOne } from '../tasks/follow.js';
import { parseInput, tokenFor } from '../tasks/submission.js';

interface Options {
  args: string;
  id: string;
  token?: string;
  batch?: string;
  wait?: true;
}

function call(tool: string, { id, batch, token, wait, ...options }: Options): Promise<void> {
  const args = parseInput(options.args, '--args');
  return withService(
    async (service) => runOne(service, { tool, args, id, batch, token: await tokenFor(service, token) }, wait === true),
    token,
  );
}

export function define(command: Command): void {
  command
    .argument('<tool>', 'a tool with `direct: true`')
    .option('--args <json>', 'its arguments', '{}')
    .requiredOption('--id <id>', 'calling again with this ID returns the first task')
    .addOption(tokenOption())
    .option('--batch <label>', 'a label by which tasks are listed and reviewed')
    .option('--wait', 'wait for the end, and exit with 1 unless the result is ok')
    .action(call);
}
