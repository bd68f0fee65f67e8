import type { Command } from 'commander';
import { messageOf } from '../../protocol/errors.js';
import { referenceOf } from '../../protocol/ids.js';
import { type Money, toMoney } from '../../protocol/money.js';
import { keyedBy } from '../../protocol/particulars.js';
import { enterFound, withLedger } from '../../service/maintenance/index.js';
import { type RecoverOptions, type Recovery, recover } from '../../service/maintenance/recover.js';
import { keysText, moneyText, table } from '../format.js';
import { collect, usageError } from '../options.js';
import { print } from '../output.js';
import { section } from '../tasks/status-text.js';

const HOW_TO_RESOLVE =
  'Hold each against the bank, and sign what became of it: countersign pending --kind unknown_outcome';

function describe(recovery: Recovery): string[] {
  const { entered, stops, unreadable, blindBefore, forgotten, ended, restarted, freeze } = recovery;
  const sends = entered.map(({ key, tool, amount, taskId, sentAt, ...keyed }) => [
    referenceOf(key),
    tool,
    keysText(keyed),
    moneyText(amount),
    taskId,
    sentAt,
  ]);
  const found = [
    ...section('Sends that the ledger had forgotten, now in it as unknown', table(sends)),
    ...section(
      'Stops that the ledger had forgotten, now in force again',
      table(stops.map(({ kind, id }) => [kind, id])),
    ),
    ...section(
      'Records that cannot be read. Reconcile the statements for each send, and ask what each stop was',
      table(unreadable.map(({ key, isStop }) => [isStop ? 'stop' : 'send', referenceOf(key)])),
    ),
    ...section('Tasks whose end the database had forgotten, now failed', ended),
    ...section('Tasks that the database has forgotten. Start them again', forgotten),
    ...section('Workflows started again', restarted),
    ...section('Schedules created again', recovery.schedules),
    ...section(
      'Schedules that may have been stopped since the backup, now paused. Resume or delete each',
      recovery.pausedSchedules,
    ),
    ...section(
      'Schedules that the database has forgotten, whose firings are refused. Delete each, and create it again if it is wanted',
      recovery.forgottenSchedules,
    ),
    ...section('Next', [
      ...(entered.length > 0 ? [HOW_TO_RESOLVE] : []),
      ...(blindBefore
        ? [`Temporal remembers nothing before ${blindBefore}. Reconcile the statements since the backup.`]
        : []),
      ...(freeze
        ? [
            'Repeat any release or undo that is newer than the backup, and any stop that was made while Temporal was down.',
            `Then let payments go: countersign unfreeze ${freeze} --key FILE`,
          ]
        : []),
    ]),
  ];
  return found.length > 0 ? found.slice(1) : ['The database and Temporal agree. Nothing was changed.'];
}

interface FoundOptions {
  tenant: string;
  tool: string;
  businessKey: string[];
  amount: string;
  currency: string;
  payee?: string;
  payeeId?: string;
  account?: string;
  reference?: string;
}

function moneyIn({ amount, currency }: FoundOptions): Money {
  try {
    return toMoney({ value: amount, currency });
  } catch (error) {
    throw usageError(`--amount and --currency: ${messageOf(error)}`);
  }
}

async function found(options: FoundOptions): Promise<void> {
  const amount = moneyIn(options);
  const { key, taskId } = await withLedger((database) => enterFound(database, { ...options, amount }));
  print({ key, taskId }, [
    `Entered as unknown in ${taskId}. It holds ${keysText(keyedBy(options.businessKey))} from now on.`,
    HOW_TO_RESOLVE,
  ]);
}

export function define(command: Command): void {
  command.option('--restored', 'the database has gone back in time: freeze it even if it lacks no send or stop');
  command.option('--key-lost', "go on without the witness's records whose key is gone for good");
  command.action(async (options: RecoverOptions) => {
    const recovery = await withLedger((database, link) => recover(link, database, options));
    print(recovery, describe(recovery));
  });
  command
    .command('payment')
    .description('enter a payment that a statement has and neither store remembers')
    .requiredOption('--tenant <tenant>', 'whose it is')
    .requiredOption('--tool <tool>', 'the tool that made it, for the limits')
    .requiredOption(
      '--business-key <key>',
      'exactly as the tool would give it. Repeat it for each key of a list',
      collect,
    )
    .requiredOption('--amount <decimal>', 'such as 1250.00')
    .requiredOption('--currency <code>', 'such as EUR')
    .option('--payee <name>', 'for a limit by payee')
    .option('--account <account>', "the payee's, with --payee")
    .option('--payee-id <id>', 'as the tool would give it, with --account')
    .option('--reference <hex>', 'from the statement, so that `reconcile` matches it')
    .action(found);
}
