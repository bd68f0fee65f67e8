import type { Command } from 'commander';
import { excerpt } from '../../protocol/text.js';
import type { Output } from '../../service/table.js';
import { table } from '../format.js';
import { tokenOption, usageError } from '../options.js';
import { print } from '../output.js';
import { withService } from '../service.js';
import { parseInput, tokenFor } from '../tasks/submission.js';

interface Options {
  cron: string;
  timeZone: string;
  input?: string;
  tool?: string;
  args?: string;
  token?: string;
}

const SCHEDULE = ['<schedule>', 'its name, or its ID such as acme/daily'] as const;

type Listing = Output<'pauseSchedule'>;

function lines(schedules: Listing[]): string[] {
  if (schedules.length === 0) return ['There are no schedules.'];
  return table([
    ['SCHEDULE', 'STATE', 'CRON', 'TIME ZONE', 'NEXT', 'AGENT', 'GOAL'],
    ...schedules.map(({ id, state, cron, timeZone, nextFiring, agent, goal }) => [
      id,
      state,
      cron,
      timeZone,
      nextFiring,
      agent,
      goal && excerpt(goal, 60),
    ]),
  ]);
}

const show = (schedule: Listing): void => print(schedule, lines([schedule]));

type Work = { tool: string; args: unknown } | { agent: string; goal: string; input: unknown };

function workIn(agent: string | undefined, goal: string | undefined, { tool, args, input }: Options): Work {
  if (tool !== undefined && agent === undefined && input === undefined)
    return { tool, args: parseInput(args ?? '{}', '--args') };
  if (agent !== undefined && goal !== undefined && tool === undefined && args === undefined)
    return { agent, goal, input: input === undefined ? undefined : parseInput(input) };
  throw usageError('Give an agent and a goal with any --input, or else --tool with any --args.');
}

async function create(
  name: string,
  agent: string | undefined,
  goal: string | undefined,
  options: Options,
): Promise<void> {
  const { cron, timeZone } = options;
  const asked = { name, ...workIn(agent, goal, options), cron, timeZone };
  show(
    await withService(async (service) =>
      service.call('createSchedule', asked, { token: await tokenFor(service, options.token) }),
    ),
  );
}

async function list(): Promise<void> {
  const { schedules } = await withService((service) => service.call('listSchedules', {}));
  print(schedules, lines(schedules));
}

async function trigger(name: string, { token }: Pick<Options, 'token'>): Promise<void> {
  const { taskId, status } = await withService(async (service) =>
    service.call('triggerSchedule', { name }, { token: await tokenFor(service, token) }),
  );
  print({ taskId, status }, [`${taskId}  ${status}`]);
}

const change = (operation: 'pauseSchedule' | 'resumeSchedule') => (name: string) =>
  withService((service) => service.call(operation, { name })).then(show);

async function remove(name: string): Promise<void> {
  const deleted = await withService((service) => service.call('deleteSchedule', { name }));
  print(deleted, [`Deleted ${deleted.id}. Tasks that it has started run on.`]);
}

export function define(command: Command): void {
  command
    .command('create')
    .description("turn the caller's token into a standing grant for this work and calendar")
    .argument('<name>', 'unique within the tenant')
    .argument('[agent]', "an agent's name")
    .argument('[goal]', 'what it should do, in quotes')
    .requiredOption('--cron <expression>', 'such as "30 6 * * MON-FRI"')
    .option('--time-zone <zone>', 'such as Europe/Berlin', 'UTC')
    .option('--input <json>', 'data for the agent and its tools')
    .option('--tool <tool>', 'in place of an agent and a goal: call this `direct` tool, with no model')
    .option('--args <json>', "that call's arguments")
    .addOption(tokenOption())
    .action(create);
  command.command('list').description('list schedules, with their next firings').action(list);

  const onSchedule = (verb: string, summary: string, act: typeof trigger): Command =>
    command
      .command(verb)
      .description(summary)
      .argument(...SCHEDULE)
      .action(act);
  onSchedule('pause', 'skip firings until it is resumed', change('pauseSchedule'));
  onSchedule('resume', 'fire again from now on', change('resumeSchedule'));
  onSchedule('trigger', "run its work now, under the caller's own token", trigger).addOption(tokenOption());
  onSchedule('delete', 'end it and its grant', remove);
}
