import { type Command, Option } from 'commander';
import { listTasks, type TaskFilter } from '../../client/calls.js';
import { excerpt } from '../../protocol/text.js';
import { moneyText, table } from '../format.js';
import { limitOption } from '../options.js';
import { note, print } from '../output.js';
import { withService } from '../service.js';
import { waitsInBrief } from '../tasks/status-text.js';

const HEADING = ['TASK', 'STATUS', 'WAITS FOR', 'AMOUNT', 'PAYEE', 'AGENT', 'BATCH', 'STARTED'];
const PAYEE_CHARS = 28;

async function list({ limit, ...filter }: TaskFilter & { limit: number }): Promise<void> {
  const found = await withService((service) => listTasks(service, filter, limit + 1));
  const tasks = found.slice(0, limit);
  const rows = tasks.map(({ taskId, status, notDone, amount, payee, waitingFor, agent, batch, startedAt }) => [
    taskId,
    notDone ? `${status}, NOT DONE` : status,
    waitsInBrief(waitingFor) || null,
    moneyText(amount),
    payee && excerpt(payee, PAYEE_CHARS),
    agent,
    batch,
    startedAt,
  ]);
  print(tasks, rows.length > 0 ? table([HEADING, ...rows], [3]) : ['No tasks.']);
  if (found.length > limit) note(`There are more than ${limit}. Add a filter, or raise --limit.`);
}

export function define(command: Command): void {
  const states = ['running', 'waiting', 'completed', 'failed', 'cancelled'];
  command
    .option('--tenant <tenant>', 'only this tenant')
    .option('--agent <agent>', 'only this agent')
    .option('--batch <label>', 'only this batch')
    .option('--parent <task>', "only this task's children")
    .addOption(new Option('--status <status>', 'only this status').choices(states))
    .addOption(limitOption())
    .action(list);
}
