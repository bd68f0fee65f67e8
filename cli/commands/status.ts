import { type Command, Option } from 'commander';
import { about, taskStatus } from '../../client/calls.js';
import type { Json } from '../../protocol/json.js';
import { tallyLines } from '../../protocol/tally.js';
import { clip } from '../../protocol/text.js';
import type { Output } from '../../service/table.js';
import { usageError } from '../options.js';
import { note, print } from '../output.js';
import { withService } from '../service.js';
import { follow } from '../tasks/follow.js';
import { section, statusLines } from '../tasks/status-text.js';

type Step = Output<'getSteps'>['steps'][number];

interface Options {
  follow?: true;
  steps?: true;
  batch?: string;
  tenant?: string;
}

/** `--json` has the whole of each. */
const brief = (value: Json): string => clip(JSON.stringify(value), 500);

function callLines({ tool, proposed, args, result }: Step['calls'][number]): string[] {
  return [`call: ${tool} ${brief(args ?? proposed)}`, `  ${result ? brief(result) : 'no result yet'}`];
}

function stepLines({ step, at, offered, said, note, calls }: Step): string[] {
  return section(`Step ${step}, ${at}`, [
    ...(offered.length > 0 ? [`offered: ${offered.join(', ')}`] : []),
    ...(said ? [`said: ${brief(said)}`] : []),
    ...calls.flatMap(callLines),
    ...(note ? [`told: ${brief(note)}`] : []),
  ]);
}

function statusOfBatch(id: string, tenant: string | undefined): Promise<void> {
  return withService(async (service) => {
    const tally = await service.call('getBatch', { id, tenant });
    const refused = tally.refused.map(({ taskId, error }) => `${taskId}: ${error.message}`);
    print(tally, [...tallyLines(tally), ...section('Refused', refused)]);
  });
}

function status(taskId: string | undefined, options: Options): Promise<void> {
  const { batch, tenant } = options;
  if (batch !== undefined && taskId === undefined) return statusOfBatch(batch, tenant);
  if (taskId === undefined || (batch ?? tenant) !== undefined) throw usageError('Name a task, or else pass --batch');
  return withService(async (service) => {
    const task = await (options.follow ? follow : taskStatus)(service, taskId);
    const steps = options.steps && (await service.call('getSteps', about(taskId))).steps;
    print({ ...task, steps }, [...statusLines(service.settings, task), ...(steps ?? []).flatMap(stepLines)]);
    if (steps?.length === 0 && task.usage.steps > 0)
      note('Its steps were pruned. `countersign audit export` has what is kept.');
  });
}

export function define(command: Command): void {
  command
    .argument('[task]', 'a task ID such as acme/inv-1042')
    .option('--follow', 'tell each change until the task ends')
    .option('--steps', 'add every turn, call and result')
    .addOption(
      new Option('--batch <label>', "give a run's or a batch's counts and totals").conflicts(['follow', 'steps']),
    )
    .option('--tenant <name>', 'with --batch: whose it is, if several tenants have the label')
    .action(status);
}
