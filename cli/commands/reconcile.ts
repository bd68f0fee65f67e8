import { type Command, Option } from 'commander';
import { readPayments } from '../../client/payments.js';
import { messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { toMoney } from '../../protocol/money.js';
import type { Account, Period } from '../../protocol/report.js';
import { type ChosenColumns, COLUMN_NAMES } from '../../reconcile/columns.js';
import { type BankRecord, combine } from '../../reconcile/combine.js';
import { prefixesToLookUp } from '../../reconcile/lines.js';
import { readStatements } from '../../reconcile/read.js';
import { reconcile } from '../../reconcile/reconcile.js';
import type { TableOptions } from '../../reconcile/rows.js';
import { flawText, signedValue, totalsOf } from '../../reconcile/statement.js';
import { asList, usageError } from '../options.js';
import { note, print } from '../output.js';
import { checkPeriod, sinceOption, untilOption } from '../period.js';
import { describeRecord, describeResult } from '../reconcile-text.js';
import { withService } from '../service.js';
import { readBytes } from '../signing/files.js';

type Options = Period & Account & TableOptions & { read?: true };

function asCurrency(currency: string): string {
  try {
    return toMoney({ minor: 0, currency }).currency;
  } catch (error) {
    throw usageError(`${messageOf(error)}.`);
  }
}

/** A heading may hold a comma, so only one before a name and `=` starts the next pair. The option may be repeated. */
function asColumns(text: string, earlier: ChosenColumns = {}): ChosenColumns {
  const pairs = text.split(/,(?=\s*\w+\s*=)/).map((pair) => {
    const [, name = '', column = ''] = /^\s*(\w+)\s*=\s*(.*?)\s*$/.exec(pair) ?? [];
    if (COLUMN_NAMES.some((known) => known === name) && !/^0*$/.test(column)) return [name, column];
    throw usageError(`Expected NAME=HEADING or NAME=NUMBER, counted from 1. The names are ${COLUMN_NAMES.join(', ')}.`);
  });
  return { ...earlier, ...Object.fromEntries(pairs) };
}

async function readRecord(names: string[], options: Options): Promise<BankRecord> {
  const files = names.map((name) => ({ name, read: () => readBytes(name, name, limits.statementBytes) }));
  const record = combine(await readStatements(files, options));
  if (record.statements.some(({ unsigned }) => unsigned)) {
    note('No amount has a sign or a direction, so each is read as a payment. --debits says otherwise.');
  }
  return record;
}

function show(record: BankRecord): void {
  const { statements, flaws } = record;
  const entries = statements.flatMap((statement) => statement.entries);
  const totals = Array.from(totalsOf(entries), ([currency, total]) => [currency, signedValue(total, currency)]);
  print(
    {
      entries: entries.length,
      totals: Object.fromEntries(totals),
      balancesAddUp: statements.map(({ balancesAddUp }) => balancesAddUp),
      problems: flaws.map(flawText),
    },
    describeRecord(record),
  );
}

/** Kept apart from the printing, so that the statements and the ledger are out of memory by then. */
async function compareFiles(names: string[], options: Options) {
  const record = await readRecord(names, options);
  const { statements, coverage } = record;
  const { since = coverage.since, until = coverage.until } = options;
  const period = { since, until };
  checkPeriod(period);
  const ledger = await withService((service) =>
    readPayments(service, { ...options, ...period }, (expected) => prefixesToLookUp(statements, expected)),
  );
  const surelySince = options.since ?? coverage.surelySince;
  const result = reconcile({ ...record, coverage: { ...period, surelySince } }, ledger);
  return { result, period, severalFiles: statements.some(({ file }) => file !== statements[0]?.file) };
}

async function run(names: string[], options: Options): Promise<void> {
  if (options.read) return show(await readRecord(names, options));
  const { result, period, severalFiles } = await compareFiles(names, options);
  const { since = null, until = null } = period;
  const { differences } = result;
  print({ ...result, since, until }, describeResult(result, period, severalFiles));
  if (!since && !until && differences.some(({ kind, atBank }) => kind === 'not_at_bank' && atBank.length === 0)) {
    note('The file does not say which days it covers. --since and --until leave out the payments of other days.');
  }
  if (differences.length > 0) process.exitCode = 1;
}

export function define(command: Command): void {
  command
    .argument('<files...>', 'camt.052, camt.053, camt.054, MT940, BAI2, CSV, xlsx, or a ZIP of them')
    .option('--read', 'only show what was understood, with no ledger')
    .addOption(sinceOption())
    .addOption(untilOption())
    .option('--tenant <tenant>', "the account is this tenant's")
    .option('--tool <tools>', 'only these tools pay from the account', asList)
    .option('--currency <code>', "the account pays only this currency, which is also a table's default", asCurrency)
    .option(
      '--columns <columns>',
      "a table's columns by heading or number, such as amount=Betrag,direction=5",
      asColumns,
    )
    .addOption(new Option('--debits <sign>', 'how a table writes money that left').choices(['negative', 'positive']))
    .action(run);
}
