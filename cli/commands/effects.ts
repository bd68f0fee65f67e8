import { type Command, Option } from 'commander';
import { type Item, listAll } from '../../client/calls.js';
import { KEY_START } from '../../protocol/ids.js';
import type { Period } from '../../protocol/report.js';
import type { Input } from '../../service/table.js';
import { keysText, moneyText, table } from '../format.js';
import { limitOption, usageError } from '../options.js';
import { note, print, wantsJson } from '../output.js';
import { checkPeriod, sinceOption, untilOption } from '../period.js';
import { printReport } from '../report.js';
import { askerOf, withService } from '../service.js';
import { answerLines, indented } from '../tasks/status-text.js';

function asKey(text: string): string {
  if (KEY_START.test(text)) return text.toLowerCase();
  throw usageError('Expected 12 to 64 hex digits. `countersign effects --business-key KEY` finds them.');
}

async function check(prefix: string): Promise<void> {
  const effect = await withService((service) => service.call('checkEffect', { key: prefix, wait: '15s' }));
  const { key, status, settlement, checked, problem } = effect;
  print(effect, [
    `${key.slice(0, 12)}  ${status ? `${status}, ${settlement}` : 'The token may not read this effect.'}`,
  ]);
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

async function release(key: string, { reason, by }: { reason: string; by?: string }): Promise<void> {
  if (!reason.trim()) throw usageError('--reason must say how the effect was undone');
  const opened = await withService((service) =>
    service.call('releaseEffect', { key, reason }, { by: askerOf({ by }) }),
  );
  const { requestId } = opened;
  print({ ...opened, inInbox: true }, [
    `Opened ${requestId ?? 'a request'}. The business key stays taken until it is approved.`,
    ...indented(requestId ? answerLines('release', requestId) : []),
  ]);
}

function defineRelease(command: Command): void {
  command
    .description('ask approvers to free the business key of an effect that was undone outside')
    .argument('<key>', "the effect's key, or its first 12 digits", asKey)
    .requiredOption('--reason <text>', 'how it was undone, for the approvers')
    .option(
      '--by <subject>',
      "who asks, where no door verifies a token (default: COUNTERSIGN_TOKEN's subject, or your user and host)",
    )
    .action(release);
}

const HEADING = ['KEY', 'STATE', 'TOOL', 'BUSINESS KEY', 'AMOUNT', 'PAYEE', 'TASK', 'SENT'];

function rowOf(effect: Item<'listEffects'>): (string | null | undefined)[] {
  const { key, status, settlement, contradicted, tool, amount, payee, taskId, sentAt } = effect;
  const remarks = [settlement, contradicted && 'contradicted', effect.mandate && `mandate ${effect.mandate}`]
    .filter(Boolean)
    .join(', ');
  const state = remarks ? `${status} (${remarks})` : status;
  return [key.slice(0, 12), state, tool, keysText(effect), moneyText(amount), payee, taskId, sentAt];
}

type Options = Omit<Input<'listEffects'>, keyof Period | 'limit'> & Period & { limit: number; csv?: true };

async function list({ limit, csv, ...options }: Options, command: Command): Promise<void> {
  checkPeriod(options);
  if (csv && wantsJson()) throw usageError('Give --csv or --json, and not both.');
  const filter = { ...options, since: options.since?.toISOString(), until: options.until?.toISOString() };
  if (csv) return printReport(filter, options, command.getOptionValueSource('limit') === 'cli' ? limit : Infinity);
  const found = await withService((service) => listAll(service, 'listEffects', filter, limit + 1));
  const effects = found.slice(0, limit).sort((a, b) => b.sentAt.localeCompare(a.sentAt));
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
