import type { Command } from 'commander';
import { taskStatus } from '../../client/status.js';
import { isObject } from '../../protocol/json.js';
import { clip } from '../../protocol/text.js';
import { type Step, type StepCall, stepsOfTask } from '../../store/steps.js';
import { withDatabase } from '../database.js';
import { withLink } from '../link.js';
import { print } from '../output.js';
import { follow } from '../tasks/follow.js';
import { section, statusLines } from '../tasks/status-text.js';

interface Options {
  follow?: true;
  steps?: true;
}

/** `--json` has the whole of each. */
const SHOWN_CHARS = 500;

function callLines({ tool, proposed, args, result }: StepCall): string[] {
  return [
    `call: ${tool} ${clip(JSON.stringify(args ?? proposed), SHOWN_CHARS)}`,
    `  ${result ? clip(JSON.stringify(result), SHOWN_CHARS) : 'no result yet'}`,
  ];
}

function stepLines({ step, at, offered, content, note, calls }: Step): string[] {
  const said = [content].flat().flatMap((part) => (isObject(part) && part.type === 'text' ? String(part.text) : []));
  return section(`Step ${step}, ${at.toISOString()}`, [
    `offered: ${offered.join(', ')}`,
    ...said.map((text) => `said: ${clip(JSON.stringify(text), SHOWN_CHARS)}`),
    ...calls.flatMap(callLines),
    ...(note ? [`told: ${clip(JSON.stringify(note), SHOWN_CHARS)}`] : []),
  ]);
}

function status(taskId: string, options: Options): Promise<void> {
  return withLink(async (link) => {
    const task = await (options.follow ? follow : taskStatus)(link, taskId);
    const steps = options.steps && (await withDatabase(({ sql }) => stepsOfTask(sql, taskId)));
    print({ ...task, steps }, [...statusLines(link.settings, task), ...(steps ?? []).flatMap(stepLines)]);
  });
}

export function define(command: Command): void {
  command
    .argument('<task>', 'a task ID such as acme/inv-1042')
    .option('--follow', 'tell each change until the task ends')
    .option('--steps', 'add every turn, call and result, from the database')
    .action(status);
}
