import { type Command, Option } from 'commander';
import { usageError } from '../options.js';
import { withService } from '../service.js';
import { runOne } from '../tasks/follow.js';
import { runFile } from '../tasks/run-file.js';
import { parseInput, tokenFor } from '../tasks/submission.js';

interface Options {
  input?: string;
  id?: string;
  token?: string;
  batch?: string;
  wait?: true;
  file?: string;
}

function run(agent: string | undefined, goal: string | undefined, options: Options): Promise<void> {
  const { id, batch, file, token, wait = false } = options;
  if (file !== undefined) {
    if (agent !== undefined) throw usageError('With --file, each line names its own agent and goal');
    if (batch === undefined) throw usageError('--file needs --batch, a label such as 2026-03-payments');
    return withService(
      async (service) => runFile(service, { file, batch, wait, token: await tokenFor(service, token) }),
      token,
    );
  }
  if (agent === undefined || goal === undefined) throw usageError('Name an agent and a goal, or pass --file');
  const input = options.input === undefined ? undefined : parseInput(options.input);
  return withService(
    async (service) => runOne(service, { agent, goal, input, id, batch, token: await tokenFor(service, token) }, wait),
    token,
  );
}

export function define(command: Command): void {
  command
    .argument('[agent]', "an agent's name")
    .argument('[goal]', 'what it should do, in quotes')
    .option('--input <json>', 'data for the agent and its tools')
    .option('--id <id>', 'running it again with this ID returns the first task')
    .option('--token <jwt>', "the caller's token (default: COUNTERSIGN_TOKEN, or one from dev)")
    .option('--batch <label>', 'a label by which tasks are listed and reviewed')
    .option(
      '--wait',
      'wait for the end, and exit with 1 if a task did not complete, or 3 if a mutating call was not done',
    )
    .addOption(
      new Option(
        '--file <jsonl>',
        'start a task for each line: { agent, goal, input, id } or { tool, args, id }',
      ).conflicts(['input', 'id']),
    )
    .action(run);
}
