import type { Command } from 'commander';
import type { Json } from '../../protocol/json.js';
import { usageError } from '../options.js';
import { addSelection, checkSelection, kindOption } from '../selection.js';
import { asValue } from '../signing/choice.js';
import type { ResolveOptions } from '../signing/resolve-many.js';
import { addSigning, signOne } from '../signing/sign.js';

const VERDICT_OF = { applied: 'applied', notApplied: 'not_applied', retry: 'retry', abort: 'abort' } as const;

type Flag = keyof typeof VERDICT_OF;
type Options = ResolveOptions & Partial<Record<Flag, true>> & { result?: Json };

function verdictOf(options: Options): (typeof VERDICT_OF)[Flag] {
  const [flag, second] = (Object.keys(VERDICT_OF) as Flag[]).filter((name) => options[name]);
  if (!flag || second) throw usageError('Give exactly one of --applied, --not-applied, --retry and --abort.');
  if (options.result !== undefined && flag !== 'applied') throw usageError('--result goes only with --applied.');
  return VERDICT_OF[flag];
}

async function resolve(ids: string[], options: Options): Promise<void> {
  const verdict = verdictOf(options);
  checkSelection(ids, options);
  const [id] = ids;
  if (id !== undefined && options.kind) throw usageError('--kind goes only with --batch, --tool or --tenant.');
  if (id !== undefined && ids.length === 1) return signOne(id, { verdict, result: options.result }, options);
  if (options.result !== undefined) throw usageError("--result is one effect's, so it goes with one request ID.");
  return (await import('../signing/resolve-many.js')).resolveMany(ids, verdict, options);
}

export function define(command: Command): void {
  addSigning(command, 'kept with your signature; with --retry, guidance for the model', '[request...]');
  addSelection(command, 'open requests')
    .addOption(kindOption())
    .option('--applied', 'the provider has carried it out')
    .option('--result <json>', 'with --applied: what the provider would have answered', asValue)
    .option('--not-applied', 'the provider has no trace of it')
    .option('--retry', 'send it once more, or let the task go on')
    .option('--abort', 'end the task; an unknown effect stays unknown')
    .action(resolve);
}
