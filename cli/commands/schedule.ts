import type { Command } from 'commander';
import type { Link } from '../../client/link.js';
import {
  createSchedule,
  deleteForgotten,
  deleteSchedule,
  findSchedule,
  listSchedules,
  pauseSchedule,
  type ScheduleListing,
  triggerSchedule,
} from '../../client/schedules.js';
import { excerpt } from '../../protocol/text.js';
import type { Schedule } from '../../store/schedules.js';
import { table } from '../format.js';
import { withLink } from '../link.js';
import { print } from '../output.js';
import { parseInput, tokenFor } from '../tasks/submission.js';

interface Options {
  cron: string;
  timeZone: string;
  input?: string;
  token?: string;
}

const SCHEDULE = ['<schedule>', 'its name, or its ID such as acme/daily'] as const;
const TOKEN = ['--token <jwt>', "the caller's token (default: COUNTERSIGN_TOKEN, or one from dev)"] as const;

function lines(schedules: ScheduleListing[]): string[] {
  if (schedules.length === 0) return ['There are no schedules.'];
  return table([
    ['SCHEDULE', 'STATE', 'CRON', 'TIME ZONE', 'NEXT', 'AGENT', 'GOAL'],
    ...schedules.map(({ id, state, cron, timeZone, nextFiring, agent, goal }) => [
      ...[id, state, cron, timeZone, nextFiring, agent],
      excerpt(goal, 60),
    ]),
  ]);
}

const show = (schedule: ScheduleListing): void => print(schedule, lines([schedule]));

async function create(name: string, agent: string, goal: string, options: Options): Promise<void> {
  const { cron, timeZone } = options;
  const input = options.input === undefined ? undefined : parseInput(options.input);
  const schedule = await withLink(async (link) =>
    createSchedule(link, { name, agent, goal, input, cron, timeZone, token: await tokenFor(link, options.token) }),
  );
  show(schedule);
}

async function list(): Promise<void> {
  const schedules = await withLink(listSchedules);
  print(schedules, lines(schedules));
}

async function trigger(link: Link, schedule: Schedule, { token }: Pick<Options, 'token'>): Promise<void> {
  const { taskId, status } = await triggerSchedule(link, schedule, await tokenFor(link, token));
  print({ taskId, status }, [`${taskId}  ${status}`]);
}

async function remove(link: Link, name: string): Promise<void> {
  const schedule = (await deleteForgotten(link, name)) ? undefined : await findSchedule(link, name);
  if (schedule) await deleteSchedule(link, schedule);
  const id = schedule?.id ?? name;
  print({ id, state: 'deleted' }, [`Deleted ${id}. Tasks that it has started run on.`]);
}

export function define(command: Command): void {
  command
    .command('create')
    .description("turn the caller's token into a standing grant for this work and calendar")
    .argument('<name>', 'unique within the tenant')
    .argument('<agent>', "an agent's name")
    .argument('<goal>', 'what it should do, in quotes')
    .requiredOption('--cron <expression>', 'such as "30 6 * * MON-FRI"')
    .option('--time-zone <zone>', 'such as Europe/Berlin', 'UTC')
    .option('--input <json>', 'data for the agent and its tools')
    .option(...TOKEN)
    .action(create);
  command.command('list').description('list schedules, with their next firings').action(list);

  const onSchedule = (verb: string, summary: string, act: typeof trigger): Command =>
    command
      .command(verb)
      .description(summary)
      .argument(...SCHEDULE)
      .action((name: string, options: Options) =>
        withLink(async (link) => act(link, await findSchedule(link, name), options)),
      );
  onSchedule('pause', 'skip firings until it is resumed', (link, each) => pauseSchedule(link, each, true).then(show));
  onSchedule('resume', 'fire again from now on', (link, each) => pauseSchedule(link, each, false).then(show));
  onSchedule('trigger', "run its work now, under the caller's own token", trigger).option(...TOKEN);
  command
    .command('delete')
    .description('end it and its grant')
    .argument(...SCHEDULE)
    .action((name: string) => withLink((link) => remove(link, name)));
}
