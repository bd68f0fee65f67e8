import { type Command, Option } from 'commander';
import { z } from 'zod';
import { parseDuration } from '../../protocol/duration.js';
import { type EffectFilter, type ListedEffect, listEffects } from '../../store/effect-list.js';
import { withDatabase } from '../database.js';
import { moneyText, table } from '../format.js';
import { limitOption, usageError } from '../options.js';
import { note, print } from '../output.js';
import { defineRelease } from './effects-release.js';

const HEADING = ['KEY', 'STATE', 'TOOL', 'BUSINESS KEY', 'AMOUNT', 'PAYEE', 'TASK', 'FIRST SENT'];

function asMoment(text: string): Date {
  const ago = parseDuration(text);
  if (ago !== undefined) return new Date(Math.max(Date.now() - ago, 0));
  if (z.union([z.iso.date(), z.iso.datetime({ offset: true })]).safeParse(text).success) return new Date(text);
  throw usageError('Expected a duration such as 24h, a day in UTC such as 2026-03-31, or 2026-03-31T09:00:00+01:00.');
}

function rowOf(effect: ListedEffect): (string | null | undefined)[] {
  const { key, status, contradicted, tool, businessKey, amount, payee, taskId, firstSentAt } = effect;
  const state = contradicted ? `${status} (contradicted)` : status;
  return [key.slice(0, 12), state, tool, businessKey, moneyText(amount), payee, taskId, firstSentAt.toISOString()];
}

async function list({ limit, ...filter }: EffectFilter): Promise<void> {
  const found = await withDatabase(({ sql }) => listEffects(sql, { ...filter, limit: limit + 1 }));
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
    .option('--since <when>', 'first sent since then, such as 24h or 2026-03-31', asMoment)
    .addOption(limitOption())
    .action(list);
  defineRelease(command.command('release'));
}
