import { type Command, Option } from 'commander';
import { messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { formatMoney, toMoney } from '../../protocol/money.js';
import { describePeriod, type Period } from '../../protocol/report.js';
import type { CsvOptions } from '../../statements/csv.js';
import { readStatement } from '../../statements/read.js';
import { type Difference, type Reconciliation, reconcile } from '../../statements/reconcile.js';
import { candidatesOf, type Statement } from '../../statements/statement.js';
import { type Account, readPayments } from '../../store/payments.js';
import { withDatabase } from '../database.js';
import { fields, moneyText, table } from '../format.js';
import { asList, usageError } from '../options.js';
import { note, print } from '../output.js';
import { checkPeriod, sinceOption, untilOption } from '../period.js';
import { readBytes } from '../signing/files.js';

function asCurrency(currency: string): string {
  try {
    return toMoney({ minor: 0, currency }).currency;
  } catch (error) {
    throw usageError(`${messageOf(error)}.`);
  }
}

function rowOf({ kind, reference, amount, businessKey, atBank, detail }: Difference): (string | null | undefined)[] {
  const lines =
    atBank
      .slice(0, 5)
      .map(({ line }) => line)
      .join(',') + (atBank.length > 5 ? ',…' : '');
  return [kind, reference, moneyText(amount ?? atBank[0]?.amount), businessKey, lines || null, detail];
}

function describe(result: Reconciliation, period: Period): string[] {
  const { matched, differences, earlier, reversed, inTransit, batches, other } = result;
  const section = (title: string, rows: (string | null | undefined)[][]): string[] =>
    rows.length > 0 ? [title, ...table(rows).map((row) => `  ${row}`), ''] : [];
  const payments = (list: Reconciliation['reversed']): (string | null | undefined)[][] =>
    list.map(({ reference, amount, businessKey, sentAt }) => [
      reference,
      moneyText(amount),
      businessKey,
      sentAt.toISOString(),
    ]);
  return [
    ...section('Sent earlier. The statement before this one must not have them too:', payments(earlier)),
    ...section('In transit. Look for them on the next statement:', payments(inTransit)),
    ...section('Came back, as the ledger knows:', payments(reversed)),
    ...section(
      'Batch bookings that name no payments:',
      batches.map(({ line, amount, references }) => [
        `line ${line}`,
        formatMoney(amount),
        references.length > 0 ? `${references.length} payments of the ledger add up to it` : null,
      ]),
    ),
    ...(differences.length > 0
      ? section('Differences:', [
          ['KIND', 'REFERENCE', 'AMOUNT', 'BUSINESS KEY', 'LINE', 'DETAIL'],
          ...differences.map(rowOf),
        ])
      : []),
    ...fields({
      Period: describePeriod(period),
      Matched: matched,
      'Other business': other,
      Differences: differences.length,
    }),
  ];
}

async function readFrom(file: string, options: Period & CsvOptions): Promise<Statement> {
  const statement = readStatement(file, await readBytes('the statement', file, limits.statementBytes), options);
  const { since = statement.period.since, until = statement.period.until } = options;
  checkPeriod({ since, until });
  return { ...statement, period: { since, until } };
}

async function run(file: string, options: Period & Account & CsvOptions): Promise<void> {
  const statement = await readFrom(file, options);
  const { period } = statement;
  const { expected, mentioned } = await withDatabase((database) =>
    readPayments(database, { ...options, ...period }, candidatesOf(statement)),
  );
  const result = reconcile(statement, expected, mentioned);
  print({ ...result, since: period.since ?? null, until: period.until ?? null }, describe(result, period));

  if (statement.unsigned)
    note('No amount has a sign or a direction, so each was read as a payment. --debits says otherwise.');
  if (!(period.since && period.until) && result.differences.some(({ atBank }) => atBank.length === 0)) {
    note('The file does not say which days it covers. --since and --until leave out the payments of other days.');
  }
  if (result.differences.length > 0) process.exitCode = 1;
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
