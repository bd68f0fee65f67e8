import { type Command, Option } from 'commander';
import { listTasks, type TaskFilter } from '../../client/list.js';
import { table } from '../format.js';
import { withLink } from '../link.js';
import { limitOption } from '../options.js';
import { note, print } from '../output.js';

async function list({ limit, ...filter }: TaskFilter & { limit: number }): Promise<void> {
  const found = await withLink((link) => listTasks(link, { ...filter, limit: limit + 1 }, note));
  const tasks = found.slice(0, limit);
  const rows = tasks.map(({ taskId, status, lost, agent, batch, startedAt }) => [
    taskId,
    lost ? `${status} (lost)` : status,
    agent,
    batch,
    startedAt,
  ]);
  print(tasks, rows.length > 0 ? table([['TASK', 'STATUS', 'AGENT', 'BATCH', 'STARTED'], ...rows]) : ['No tasks.']);
  if (found.length > limit) note(`There are more than ${limit}. Add a filter, or raise --limit.`);
}

export function define(command: Command): void {
  const states = ['running', 'waiting', 'completed', 'failed', 'cancelled'];
  command
    .option('--tenant <tenant>', 'only this tenant')
    .option('--agent <agent>', 'only this agent')
    .option('--batch <label>', 'only this batch')
    .addOption(new Option('--status <status>', 'only this status').choices(states))
    .addOption(limitOption())
    .action(list);
}
