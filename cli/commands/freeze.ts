import { type Command, Option } from 'commander';
import { describeScope } from '../../protocol/text.js';
import { table } from '../format.js';
import { byOption, usageError } from '../options.js';
import { note, print } from '../output.js';
import { withService } from '../service.js';

const HEADING = ['FREEZE', 'TENANT', 'TOOL', 'HELD', 'SINCE', 'BY', 'REASON'];

interface Options {
  tenant?: string;
  tool?: string;
  reason?: string;
  by: string;
  list?: true;
}

async function list(): Promise<void> {
  const { freezes } = await withService((service) => service.call('listFreezes', {}));
  const rows = freezes.map(({ id, tenant, tool, held, setAt, setBy, reason }) => [
    id,
    tenant ?? '*',
    tool ?? '*',
    held,
    setAt,
    setBy,
    reason,
  ]);
  print(freezes, rows.length > 0 ? table([HEADING, ...rows]) : ['Nothing is frozen.']);
}

async function freeze({ tenant, tool, reason, by }: Options): Promise<void> {
  // A bare `freeze` in an emergency must not look as if it had worked.
  if (reason === undefined) throw usageError('Nothing was frozen. Give --reason, or --list for those in force');
  const { warnings, ...frozen } = await withService((service) =>
    service.call('freeze', { tenant, tool, reason }, { by }),
  );
  const { id, inFlight, othersInFlight } = frozen;
  print(frozen, [
    `Frozen as ${id}: ${describeScope(frozen)}.`,
    inFlight.length + othersInFlight > 0 ? 'These sends had begun, and may still go out:' : 'No send is in flight.',
    ...table(inFlight.map(({ key, taskId, label }) => ['', key.slice(0, 12), taskId, label])),
    ...(othersInFlight > 0 ? [`  ${othersInFlight} that the token may not read`] : []),
    `To lift it: countersign unfreeze ${id} --key FILE`,
  ]);
  note(...warnings);
}

export function define(command: Command): void {
  command
    .option('--tenant <tenant>', 'only this tenant')
    .option('--tool <glob>', "only this tool, or those that match a pattern such as 'pay_*'")
    .option('--reason <text>', 'why, for whoever finds a payment held')
    .addOption(byOption())
    .addOption(new Option('--list', 'only list the freezes in force').conflicts(['tenant', 'tool', 'reason', 'by']))
    .action((options: Options) => (options.list ? list() : freeze(options)));
}
