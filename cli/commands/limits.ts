// What may still leave: under each limit, and with no new signature.
import { formatMoney } from '../../protocol/money.js';
import type { Output } from '../../service/table.js';
import { table } from '../format.js';
import type { Definition } from '../options.js';
import { note, print } from '../output.js';
import { withService } from '../service.js';

const SUMS = ['spent', 'reserved', 'left', 'held'] as const;
const HEADING = ['TENANT', 'LIMIT', 'TOOLS', 'PAYEE', ...SUMS.map((sum) => sum.toUpperCase()), 'WHAT GOES OVER'];

function limitRow(limit: Output<'listLimits'>['limits'][number]): string[] {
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

export const limitsCommand: Definition = {
  define(command) {
    command.option('--tenant <tenant>', 'only this tenant').action(async (filter: { tenant?: string }) => {
      const { limits } = await withService((service) => service.call('listLimits', filter));
      print(
        limits,
        limits.length > 0 ? table([HEADING, ...limits.map(limitRow)], [4, 5, 6, 7]) : ['No limit is configured.'],
      );
    });
  },
};

type Exposure = Output<'getExposure'>['exposure'][number];

const SOURCES: Record<Exposure['sources'][number]['kind'], (id: string) => string> = {
  mandate: (id) => `under the mandate ${id}`,
  tool: (id) => `by ${id}, which may ask nobody`,
  signed: (id) => `by calls of ${id} that are signed already, or in doubt`,
};

function exposureRows({ tenant, currency, max, sources }: Exposure): string[][] {
  const sum = (value: string | null): string => (value === null ? 'NO BOUND' : formatMoney({ value, currency }));
  return [
    [tenant === '*' ? '(any other)' : tenant, sum(max), `in ${currency === '*' ? 'any currency' : currency}, in all`],
    ...sources.map((source) => ['', sum(source.max), `  ${SOURCES[source.kind](source.id)}`]),
  ];
}

export const exposureCommand: Definition = {
  define(command) {
    command.option('--tenant <tenant>', 'only this tenant').action(async (filter: { tenant?: string }) => {
      const { exposure } = await withService((service) => service.call('getExposure', filter));
      print(
        exposure,
        exposure.length > 0
          ? table(
              [['TENANT', 'AT MOST', 'IN THE NEXT 24 HOURS, WITH NO NEW SIGNATURE'], ...exposure.flatMap(exposureRows)],
              [1],
            )
          : ['Nothing can leave without a new signature.'],
      );
      note('Only tools that declare an `amount` are counted.');
    });
  },
};
