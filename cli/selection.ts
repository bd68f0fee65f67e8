// How a command is told which tasks or requests to act on: by IDs, or by filters.
import { type Command, Option } from 'commander';
import { REQUEST_KINDS } from '../protocol/request.js';
import { globMatcher } from '../protocol/text.js';
import { usageError } from './options.js';

export interface Selection {
  batch?: string;
  tool?: string;
  tenant?: string;
}

export function addSelection(command: Command, what: string): Command {
  return command
    .option('--batch <label>', `the ${what} of this batch`)
    .option('--tool <glob>', `the ${what} with a call of this tool, or of one that matches a pattern such as 'pay_*'`)
    .option('--tenant <tenant>', `the ${what} of this tenant`);
}

export function checkSelection(ids: string[], { batch, tool, tenant }: Selection): void {
  const filters = [batch, tool, tenant].filter((filter) => filter !== undefined);
  if (filters.some((filter) => !filter.trim())) throw usageError('--batch, --tool and --tenant cannot be empty');
  if (ids.length > 0 === filters.length > 0)
    throw usageError('Give either IDs, or any of --batch, --tool and --tenant');
}

export const isOfTool = ({ tool: glob }: Selection, tool: string | null): boolean =>
  glob === undefined || (tool !== null && globMatcher(glob).test(tool));

export const kindOption = (): Option =>
  new Option('--kind <kind>', 'only requests of this kind').choices(REQUEST_KINDS);

/** The options of a `RequestFilter`, but for its batch, which means more to `review` than to `pending`. */
export function addFilter(command: Command): Command {
  return command
    .option('--tenant <tenant>', "only this tenant's requests")
    .option('--role <role>', 'only requests that this role can sign')
    .addOption(kindOption());
}
