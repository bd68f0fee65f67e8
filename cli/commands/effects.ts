import { type Command, Option } from 'commander';
import { effectsThrough } from '../../client/ledger.js';
import { type EffectFilter, type ListedEffect, listEffects } from '../../store/effect-list.js';
import { moneyText, table } from '../format.js';
import { throughEither } from '../link.js';
import { limitOption, usageError } from '../options.js';
import { note, print, wantsJson } from '../output.js';
import { checkPeriod, sinceOption, untilOption } from '../period.js';
import { printReport } from '../report.js';
import { defineCheck } from './effects-check.js';
import { defineRelease } from './effects-release.js';

const HEADING = ['KEY', 'STATE', 'TOOL', 'BUSINESS KEY', 'AMOUNT', 'PAYEE', 'TASK', 'SENT'];

function rowOf(effect: ListedEffect): (string | null | undefined)[] {
  const { key, status, settlement, contradicted, tool, businessKey, amount, payee, taskId, sentAt } = effect;
  const remarks = [settlement, contradicted && 'contradicted'].filter(Boolean).join(', ');
  const state = remarks ? `${status} (${remarks})` : status;
  return [key.slice(0, 12), state, tool, businessKey, moneyText(amount), payee, taskId, sentAt.toISOString()];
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
