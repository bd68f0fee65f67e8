import type { Command } from 'commander';
import { formatMoney } from '../../protocol/money.js';
import type { Output } from '../../service/table.js';
import { table } from '../format.js';
import { note, print } from '../output.js';
import { withService } from '../service.js';

type Exposure = Output<'getExposure'>['exposure'][number];

const SOURCES: Record<Exposure['sources'][number]['kind'], (id: string) => string> = {
  mandate: (id) => `under the mandate ${id}`,
  tool: (id) => `by ${id}, which may ask nobody`,
  signed: (id) => `by calls of ${id} that are signed already, or in doubt`,
};

function rowsOf({ tenant, currency, max, sources }: Exposure): string[][] {
  const sum = (value: string | null): string => (value === null ? 'NO BOUND' : formatMoney({ value, currency }));
  return [
    [tenant === '*' ? '(any other)' : tenant, sum(max), `in ${currency === '*' ? 'any currency' : currency}, in all`],
    ...sources.map((source) => ['', sum(source.max), `  ${SOURCES[source.kind](source.id)}`]),
  ];
}

export function define(command: Command): void {
  command.option('--tenant <tenant>', 'only this tenant').action(async (filter: { tenant?: string }) => {
    const { exposure } = await withService((service) => service.call('getExposure', filter));
    print(
      exposure,
      exposure.length > 0
        ? table(
            [['TENANT', 'AT MOST', 'IN THE NEXT 24 HOURS, WITH NO NEW SIGNATURE'], ...exposure.flatMap(rowsOf)],
            [1],
          )
        : ['Nothing can leave without a new signature.'],
    );
    note('Only tools that declare an `amount` are counted.');
  });
}
