import type { Command } from 'commander';
import { formatMoney } from '../../protocol/money.js';
import type { Output } from '../../service/table.js';
import { table } from '../format.js';
import { print } from '../output.js';
import { withService } from '../service.js';

const SUMS = ['spent', 'reserved', 'left', 'held'] as const;
const HEADING = ['TENANT', 'LIMIT', 'TOOLS', 'PAYEE', ...SUMS.map((sum) => sum.toUpperCase()), 'WHAT GOES OVER'];

function rowOf(limit: Output<'listLimits'>['limits'][number]): string[] {
  const { tenant, currency, payee } = limit;
  return [
    tenant === '*' ? '(any other)' : tenant,
    `${formatMoney({ value: limit.max, currency })} per ${limit.per}`,
    limit.tools?.join(', ') ?? 'all',
    limit.by ? (payee ?? '(any other)') : 'all together',
    ...SUMS.map((sum) => formatMoney({ value: limit[sum], currency })),
    limit.excess,
  ];
}

export function define(command: Command): void {
  command.option('--tenant <tenant>', 'only this tenant').action(async (filter: { tenant?: string }) => {
    const { limits } = await withService((service) => service.call('listLimits', filter));
    print(
      limits,
      limits.length > 0 ? table([HEADING, ...limits.map(rowOf)], [4, 5, 6, 7]) : ['No limit is configured.'],
    );
  });
}
