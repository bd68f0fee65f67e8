import { type Command, Option } from 'commander';
import type { Link } from '../../client/link.js';
import { withLink } from '../link.js';
import { usageError } from '../options.js';
import { print } from '../output.js';
import { reportLines, startBatch } from '../tasks/batch.js';
import { runOne } from '../tasks/follow.js';
import { parseInput, tokenFor } from '../tasks/submission.js';

interface Options {
  input?: string;
  id?: string;
  token?: string;
  batch?: string;
  wait?: true;
  file?: string;
}

async function runFile(link: Link, file: string, batch: string, token: string): Promise<void> {
  const report = await startBatch(link, file, batch, token);
  print(report, reportLines(file, report));
  if (report.refused.length > 0) process.exitCode = 1;
}

function run(agent: string | undefined, goal: string | undefined, options: Options): Promise<void> {
  const { id, batch, file, token, wait = false } = options;
  if (file !== undefined) {
    if (agent !== undefined) throw usageError('With --file, each line names its own agent and goal');
    if (batch === undefined) throw usageError('--file needs --batch, a label such as 2026-03-payments');
    return withLink(async (link) => runFile(link, file, batch, await tokenFor(link, token)), token);
  }
  if (agent === undefined || goal === undefined) throw usageError('Name an agent and a goal, or pass --file');
  const input = options.input === undefined ? undefined : parseInput(options.input);
  return withLink(
    async (link) => runOne(link, { agent, goal, input, id, batch, token: await tokenFor(link, token) }, wait),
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
    .option('--wait', 'wait for the end, and exit with 1 unless it completed')
    .addOption(
      new Option(
        '--file <jsonl>',
        'start a task for each line: { agent, goal, input, id } or { tool, args, id }',
      ).conflicts(['input', 'id', 'wait']),
    )
    .action(run);
}
