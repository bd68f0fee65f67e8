import { basename } from 'node:path';
import { type Command, Option } from 'commander';
import type { NewFile } from '../../protocol/files.js';
import { limits } from '../../protocol/limits.js';
import { collect, tokenOption, usageError } from '../options.js';
import { withService } from '../service.js';
import { readBytes } from '../signing/files.js';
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
  attach?: string[];
}

async function attached(path: string): Promise<NewFile> {
  return { name: basename(path), data: await readBytes(`the file ${path}`, path, limits.fileBytes) };
}

async function run(agent: string | undefined, goal: string | undefined, options: Options): Promise<void> {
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
  const files = await Promise.all((options.attach ?? []).map(attached));
  return withService(
    async (service) =>
      runOne(service, { agent, goal, input, files, id, batch, token: await tokenFor(service, token) }, wait),
    token,
  );
}

export function define(command: Command): void {
  command
    .argument('[agent]', "an agent's name")
    .argument('[goal]', 'what it should do, in quotes')
    .option('--input <json>', 'data for the agent and its tools')
    .option('--attach <file>', 'a PDF, an image or a text for the agent; may be repeated', collect)
    .option('--id <id>', 'running it again with this ID returns the first task')
    .addOption(tokenOption())
    .option('--batch <label>', 'a label by which tasks are listed and reviewed')
    .option(
      '--wait',
      'wait for the end, and exit with 1 if a task did not complete, or 3 if a mutating call was not done',
    )
    .addOption(
      new Option(
        '--file <jsonl>',
        'start a task for each line: { agent, goal, input, id } or { tool, args, id }',
      ).conflicts(['input', 'id', 'attach']),
    )
    .action(run);
}
