import { type Command, Option } from 'commander';
import { messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { formatMoney, toMoney } from '../../protocol/money.js';
import { describePeriod, type Period } from '../../protocol/report.js';
import type { CsvOptions } from '../../reconcile/csv.js';
import { readStatement } from '../../reconcile/read.js';
import { type Difference, type Reconciliation, reconcile } from '../../reconcile/reconcile.js';
import { candidatesOf } from '../../reconcile/statement.js';
import { type Account, readPayments } from '../../store/payments.js';
import { withDatabase } from '../database.js';
import { fields, moneyText, table } from '../format.js';
import { asList, usageError } from '../options.js';
import { note, print } from '../output.js';
import { checkPeriod, sinceOption, untilOption } from '../period.js';
import { readBytes } from '../signing/files.js';

type Options = Period & Account & CsvOptions;

const HEADING = ['KIND', 'REFERENCE', 'AMOUNT', 'BUSINESS KEY', 'LINE', 'DETAIL'];
const ROWS_SHOWN = 1000;

function asCurrency(currency: string): string {
  try {
    return toMoney({ minor: 0, currency }).currency;
  } catch (error) {
    throw usageError(`${messageOf(error)}.`);
  }
}

type Row = (string | null | undefined)[];

function section<Item>(title: string, items: Item[], rowOf: (item: Item) => Row, heading: Row[] = []): string[] {
  if (items.length === 0) return [];
  const rows = table([...heading, ...items.slice(0, ROWS_SHOWN).map(rowOf)]);
  if (items.length > ROWS_SHOWN) rows.push(`and ${items.length - ROWS_SHOWN} more, which --json lists`);
  return [title, ...rows.map((row) => `  ${row}`), ''];
}

function differenceRow({ kind, reference, amount, businessKey, atBank, detail }: Difference): Row {
  const lines = atBank.slice(0, 5).map(({ line }) => line);
  const where = `${lines.join(',')}${atBank.length > lines.length ? ',…' : ''}`;
  return [kind, reference, moneyText(amount ?? atBank[0]?.amount), businessKey, where || null, detail];
}

function paymentRow({ reference, amount, businessKey, sentAt }: Reconciliation['reversed'][number]): Row {
  return [reference, moneyText(amount), businessKey, sentAt.toISOString()];
}

function batchRow({ line, amount, references }: Reconciliation['batches'][number]): Row {
  return [
    `line ${line}`,
    formatMoney(amount),
    references.length > 0 ? `${references.length} payments add up to it` : null,
  ];
}

function describe(result: Reconciliation, period: Period): string[] {
  const { matched, differences, earlier, reversed, inTransit, batches, other } = result;
  return [
    ...section('Sent earlier. The statement before this one must not have them too:', earlier, paymentRow),
    ...section('In transit. Look for them on the next statement:', inTransit, paymentRow),
    ...section('Came back, as the ledger knows:', reversed, paymentRow),
    ...section('Batch bookings that name no payments:', batches, batchRow),
    ...section('Differences:', differences, differenceRow, [HEADING]),
    ...fields({
      Period: describePeriod(period),
      Matched: matched,
      'Other business': other,
      Differences: differences.length,
    }),
  ];
}

/** Apart from the printing, so that the statement and the ledger are out of memory by then. */
async function compareFile(file: string, options: Options): Promise<Reconciliation & Period> {
  const statement = readStatement(file, await readBytes('the statement', file, limits.statementBytes), options);
  const { since = statement.period.since, until = statement.period.until } = options;
  const period = { since, until };
  checkPeriod(period);
  const { expected, mentioned } = await withDatabase((database) =>
    readPayments(database, { ...options, ...period }, candidatesOf(statement)),
  );
  if (statement.unsigned)
    note('No amount has a sign or a direction, so each is read as a payment. --debits says otherwise.');
  return { ...reconcile({ ...statement, period }, expected, mentioned), ...period };
}

async function run(file: string, options: Options): Promise<void> {
  const result = await compareFile(file, options);
  const { since = null, until = null, differences } = result;
  print({ ...result, since, until }, describe(result, result));
  if (!since && !until && differences.some(({ atBank }) => atBank.length === 0)) {
    note('The file does not say which days it covers. --since and --until leave out the payments of other days.');
  }
  if (differences.length > 0) process.exitCode = 1;
}

export function define(command: Command): void {
  command
    .argument('<file>', 'camt.053, or CSV with the columns reference, amount and currency')
    .addOption(sinceOption())
    .addOption(untilOption())
    .option('--tenant <tenant>', "the account is this tenant's")
    .option('--tool <tools>', 'only these tools pay from the account', asList)
    .option('--currency <code>', "the account pays only this currency, which is also a CSV's default", asCurrency)
    .addOption(new Option('--debits <sign>', 'how a CSV writes money that left').choices(['negative', 'positive']))
    .action(run);
}
