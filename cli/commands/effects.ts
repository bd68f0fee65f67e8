import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { checkThrough, effectsThrough } from '../../client/ledger.js';
import type { Link } from '../../client/link.js';
import { pendingRequests } from '../../client/requests.js';
import { type CheckedEffect, checkEffect, findEffect, KEY_START } from '../../engine/queries/effects.js';
import { requestRelease } from '../../engine/requests/release.js';
import { messageOf } from '../../protocol/errors.js';
import { checkLabel } from '../../protocol/ids.js';
import type { Database } from '../../store/database.js';
import { type EffectFilter, type ListedEffect, listEffects } from '../../store/effect-list.js';
import { withDatabase } from '../database.js';
import { keysText, moneyText, table } from '../format.js';
import { throughEither, withLink } from '../link.js';
import { byOption, limitOption, usageError } from '../options.js';
import { note, print, wantsJson } from '../output.js';
import { checkPeriod, sinceOption, untilOption } from '../period.js';
import { printReport } from '../report.js';
import { answerLines, indented } from '../tasks/status-text.js';

function asKey(text: string): string {
  if (KEY_START.test(text)) return text.toLowerCase();
  throw usageError('Expected 12 to 64 hex digits. `countersign effects --business-key KEY` finds them.');
}

const CHECK_DEADLINE_MS = 15_000;

async function checkInRows(database: Database, prefix: string): Promise<CheckedEffect> {
  const deadline = Date.now() + CHECK_DEADLINE_MS;
  return checkEffect(database, (await findEffect(database.sql, prefix)).key, () => Date.now() < deadline);
}

async function check(prefix: string): Promise<void> {
  const effect = await throughEither(
    (http) => checkThrough(http, prefix, CHECK_DEADLINE_MS),
    (database) => checkInRows(database, prefix),
  );
  const { key, status, settlement, checked, problem } = effect;
  print(effect, [`${key.slice(0, 12)}  ${status}, ${settlement}`]);
  if (problem) {
    note(`That is how it stood before. The check failed, and is tried again: ${problem}`);
    process.exitCode = 1;
  } else if (!checked) note("That is how it stood before. The check runs when a worker of its tool's queue takes it.");
}

function defineCheck(command: Command): void {
  command
    .description('ask the provider now whether an effect has settled or come back')
    .argument('<key>', "the effect's key, its reference, or its first 12 digits", asKey)
    .action(check);
}

const INBOX_DEADLINE_MS = 8000;
const INBOX_POLL_MS = 200;

async function reachesInbox(link: Link, tenant: string, requestId: string): Promise<boolean> {
  for (const started = Date.now(); Date.now() - started < INBOX_DEADLINE_MS; await sleep(INBOX_POLL_MS)) {
    if ((await pendingRequests(link, { tenant, kind: 'release' })).some(({ id }) => id === requestId)) return true;
  }
  return false;
}

async function release(prefix: string, { reason, by }: { reason: string; by: string }): Promise<void> {
  if (!reason.trim()) throw usageError('--reason must say how the effect was undone');
  checkLabel('name of whoever asks', by);
  const { key, tenant, requestId } = await withDatabase(async (database) => {
    const effect = await findEffect(database.sql, prefix);
    return { ...effect, requestId: await requestRelease(database, effect.taskId, effect.key, reason, by) };
  });
  // The request is stored by now, so a Temporal that is away does not make this a failure.
  const inInbox = await withLink((link) => reachesInbox(link, tenant, requestId)).catch((error: unknown) => {
    note(messageOf(error));
    return false;
  });
  print({ requestId, key, inInbox }, [
    `Opened ${requestId}. The business key stays taken until it is approved:`,
    ...indented(answerLines('release', requestId)),
  ]);
  if (!inInbox) note('It is not in the inbox yet. A worker puts it there: check that one is running.');
}

function defineRelease(command: Command): void {
  command
    .description('ask approvers to free the business key of an effect that was undone outside')
    .argument('<key>', "the effect's key, or its first 12 digits", asKey)
    .requiredOption('--reason <text>', 'how it was undone, for the approvers')
    .addOption(byOption())
    .action(release);
}

const HEADING = ['KEY', 'STATE', 'TOOL', 'BUSINESS KEY', 'AMOUNT', 'PAYEE', 'TASK', 'SENT'];

function rowOf(effect: ListedEffect): (string | null | undefined)[] {
  const { key, status, settlement, contradicted, tool, amount, payee, taskId, sentAt } = effect;
  const remarks = [settlement, contradicted && 'contradicted'].filter(Boolean).join(', ');
  const state = remarks ? `${status} (${remarks})` : status;
  return [key.slice(0, 12), state, tool, keysText(effect), moneyText(amount), payee, taskId, sentAt.toISOString()];
}

type Options = EffectFilter & { limit: number; csv?: true };

async function list({ limit, csv, ...filter }: Options, command: Command): Promise<void> {
  checkPeriod(filter);
  if (csv && wantsJson()) throw usageError('Give --csv or --json, and not both.');
  if (csv) return printReport(command.getOptionValueSource('limit') === 'cli' ? { ...filter, limit } : filter);
  const wanted = { ...filter, limit: limit + 1 };
  const found = await throughEither(
    (http) => effectsThrough(http, wanted),
    ({ sql }) => listEffects(sql, wanted),
  );
  const effects = found.slice(0, limit);
  print(effects, effects.length > 0 ? table([HEADING, ...effects.map(rowOf)]) : ['No effects.']);
  if (found.length > limit) note(`These are the newest ${limit}. Add a filter, or raise --limit.`);
}

export function define(command: Command): void {
  const states = ['in_flight', 'unknown', 'applied', 'not_applied', 'released'];
  command
    .option('--tenant <tenant>', 'only this tenant')
    .option('--task <task>', 'only this task')
    .addOption(new Option('--state <state>', 'only this state').choices(states))
    .option('--tool <tool>', 'only this tool')
    .option('--business-key <key>', 'only this business key')
    .addOption(sinceOption())
    .addOption(untilOption())
    .option('--csv', 'a report for a spreadsheet: every effect, oldest first, with its requester and signers')
    .addOption(limitOption())
    .action(list);
  defineCheck(command.command('check'));
  defineRelease(command.command('release'));
}
