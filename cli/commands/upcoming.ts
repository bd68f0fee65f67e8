import type { Command } from 'commander';
import { formatMoney } from '../../protocol/money.js';
import type { Output } from '../../service/table.js';
import { table } from '../format.js';
import { print } from '../output.js';
import { withService } from '../service.js';
import { section } from '../tasks/status-text.js';

type Day = Output<'getUpcoming'>['days'][number];

function paymentLines({ day, currency, payments = [] }: Day): string[] {
  const rows = payments.map(({ taskId, payee, amount, signed, waitsFor }) => [
    taskId,
    payee,
    formatMoney(amount),
    signed ? 'signed' : 'unsigned',
    `waits for ${waitsFor.replace('not_before', 'its due date').replace('frozen', 'the end of a freeze').replace('_', ' ')}`,
  ]);
  return section(`${day}, ${currency}`, table(rows, [2]));
}

async function upcoming({
  payments,
  ...filter
}: {
  tenant?: string;
  batch?: string;
  timeZone: string;
  payments?: true;
}): Promise<void> {
  const answer = await withService((service) =>
    service.call('getUpcoming', { ...filter, payments: payments && 'true' }),
  );
  const rows = answer.days.map(({ day, currency, signed, unsigned }) => [
    day,
    formatMoney({ value: signed, currency }),
    formatMoney({ value: unsigned, currency }),
  ]);
  const lines = [...table([['DAY', 'SIGNED', 'UNSIGNED'], ...rows], [1, 2]), ...answer.days.flatMap(paymentLines)];
  print(answer, rows.length > 0 ? lines : ['No payment waits.']);
}

export function define(command: Command): void {
  command
    .option('--tenant <tenant>', 'only this tenant')
    .option('--batch <label>', 'only this batch')
    .option('--time-zone <zone>', 'in which days begin, such as Europe/Berlin', 'UTC')
    .option('--payments', 'list the payments behind each figure')
    .action(upcoming);
}
