import { type Command, Option } from 'commander';
import type { RequestKind } from '../../protocol/request.js';

const KINDS: RequestKind[] = ['approval', 'unknown_outcome', 'release', 'question', 'loop', 'auth_error', 'budget'];

export const kindOption = (): Option => new Option('--kind <kind>', 'only requests of this kind').choices(KINDS);

/** The options of a `RequestFilter`, but for its batch, which means more to `review` than to `pending`. */
export function addFilter(command: Command): Command {
  return command
    .option('--tenant <tenant>', "only this tenant's requests")
    .option('--role <role>', 'only requests that this role can sign')
    .addOption(kindOption());
}
