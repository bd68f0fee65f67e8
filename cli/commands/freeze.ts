import { type Command, Option } from 'commander';
import { freezeThrough } from '../../client/ledger.js';
import { loadSettings } from '../../config/settings.js';
import { callsHeldBy, describeScope, type FreezeOrder, lacksOperator, setFreeze } from '../../engine/freezes.js';
import { messageOf } from '../../protocol/errors.js';
import type { Database } from '../../store/database.js';
import { coversAnyCall, type Freeze, freezesInForce, type InFlight } from '../../store/freezes.js';
import { withDatabase } from '../database.js';
import { table } from '../format.js';
import { throughEither } from '../link.js';
import { byOption, usageError } from '../options.js';
import { note, print } from '../output.js';

const HEADING = ['FREEZE', 'TENANT', 'TOOL', 'HELD', 'SINCE', 'BY', 'REASON'];

async function list({ sql }: Database): Promise<void> {
  const freezes = await Promise.all(
    (await freezesInForce(sql)).map(async (freeze) => ({ ...freeze, held: await callsHeldBy(sql, freeze) })),
  );
  const rows = freezes.map(({ id, tenant, tool, held, setAt, setBy, reason }) => {
    return [id, tenant ?? '*', tool ?? '*', held, setAt.toISOString(), setBy, reason];
  });
  print(freezes, rows.length > 0 ? table([HEADING, ...rows]) : ['Nothing is frozen.']);
}

function announce(frozen: Freeze & { inFlight: InFlight[] }): void {
  const { id, inFlight } = frozen;
  print(frozen, [
    `Frozen as ${id}: ${describeScope(frozen)}.`,
    inFlight.length > 0 ? 'These sends had begun, and may still go out:' : 'No send is in flight.',
    ...table(inFlight.map(({ key, taskId, label }) => ['', key.slice(0, 12), taskId, label])),
    `To lift it: countersign unfreeze ${id} --key FILE`,
  ]);
}

async function warnAbout({ sql }: Database, frozen: Freeze): Promise<void> {
  const problem = await lacksOperator(sql, loadSettings().taskQueue, frozen);
  if (problem) note(problem);
  if ((frozen.tenant ?? frozen.tool) !== null && !(await coversAnyCall(sql, frozen)))
    note('Check the spelling: no call so far has had this tenant and tool.');
}

async function freeze(database: Database, order: FreezeOrder): Promise<void> {
  const frozen = await setFreeze(database, order);
  announce(frozen);
  // It stands by now, so a failure of these must not read as the freeze's.
  await warnAbout(database, frozen).catch((error: unknown) => note(messageOf(error)));
}

export function define(command: Command): void {
  command
    .option('--tenant <tenant>', 'only this tenant')
    .option('--tool <glob>', "only this tool, or those that match a pattern such as 'pay_*'")
    .option('--reason <text>', 'why, for whoever finds a payment held')
    .addOption(byOption())
    .addOption(new Option('--list', 'only list the freezes in force').conflicts(['tenant', 'tool', 'reason', 'by']))
    .action(({ list: listing, reason, ...order }: Omit<FreezeOrder, 'reason'> & { list?: true; reason?: string }) => {
      if (listing) return withDatabase(list);
      // A bare `freeze` in an emergency must not look as if it had worked.
      if (reason === undefined) throw usageError('Nothing was frozen. Give --reason, or --list for those in force');
      return throughEither(
        (http) => freezeThrough(http, { ...order, reason }).then(announce),
        (database) => freeze(database, { ...order, reason }),
      );
    });
}
