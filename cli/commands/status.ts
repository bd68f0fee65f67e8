import type { Command } from 'commander';
import { taskStatus } from '../../client/task.js';
import type { StoredReply } from '../../models/transcript.js';
import type { Json } from '../../protocol/json.js';
import { clip } from '../../protocol/text.js';
import { type Step, type StepCall, stepsOfTask } from '../../store/status.js';
import { withDatabase } from '../database.js';
import { withLink } from '../link.js';
import { note, print } from '../output.js';
import { follow } from '../tasks/follow.js';
import { section, statusLines } from '../tasks/status-text.js';

interface Options {
  follow?: true;
  steps?: true;
}

/** `--json` has the whole of each. */
const brief = (value: Json): string => clip(JSON.stringify(value), 500);

function callLines({ tool, proposed, args, result }: StepCall): string[] {
  return [`call: ${tool} ${brief(args ?? proposed)}`, `  ${result ? brief(result) : 'no result yet'}`];
}

/** What the model said, in place of the stored reply and its provider's metadata. */
function readable({ content, ...step }: Step): Omit<Step, 'content'> & { said: string } {
  const parts = (content as StoredReply | null)?.parts ?? [];
  return { ...step, said: parts.map((part) => (part.type === 'text' ? part.text : '')).join('') };
}

function stepLines({ step, at, offered, said, note, calls }: ReturnType<typeof readable>): string[] {
  return section(`Step ${step}, ${at.toISOString()}`, [
    `offered: ${offered.join(', ')}`,
    ...(said ? [`said: ${brief(said)}`] : []),
    ...calls.flatMap(callLines),
    ...(note ? [`told: ${brief(note)}`] : []),
  ]);
}

function status(taskId: string, options: Options): Promise<void> {
  return withLink(async (link) => {
    const task = await (options.follow ? follow : taskStatus)(link, taskId);
    const steps = options.steps && (await withDatabase(({ sql }) => stepsOfTask(sql, taskId))).map(readable);
    print({ ...task, steps }, [...statusLines(link.settings, task), ...(steps ?? []).flatMap(stepLines)]);
    if (steps?.length === 0 && task.usage.steps > 0)
      note('Its steps were pruned. `countersign audit export` has what is kept.');
  });
}

export function define(command: Command): void {
  command
    .argument('<task>', 'a task ID such as acme/inv-1042')
    .option('--follow', 'tell each change until the task ends')
    .option('--steps', 'add every turn, call and result, from the database')
    .action(status);
}
