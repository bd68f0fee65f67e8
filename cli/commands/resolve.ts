import type { Command } from 'commander';
import type { Json } from '../../protocol/json.js';
import type { Verdict } from '../../protocol/request.js';
import { usageError } from '../options.js';
import { asResult } from '../signing/result.js';
import { addSigning, type SignOptions, signOne } from '../signing/sign.js';

const VERDICT_OF = { applied: 'applied', notApplied: 'not_applied', retry: 'retry', abort: 'abort' } as const;

type Flag = keyof typeof VERDICT_OF;
type Options = SignOptions & Partial<Record<Flag, true>> & { result?: Json };

function verdictOf(options: Options): Verdict {
  const [flag, second] = (Object.keys(VERDICT_OF) as Flag[]).filter((name) => options[name]);
  if (!flag || second) throw usageError('Give exactly one of --applied, --not-applied, --retry and --abort.');
  if (options.result !== undefined && flag !== 'applied') throw usageError('--result goes only with --applied.');
  return VERDICT_OF[flag];
}

export function define(command: Command): void {
  addSigning(command, 'kept with your signature; with --retry, guidance for the model')
    .option('--applied', 'the provider has carried it out')
    .option('--result <json>', 'with --applied: what the provider would have answered', asResult)
    .option('--not-applied', 'the provider has no trace of it')
    .option('--retry', 'send it once more, or let the task go on')
    .option('--abort', 'end the task; an unknown effect stays unknown')
    .action((id: string, options: Options) =>
      signOne(id, { verdict: verdictOf(options), result: options.result }, options),
    );
}
