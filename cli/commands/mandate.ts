import type { Command } from 'commander';
import { about } from '../../client/calls.js';
import { describeMandateLimit, type MandateLimit } from '../../protocol/mandate.js';
import { formatMoney } from '../../protocol/money.js';
import { shellWord } from '../../protocol/text.js';
import type { Output } from '../../service/table.js';
import { table } from '../format.js';
import { byOption, collect, usageError } from '../options.js';
import { note, print } from '../output.js';
import { withService } from '../service.js';
import { tokenFor } from '../tasks/submission.js';

interface Asked {
  tool: string;
  requester: string[];
  account: string[];
  currency: string;
  each: string;
  limit: MandateLimit[];
  until: string;
  token?: string;
}

function collectLimit(text: string, earlier: MandateLimit[] = []): MandateLimit[] {
  const [max, per, more] = text.split('/');
  if (max && per && more === undefined) return [...earlier, { max, per }];
  throw usageError('--limit takes an amount and a window, such as 6000.00/90d.');
}

async function create(id: string, { requester, account, limit, token, ...bounds }: Asked): Promise<void> {
  const asked = { id, ...bounds, requesters: requester, accounts: account, limits: limit };
  const task = await withService(
    async (service) => service.call('createMandate', asked, { token: await tokenFor(service, token) }),
    token,
  );
  print(task, [`${task.taskId}  ${task.status}`]);
  note(`It pays nothing until it is signed. To see who must sign: countersign status ${shellWord(task.taskId)}`);
}

const HEADING = ['MANDATE', 'TOOL', 'REQUESTERS', 'ACCOUNTS', 'EACH', 'LIMITS', 'UNTIL', 'SIGNED BY', 'STATE'];

function rowOf(mandate: Output<'listMandates'>['mandates'][number]): string[] {
  const { id, tool, requesters, accounts, currency, each, limits, until, signers, ending } = mandate;
  const money = (value: string): string => formatMoney({ value, currency });
  return [
    id,
    tool,
    requesters.join(', '),
    accounts.join(', '),
    money(each),
    limits.map((limit) => `${describeMandateLimit(mandate, limit)} (${money(limit.left)} left)`).join(', '),
    until,
    signers.join(', '),
    ending ? `ended: ${ending.reason}` : 'active',
  ];
}

async function list({ tenant, all }: { tenant?: string; all?: true }): Promise<void> {
  const { mandates } = await withService((service) => service.call('listMandates', { tenant, all: all && 'true' }));
  print(mandates, mandates.length > 0 ? table([HEADING, ...mandates.map(rowOf)]) : ['No mandate is in force.']);
}

async function end(id: string, { reason, by }: { reason: string; by: string }): Promise<void> {
  if (!id.includes('/')) throw usageError("Give the mandate's ID with its tenant, such as acme/rent.");
  const ended = await withService((service) => service.call('endMandate', { ...about(id), reason }, { by }));
  print(ended, [
    ended.granted
      ? `${ended.id} has ended. Nothing more is sent under it, though a send that has begun still ends.`
      : `${ended.id} was never granted, and now cannot be.`,
  ]);
}

export function define(command: Command): void {
  command
    .command('create')
    .description('ask people to sign bounds, all of which are required')
    .argument('<id>', "unique among the tenant's tasks")
    .requiredOption('--tool <tool>', 'a tool with a `mandate` policy')
    .requiredOption('--requester <subject>', 'whose tasks may pay under it; repeat it for several', collect)
    .requiredOption('--account <account>', 'an account that it may pay; repeat it for several', collect)
    .requiredOption('--currency <code>', 'such as EUR')
    .requiredOption('--each <amount>', 'the most for one payment')
    .requiredOption(
      '--limit <amount/window>',
      'the most in a rolling window, such as 6000.00/90d; repeat it for several',
      collectLimit,
    )
    .requiredOption('--until <time>', 'when it ends; a day such as 2027-12-31 stands for its start, in UTC')
    .option('--token <jwt>', 'says who asks, who then cannot sign it (default: COUNTERSIGN_TOKEN, or one from dev)')
    .action(create);
  command
    .command('list')
    .description('list the mandates in force, with what each has left')
    .option('--tenant <tenant>', 'only this tenant')
    .option('--all', 'also those that have ended')
    .action(list);
  command
    .command('end')
    .description('end one for good, which takes no signature')
    .argument('<id>', 'such as acme/rent')
    .requiredOption('--reason <text>', 'for the record')
    .addOption(byOption())
    .action(end);
}
